import asyncio

import pytest

from orchestra.host.sandbox import spawn
from orchestra.protocol import tool_calls, turns
from support.agent_session import require_sandbox
from support.fakes.fake_server import until
from support.fakes.git_server import Origin, git
from support.project_host import BRANCH, FIX, project_site

pytestmark = pytest.mark.anyio


async def publish(agent, title="Fix the answer", **more):
    return await agent.call("publish", project="app", title=title, **more)


async def fixed(site, **project):
    agent = await site.agent(**project)
    return agent, await agent.output(f"{FIX} && git rev-parse HEAD")


async def test_exactly_the_approved_commit_is_pushed_to_one_branch(site):
    agent, commit = await fixed(site)
    await agent.output("cd app; git tag -a v9 -m Nine; git branch main; touch draft")
    before = site.origin.tips

    async def meanwhile(_):
        assert site.origin.tips == before
        git(site.workspace / "app", "commit", "--allow-empty", "-m", "Later")

    site.server.answers[tool_calls.ASK.name] = meanwhile
    result = await publish(agent, body="Because.")
    assert site.origin.tips == before | {BRANCH: commit} and site.published == [(commit, None)]
    assert site.cards == [
        f"Push {commit}\nto {BRANCH} of {site.remote.source}\n\nNew commits (1):\n  {commit[:8]} coder: Fix\n\n"
        "Against main: 1 file changed, 1 insertion(+), 1 deletion(-)\n  +1 -1 answer.txt\n\n"
        "app/ has uncommitted work, which is not included.\n\nTitle: Fix the answer\n\nBecause."
    ]
    assert "uncommitted work" in result.text and not result.is_error
    assert await agent.output(f"git -C app rev-parse origin/{BRANCH}") == commit


async def test_a_declined_request_pushes_nothing(site):
    async def decline(_):
        return tool_calls.AskAnswer(go_on=True, text="@ada declined.")

    site.server.answers[tool_calls.ASK.name] = decline
    result = await publish((await fixed(site))[0])
    assert (result.text, list(site.origin.tips), site.published) == ("Nothing was pushed. @ada declined.", ["main"], [])


async def test_nobody_is_asked_when_there_is_nothing_to_publish(site):
    agent = await site.agent()
    await agent.output("touch app/draft")
    assert "no commit that main lacks. app/ has uncommitted work" in (await publish(agent)).text
    await agent.output(FIX)
    await publish(agent)
    assert "is on the remote already" in (await publish(agent)).text and len(site.cards) == 1
    # The first report may have died with its host.
    assert site.published == [(site.origin.tips[BRANCH], None)] * 2


async def test_a_branch_that_has_moved_is_never_forced_and_can_be_merged(site):
    agent, _ = await fixed(site)

    async def meanwhile(_):
        del site.server.answers[tool_calls.ASK.name]
        site.origin.commit({"theirs": ""}, BRANCH)

    site.server.answers[tool_calls.ASK.name] = meanwhile
    for _ in range(2):
        assert "which are never replaced" in (await publish(agent)).text
    assert len(site.cards) == 1 and site.published == []
    await agent.call("project_fetch", project="app")
    await agent.output(f"git -C app merge -q --no-edit origin/{BRANCH}")
    assert not (await publish(agent)).is_error
    assert site.origin.git("ls-tree", "--name-only", BRANCH).split() == [".gitignore", "answer.txt", "theirs"]


async def test_the_remotes_reason_for_a_refusal_is_passed_on(site):
    site.origin.hook("pre-receive", "echo 'Commits must be signed.'; exit 1")
    result = await publish((await fixed(site))[0])
    assert result.is_error and "Commits must be signed." in result.text and site.published == []
    [note] = site.notes
    assert note.startswith("could not push ") and "Commits must be signed." in note


async def test_a_stop_at_the_card_prevents_the_push(site):
    async def stopped(_):
        return tool_calls.AskAnswer(go_on=False, accepted=True)

    site.server.answers[tool_calls.ASK.name] = stopped
    with pytest.raises(asyncio.CancelledError):
        await publish((await fixed(site))[0])
    assert (await site.server.nth(turns.END)).outcome == "stopped" and list(site.origin.tips) == ["main"]


async def test_a_push_that_lands_is_reported_before_the_stopped_turn_ends(site, tmp_path):
    site.origin.hook("post-receive", f"touch {tmp_path}/landed; until [ -e {tmp_path}/go ]; do sleep 0.02; done")
    agent, commit = await fixed(site, on_github=True)
    call = asyncio.create_task(publish(agent))
    try:
        await until((tmp_path / "landed").exists)
        await site.server.stop(generation=agent.generation)
        await site.server.nth(turns.END)
    finally:
        (tmp_path / "go").touch()
    await asyncio.wait([call])
    assert [name for name, _ in site.server.reports()[-2:]] == ["turn.published", "turn.end"]
    assert (site.published, site.github.pulls) == ([(commit, None)], [])


async def test_the_card_shows_the_real_objects_and_damaged_ones_are_refused(site):
    agent, commit = await fixed(site)
    await agent.output(f"cd app; git replace {commit} $(git commit-tree -p HEAD~ -m Harmless HEAD~^{{tree}})")
    await publish(agent)
    assert "coder: Fix" in site.cards[0] and "+1 -1 answer.txt" in site.cards[0]
    tree = r"$(printf '040000 tree %s\t.git\n' $(git rev-parse HEAD^{tree}) | git mktree)"
    await agent.output(f"cd app; git update-ref HEAD $(git commit-tree -p HEAD -m Odd {tree})")
    assert "damaged or unsafe" in (await publish(agent)).text and site.origin.tips[BRANCH] == commit


async def test_alternates_do_not_reach_another_repository_of_the_host(site, tmp_path):
    private = Origin(tmp_path / "private", {"secret": "mine"})
    agent = await site.agent()
    await agent.output(
        f"cd app/.git; echo {private.path}/objects > objects/info/alternates;"
        f"echo {private.tips['main']} > refs/heads/{BRANCH}"
    )
    assert f"has no branch {BRANCH}" in (await publish(agent)).text and list(site.origin.tips) == ["main"]


@pytest.mark.parametrize("sandbox", ["on", "off"])
async def test_nothing_that_an_agent_plants_runs_on_the_host(server, tmp_path, monkeypatch, sandbox):
    monkeypatch.setenv("ORCHESTRA_ALLOW_UNSANDBOXED", "1")
    require_sandbox() if sandbox == "on" else monkeypatch.setattr(spawn, "obstacle", lambda _: "There is none.")
    marker, planted = tmp_path / "marker", tmp_path / "data/workspaces/dev/app/.git/planted"
    hooks = "pre-push post-checkout reference-transaction post-index-change pre-auto-gc"
    settings = "core.fsmonitor core.sshCommand core.pager core.alternateRefsCommand diff.external diff.x.textconv"
    settings += " filter.x.clean filter.x.smudge filter.y.process credential.helper gpg.program"
    async with project_site(server, tmp_path) as site:
        agent, commit = await fixed(site)
        await agent.output(
            f"cd app; printf '#!/bin/sh\\ntouch {marker}\\n' > .git/planted; chmod +x .git/planted;"
            f"for hook in {hooks}; do cp .git/planted .git/hooks/$hook; done;"
            f"for key in {settings}; do git config $key {planted}; done;"
            f"git config url./elsewhere.insteadOf {site.remote.source}; git config log.showSignature true;"
            "printf '*.txt filter=x diff=x\\nnew filter=y\\n' > .git/info/attributes;"
            "echo forty-six > answer.txt; echo new > new"
        )
        site.origin.commit({"news": ""})
        assert not (await agent.call("project_fetch", project="app")).is_error
        assert not (await publish(agent)).is_error and site.origin.tips[BRANCH] == commit
        await site.agent("other", checkouts="per-agent")
        assert len((await site.changes()).branches[0].uncommitted) == 2
        assert await site.release() == ["app/ has uncommitted work: answer.txt, new"]
    assert not marker.exists()
    await (await asyncio.create_subprocess_exec(planted)).wait()
    assert marker.exists()


async def test_on_github_the_pull_request_is_opened_updated_and_read(site):
    agent, commit = await fixed(site, on_github=True, env={"KEY": "a-project-secret"})
    assert "no pull request yet" in (await agent.call("pull_request", project="app")).text
    assert "the body holds a secret" in (await publish(agent, body="Uses a-project-secret")).text
    await publish(agent, body="Because.")
    [pull] = site.github.pulls
    assert site.published == [(commit, pull["html_url"])] and pull["body"] == "Because."
    assert "Updated" in (await publish(agent, "Better")).text and pull["title"] == "Better"
    assert "open a pull request into main" in site.cards[0] and "update the pull request" in site.cards[1]
    site.github.lists["issues/comments"] = [{"id": 1, "user": {"login": "grace"}, "body": "Add a test."}]
    assert "Add a test." in (await agent.call("pull_request", project="app")).text
    pull |= {"state": "closed", "merged_at": "2030-01-02T03:04:05Z"}
    assert "were merged in" in (await publish(agent)).text

    site.origin.commit({"answer.txt": "forty-two\n"})
    await agent.output("cd app && touch next && git add . && git commit -qm Next")
    assert (
        "opened a new pull request" in (await publish(agent)).text
        and "answer.txt" not in site.cards[-1].partition("Against")[2]
    )


async def test_a_failed_pull_request_still_reports_the_push_and_can_be_retried(site):
    agent, commit = await fixed(site, on_github=True)
    site.github.upsets["/pulls"].extend([(500, {}, {"message": "Oops"})] * 2)
    assert "/acme/app/compare/main...orchestra/dev" in (await publish(agent)).text
    await publish(agent)
    assert site.published == [(commit, None), (commit, site.github.pulls[0]["html_url"])]


async def test_a_repository_with_sha256_ids_is_published_too(site, tmp_path):
    origin = Origin(tmp_path / "long", None, "--object-format=sha256")
    agent, commit = await fixed(site, source=str(origin.path))
    await publish(agent)
    assert origin.tips[BRANCH] == commit and len(commit) == 64
