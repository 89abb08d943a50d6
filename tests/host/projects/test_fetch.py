import re

import pytest

from support.project_host import FIX

pytestmark = pytest.mark.anyio


async def news_of_next_turn(agent):
    await agent.finish()
    await agent.begin()
    return agent.resources.take_news()


async def diff(agent, **arguments):
    return (await agent.call("project_diff", project="app", **arguments)).text


async def test_an_agent_is_told_once_how_far_the_base_has_moved(site):
    agent = await site.agent()
    await agent.output(FIX)
    site.origin.commit({"one": ""})
    site.origin.commit({"two": ""})
    notes = agent.resources.unavailable
    assert "app/ is 2 commits behind origin/main" in await news_of_next_turn(agent)
    assert await news_of_next_turn(agent) == "" and agent.resources.unavailable == notes
    assert "app/ is 2 commits behind origin/main" in (await agent.call("project_fetch", project="app")).text
    site.remote.intercept = lambda *_: (500, {})
    assert "could not be reached" in await news_of_next_turn(agent)
    requests = len(site.remote.logins)
    assert "could not be reached" in await news_of_next_turn(agent) and len(site.remote.logins) == requests


async def test_each_reader_hears_of_commits_that_the_checkout_has_taken_in(site):
    readers = [await site.agent(handle, tools=[]) for handle in ("ann", "bob")]
    site.origin.commit({"one": ""})
    for reader in readers:
        assert await news_of_next_turn(reader) == "[Orchestra] main has moved by 1 commit, which app/ now holds."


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
