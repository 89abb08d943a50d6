import pytest

from orchestra.protocol import tool_calls
from orchestra.protocol.remotes import ProjectOrder
from support.gitea import eventually, needs_gitea, running_gitea
from support.project_host import BRANCH, FIX

pytestmark = pytest.mark.anyio

NEXT = "cd app && echo forty-three > answer.txt && git commit -qam Next"


async def publish(agent):
    return await agent.call("publish", project="app", title="Fix")


async def fetch(agent):
    return (await agent.call("project_fetch", project="app")).text


async def published(site, **project):
    agent = await site.agent(**project)
    await agent.output(f"{FIX} && echo notes > notes && git add . && git commit -qm Notes")
    assert not (await publish(agent)).is_error
    return agent


def proposed(site):
    """The commits and the files that a pull request would list."""
    commits = site.origin.git("log", "--reverse", "--format=%an: %s", f"main..{BRANCH}").splitlines()
    return commits, site.origin.git("diff", "--name-only", f"main...{BRANCH}").split()


@pytest.mark.parametrize(
    ("how", "is_deleted", "steps"),
    [
        ("squash", False, "land next"),
        ("squash", True, "next land"),
        ("squash", False, "land fetch next"),
        ("squash", True, "next land fetch"),
        ("rebase", False, "next land"),
        ("rebase", True, "land fetch next"),
    ],
)
async def test_the_next_pull_request_holds_only_new_commits(site, how, is_deleted, steps):
    agent = await published(site)
    for step in steps.split():
        if step == "land":
            site.origin.merge(BRANCH, how)
            site.origin.commit({"news": ""})
            site.origin.git("update-ref", *(["-d"] if is_deleted else []), f"refs/heads/{BRANCH}", BRANCH)
        else:
            await (agent.output(NEXT) if step == "next" else fetch(agent))
    await agent.output("cd app; echo draft > draft; git add draft; echo more >> notes")
    assert not (await publish(agent)).is_error
    assert proposed(site) == (["coder: Next"], ["answer.txt"]) and "New commits (1)" in site.cards[-1]
    assert ("which was merged" in site.cards[-1]) != is_deleted
    said = await agent.output("cd app; git rev-parse HEAD; cat answer.txt news; git status -s")
    assert said.split() == [site.origin.tips[BRANCH], "forty-three", "A", "draft", "M", "notes"]


async def test_a_conflict_is_left_to_the_agent_and_its_resolution_is_kept(site):
    agent = await published(site)
    await agent.output(f"({NEXT}); cd app; touch last; git add last; git commit -qm Last --author 'bob <b@b.invalid>'")
    site.origin.merge(BRANCH)
    site.origin.commit({"answer.txt": "fifty\n"})
    before = site.origin.tips
    assert "git merge origin/main" in (await publish(agent)).text and site.origin.tips == before
    await agent.output("cd app; git merge origin/main; echo fifty-one > answer.txt; git commit -qam Resolve")
    assert not (await publish(agent)).is_error
    assert proposed(site) == (["coder: Next"], ["answer.txt", "last"])
    assert site.origin.git("show", f"{BRANCH}:answer.txt") == "fifty-one"
    assert site.origin.git("log", "-1", "--format=%B", BRANCH) == "Next\n\nLast\n\nCo-authored-by: bob <b@b.invalid>"


async def test_an_agent_that_merges_the_base_and_the_old_branch_still_proposes_only_what_is_new(site):
    agent = await published(site)
    site.origin.merge(BRANCH)
    assert "merged already, so do not merge it" in await fetch(agent)
    await agent.output(f"(cd app; git merge -q --no-edit origin/{BRANCH} origin/main); {NEXT}")
    await publish(agent)
    assert proposed(site) == (["coder: Next"], ["answer.txt"])
    first = site.origin.tips[BRANCH]
    await agent.output("cd app; git merge -q --no-edit -X ours $(git log -g --format=%H --grep=Notes -1); touch z")
    await agent.output("cd app; git add z; git commit -qm Third")
    await publish(agent)
    assert proposed(site)[0] == ["coder: Next", "coder: Third"] and site.origin.git("rev-parse", f"{BRANCH}~") == first


async def test_uncommitted_work_in_the_way_is_never_overwritten(site):
    agent = await published(site)
    site.origin.merge(BRANCH)
    site.origin.commit({"notes": "theirs\n"})
    tip = await agent.output("cd app; echo mine > notes; git rev-parse HEAD")
    assert "Commit that work" in await fetch(agent)
    assert await agent.output("cd app; git rev-parse HEAD; cat notes") == f"{tip}\nmine"


@pytest.mark.parametrize("when", ["before", "at the card"])
async def test_what_someone_pushed_after_the_merge_is_not_replaced(site, when):
    agent = await published(site)
    site.origin.merge(BRANCH)
    await agent.output(NEXT)

    async def push(_=None):
        site.origin.commit({"theirs": ""}, BRANCH)

    if when == "before":
        await push()
    else:
        site.server.answers[tool_calls.ASK.name] = push
    assert "has commits that yours lacks" in (await publish(agent)).text
    assert site.origin.git("log", "-1", "--format=%s", BRANCH) == "Change theirs"


async def test_a_merge_while_the_card_waits_stops_the_push(site):
    agent = await published(site)
    await agent.output(NEXT)

    async def merge(_):
        del site.server.answers[tool_calls.ASK.name]
        site.origin.merge(BRANCH)

    site.server.answers[tool_calls.ASK.name] = merge
    assert "merged meanwhile" in (await publish(agent)).text
    await publish(agent)
    assert proposed(site) == (["coder: Next"], ["answer.txt"])


async def test_the_forge_knows_of_a_squash_that_changed_the_work(site):
    agent = await published(site, on_github=True)
    site.origin.commit({"answer.txt": "forty-two\n", "notes": "reworded\n"})
    site.github.pulls[0] |= {"state": "closed", "merged_at": "2030-01-02T03:04:05Z"}
    await agent.output(NEXT)
    assert "opened a new pull request" in (await publish(agent)).text
    assert proposed(site) == (["coder: Next"], ["answer.txt"])


@needs_gitea
async def test_gitea_which_gives_a_newer_commit_as_the_merged_one_loses_nothing(site, tmp_path_factory, monkeypatch):
    with running_gitea(tmp_path_factory.mktemp("gitea")) as gitea:
        repository = gitea.repository({"answer.txt": "forty-one\n"})
        project = ProjectOrder(name="app", remote=repository.remote(repository.owner.token()))
        monkeypatch.setattr(site, "project", lambda: project)
        agent = await published(site)
        repository.merge(1)
        repository.commit({"theirs": "kept"}, BRANCH)
        await agent.output(NEXT)
        assert "has commits that yours lacks" in (await publish(agent)).text
        await agent.output(f"cd app; for each in {BRANCH} main; do git merge -q --no-edit -X ours origin/$each; done")
        assert "opened a new pull request" in (await publish(agent)).text
        files = eventually(lambda: repository.call("GET", "/pulls/2/files"))
        assert sorted(each["filename"] for each in files) == ["answer.txt", "theirs"]


async def test_the_checks_run_on_the_rebuilt_commit_and_a_refusal_says_that_the_branch_moved(site):
    agent = await published(site, checks={"quiet": "test ! -e news"})
    await agent.output(NEXT)
    assert not (await agent.call("run_checks", project="app")).is_error
    site.origin.merge(BRANCH)
    site.origin.commit({"news": ""})
    refused = (await publish(agent)).text
    tip = await agent.output("git -C app rev-parse HEAD")
    assert f"It is now at {tip[:8]}" in refused and f"The check failed on {tip[:8]}" in refused


async def test_agents_worktrees_follow_with_their_own_commits(site):
    ann = await site.agent("ann", checkouts="per-agent")
    hand_in = f"cd app@ann; git merge -q {BRANCH}; git -C ../app merge -q --ff-only agents/ann"
    await ann.output(f"({FIX.replace('app', 'app@ann')}); {hand_in}")
    await publish(ann)
    await ann.output(NEXT.replace("app", "app@ann"))
    site.origin.merge(BRANCH)
    assert "app@ann/ has every commit of origin/main" in await fetch(ann)
    await ann.output(hand_in)
    await publish(ann)
    assert proposed(site) == (["ann: Next"], ["answer.txt"]) and await site.release() == []


async def test_a_new_clone_does_not_go_on_from_a_merged_branch(site):
    pushed = site.origin.commit({"work": ""}, BRANCH)
    site.origin.merge(BRANCH)
    agent = await site.agent(published=pushed)
    assert await agent.output("git -C app rev-parse HEAD") == site.origin.tips["main"]
