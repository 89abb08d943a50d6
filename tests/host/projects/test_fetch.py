import re

import pytest

from orchestra.host.projects import base_news
from support.fakes.git_server import LFS_FILES, POINTER
from support.project_host import FIX

pytestmark = pytest.mark.anyio


async def news_of_next_turn(agent):
    await agent.finish()
    await agent.begin()
    return agent.resources.take_news()


async def diff(agent, **arguments):
    return (await agent.call("project_diff", project="app", **arguments)).text


async def test_an_agent_is_told_once_how_far_the_base_has_moved_and_not_every_turn_fetches(site, monkeypatch):
    agent = await site.agent()
    await agent.output(FIX)
    site.origin.commit({"one": ""})
    site.origin.commit({"two": ""})
    requests, notes = len(site.remote.logins), agent.resources.unavailable
    assert await news_of_next_turn(agent) == "" and len(site.remote.logins) == requests
    monkeypatch.setattr(base_news, "FRESH_S", -1)
    assert "app/ is 2 commits behind origin/main" in await news_of_next_turn(agent)
    assert await news_of_next_turn(agent) == "" and agent.resources.unavailable == notes
    assert "app/ is 2 commits behind origin/main" in (await agent.call("project_fetch", project="app")).text
    site.remote.intercept = lambda *_: (500, {})
    assert "could not be reached" in await news_of_next_turn(agent)


async def test_a_worktree_is_counted_by_itself(site):
    agent = await site.agent(checkouts="per-agent")
    site.origin.commit({"one": ""})
    said = (await agent.call("project_fetch", project="app")).text
    assert "which had moved by 1 commit." in said and "app@coder/ is 1 commit behind" in said


async def test_any_ref_is_fetched_and_its_diff_read_without_a_shell(site):
    reader, cases = await site.agent(tools=[]), {}
    for number, (ref, typed) in enumerate(
        [
            ("refs/heads/topic/a", " origin/topic/a"),
            ("refs/tags/v1", "v1"),
            ("refs/pull/7/head", "pull/7/head"),
            ("refs/merge-requests/8/head", "refs/merge-requests/8/head"),
            ("refs/hidden/kept", ""),
        ]
    ):
        commit = site.origin.commit({f"file-{number}": "new\n"}, "draft")
        site.origin.git("branch", "-D", "draft")
        site.origin.git(*(["tag", "-am", "One", "v1"] if typed == "v1" else ["update-ref", ref]), commit)
        cases[typed or commit] = commit, f"+++ b/file-{number}\n@@ -0,0 +1 @@\n+new"
    assert "call project_fetch with that ref" in await diff(reader, head="v1")
    for typed, (commit, patch) in cases.items():
        said = (await reader.call("project_fetch", project="app", ref=typed)).text
        assert f"is at {commit[:8]}, 1 commit ahead of origin/main and 0 behind" in said
        assert patch in await diff(reader, head=typed) and patch in await diff(reader, head=said.split()[0])
    assert "+new" in await diff(reader, base="v1~1", head="v1") and await site.release() == []


@pytest.mark.parametrize("ref", ["--upload-pack=x", "+main", "main:refs/heads/x", "refs/*", "a\nb", "^main", "absent"])
async def test_a_ref_is_never_an_option_or_a_refspec(site, ref):
    agent = await site.agent()
    before = await agent.output("git -C app for-each-ref")
    assert (await agent.call("project_fetch", project="app", ref=ref)).is_error
    assert (await agent.call("project_diff", project="app", head=ref)).is_error
    assert await agent.output("git -C app for-each-ref") == before


async def test_a_diff_is_paged_masked_and_leaves_out_what_the_base_gained(site):
    agent = await site.agent(env={"DEPLOY_KEY": "first-line-of-a-key\nsecond-line-of-a-key"})
    assert "So there is no diff" in await diff(agent)
    await agent.output(f'{FIX}; seq 8000 > long; echo "$DEPLOY_KEY" > z; git add .; git commit -qm Long')
    site.origin.commit({"news": ""})
    await agent.call("project_fetch", project="app")
    pages = [await diff(agent)]
    while onward := re.search(r"offset=(\d+)\.\]$", pages[-1]):
        pages.append(await diff(agent, offset=int(onward[1])))
    whole = "\n".join(pages)
    assert len(pages) == 2 and re.findall(r"(?m)^\+(\d+)$", whole) == [str(n) for n in range(1, 8001)]
    assert "coder: Fix" in whole and "+[redacted]\n+[redacted]" in whole and "news" not in whole
    for path in ("answer.txt", "app/answer.txt", "/workspace/app/answer.txt"):
        assert (await diff(agent, path=path)).endswith("-forty-one\n+forty-two\n")
    assert "past its end" in await diff(agent, offset=10**9)


async def test_submodules_and_lfs_files_that_appear_later_are_named_and_do_not_stop_other_work(site, monkeypatch):
    monkeypatch.setattr(base_news, "FRESH_S", -1)
    agent = await site.agent()
    site.origin.add_submodule("library")
    site.origin.commit(LFS_FILES)
    named = "submodules (library) and Git LFS files (large.bin)"
    assert named in (await agent.call("project_fetch", project="app")).text
    await news_of_next_turn(agent)
    assert (
        named in agent.resources.unavailable and named in (await site.agent("reader", tools=[])).resources.unavailable
    )
    assert [named in note for note in site.notes] == [True]
    await agent.output(FIX)
    assert not (await agent.call("publish", project="app", title="Fix")).is_error and await site.release() == []


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("git init -q inner; git -C inner commit -q --allow-empty -m One", "submodules (inner)"),
        (f"printf '{POINTER}' > model.bin", "Git LFS files (model.bin)"),
    ],
    ids=["submodule", "pointer"],
)
async def test_a_commit_whose_content_would_stay_behind_is_not_published(site, command, named):
    agent = await site.agent()
    await agent.output(f"cd app; {command}; git add . 2> /dev/null; git commit -qm Add")
    assert named in (await agent.call("publish", project="app", title="Add")).text
    assert site.cards == [] and list(site.origin.tips) == ["main"]
