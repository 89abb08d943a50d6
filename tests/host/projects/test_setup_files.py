import pytest

from orchestra.core.projects import setup_files
from support.project_host import FIX

pytestmark = pytest.mark.anyio

SETUP = (
    r"mkdir -p env/lib deps; touch env/pyvenv.cfg env/lib/{a,b} deps/library '[odd] *' $'caf\xe9' $'two\nlines';"
    "ln -s deps link"
)


async def uncommitted(site):
    return [file.path for branch in (await site.changes()).branches for file in branch.uncommitted]


async def next_turn(agent):
    await agent.finish()
    await agent.begin()


@pytest.mark.parametrize(("checkouts", "folder"), [("shared", "app"), ("per-agent", "app@coder")])
async def test_what_setup_made_is_no_uncommitted_work(site, checkouts, folder):
    agent = await site.agent(setup=SETUP, checkouts=checkouts)
    assert await agent.output(f"cd {folder}; git add -A; git status -s") == ""
    assert await uncommitted(site) == [] and "Git ignores what it made (env/, " in agent.resources.unavailable
    await agent.output(FIX)
    assert "uncommitted" not in (await agent.call("publish", project="app", title="Fix")).text
    assert await site.release() == []


@pytest.mark.parametrize("listed_files", [1000, 0], ids=["few files", "many files"])
async def test_what_an_agent_writes_among_them_is_work(site, monkeypatch, listed_files):
    monkeypatch.setattr(setup_files, "LISTED_FILES", listed_files)
    agent = await site.agent(setup="mkdir -p deps/deep; touch deps/{one,two} deps/deep/three settings")
    await agent.output(f"{FIX}; echo mine | tee deps/deep/mine deps/one settings")
    work = ["deps/deep/mine", "deps/one", "settings"]
    assert await uncommitted(site) == work
    assert "has uncommitted work" in (await agent.call("publish", project="app", title="Fix")).text
    await next_turn(agent)
    assert (await agent.output("git -C app ls-files -o --exclude-standard")).split() == work
    later = await site.agent("later", setup="touch more")
    assert (await later.output("git -C app ls-files -o --exclude-standard")).split() == work
    assert await site.release() == ["app/ has uncommitted work: deps/, settings"]


async def test_a_lock_file_is_put_back_and_another_tracked_file_is_named(site):
    site.origin.commit({"web/package-lock.json": "old", "config": "old", "stale": ""})
    agent = await site.agent(setup="echo new | tee web/package-lock.json config; rm stale")
    assert (await agent.output("cd app; git status -s; cat web/*")).split() == ["M", "config", "D", "stale", "old"]
    assert "It changed tracked files (config, stale)" in agent.resources.unavailable and await uncommitted(site) == []
    site.origin.commit({"news": ""})
    assert "now holds that base" in (await agent.call("project_fetch", project="app")).text
    await agent.output("echo mine >> app/config")
    assert await uncommitted(site) == ["config"]
    assert await site.release() == ["app/ has uncommitted work: config"]


async def test_a_later_setup_leaves_an_agents_changes_and_patterns_alone(site):
    site.origin.commit({"uv.lock": "old\n"})
    await (await site.agent()).output("cd app; echo mine | tee uv.lock draft; echo /private >> .git/info/exclude")
    agent = await site.agent("later", setup="echo more | tee -a uv.lock draft made private")
    assert await agent.output("cat app/uv.lock") == "mine\nmore" and await uncommitted(site) == ["draft", "uv.lock"]
    assert await agent.output("git -C app check-ignore private made") == "private\nmade"


async def test_a_file_that_appears_while_a_failed_setup_is_repeated_may_be_an_agents(site):
    setup = "test -e ../tried || { touch ../tried; false; }; mkdir node_modules; touch node_modules/a meanwhile"
    await site.agent(setup=setup)
    await site.agent("second", setup=setup)
    assert await uncommitted(site) == ["meanwhile"]


async def test_a_card_names_a_change_of_setup_that_was_committed(site):
    agent = await site.agent(setup="echo made >> .gitignore")
    await agent.output("cd app; echo new > answer.txt; git commit -qm Fix answer.txt")
    assert "set-up" not in (await agent.call("publish", project="app", title="Fix")).text
    await agent.output("git -C app commit -qam Everything")
    await agent.call("publish", project="app", title="Fix")
    assert "The commits include what set-up changed: .gitignore." in site.cards[-1]


async def test_an_edit_is_work_in_a_worktree_whose_setup_found_the_file_ignored_already(site):
    await site.agent("ann", setup="touch settings other", checkouts="per-agent")
    bob = await site.agent("bob", setup="touch settings other", checkouts="per-agent")
    assert await uncommitted(site) == []
    await bob.output("echo mine > app@bob/settings")
    assert await uncommitted(site) == ["settings"]


async def test_a_base_that_adds_a_file_of_setup_does_not_overwrite_an_edit_of_it(site):
    agent = await site.agent(setup="touch settings")
    await agent.output("echo mine > app/settings")
    site.origin.commit({"settings": "theirs"})
    assert "1 commit behind" in (await agent.call("project_fetch", project="app")).text
    assert await agent.output("cat app/settings") == "mine"


async def test_a_real_virtual_environment_does_not_hide_an_edit(site):
    agent = await site.agent(setup="python3 -m venv --without-pip .venv; touch .venv/lib/{1..600}")
    await agent.output("cd app; test -f .venv/lib/600; echo forty-two > answer.txt")
    assert await uncommitted(site) == ["answer.txt"]


async def test_the_dependencies_of_a_setup_that_left_no_record_are_no_work(site):
    agent = await site.agent(setup="mkdir .venv; touch .venv/library")
    (site.data / "checkouts/dev/app.setup-files").unlink()
    await agent.output("cd app; rm .git/info/exclude; touch draft")
    assert await uncommitted(site) == [".venv/library", "draft"]
    await next_turn(agent)
    assert await uncommitted(site) == ["draft"]
