import asyncio
import threading

import pytest

from orchestra.git.check_remote import check_remote
from orchestra.host.projects import scripts, setup
from orchestra.host.projects.prepare import GUIDE_BYTES
from orchestra.protocol import projects as p
from orchestra.protocol import turns
from orchestra.protocol.projects import RemoteCheck
from orchestra.protocol.remotes import Remote
from support.agent_session import Sleeper
from support.fakes.fake_server import until
from support.fakes.git_server import TOKEN, Origin, git
from support.project_host import BRANCH, FIX

pytestmark = pytest.mark.anyio


async def test_a_channel_gets_a_fresh_clone_with_no_other_channels_work(site):
    site.origin.git("tag", "-a", "v1", "-m", "One", "main")
    await (await site.agent()).output(FIX)
    theirs = site.origin.commit({"theirs": ""}, BRANCH)
    newest = site.origin.commit({"news": ""})
    other = await site.agent(channel="other")
    said = await other.output("cd app; git branch --show-current; git rev-parse HEAD; git tag; git status -s; ls")
    assert said.split() == ["orchestra/other", newest, "v1", "answer.txt", "news"]
    assert theirs not in await other.output("git -C app cat-file --batch-all-objects --batch-check")
    assert await other.output("find app -links +1 -type f -o -type l") == ""
    assert site.states == ["cloning", "ready"] * 2


async def test_a_crew_that_starts_at_once_clones_and_sets_up_once(site):
    crew = await asyncio.gather(*(site.agent(name, setup="echo ran >> ../log") for name in ("ann", "bob", "cy")))
    assert await crew[1].output(f"cat log; {FIX}; git log -1 --format='%an %cn'") == "ran\nbob bob"
    assert site.states == ["cloning", "installing", "ready"]


async def test_a_new_clone_goes_on_from_what_was_published(site):
    pushed = site.origin.commit({"work": ""}, BRANCH)
    newer = site.origin.commit({"more": ""}, BRANCH)
    assert await (await site.agent(published=pushed)).output("git -C app rev-parse HEAD") == newer


async def test_a_failed_clone_fails_the_turn_with_the_cause(site):
    end = await site.server.take(generation=await site.start(credential="a-revoked-token"))
    assert end.outcome == "failed" and "app could not be checked out: credential: the remote refused it" in end.cause
    assert site.states == ["cloning", "failed"] and not (site.workspace / "app").exists()


async def test_a_source_among_the_workspaces_is_refused(site):
    source = Origin(site.data / "workspaces" / "other").path
    end = await site.server.take(generation=await site.start(source=str(source)))
    assert "lies in the host's data folder" in end.cause


async def test_a_stop_leaves_no_half_clone_and_the_next_turn_makes_it(site):
    reached, over = threading.Event(), threading.Event()

    def stall(*_):
        if len(site.remote.logins) > 5:
            reached.set()
            over.wait()

    site.remote.intercept = stall
    await site.server.wake(generation=(number := await site.start()))
    await until(reached.is_set)
    await site.server.stop(generation=number)
    assert (await site.server.nth(turns.END)).outcome == "stopped"
    over.set()
    assert not (site.workspace / "app").exists()
    assert await (await site.agent()).output("cat app/answer.txt") == "forty-one"


async def test_a_link_in_the_checkouts_place_is_moved_aside_and_not_followed(site, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    agent = await site.agent()
    await agent.output(f"rm -rf app && ln -s {outside} app")
    assert "no longer a checkout" in (await agent.call("project_fetch", project="app")).text
    await agent.finish()
    await agent.begin()
    assert await agent.output("cat app/answer.txt; readlink app.old-*") == f"forty-one\n{outside}"
    assert list(outside.iterdir()) == [] and "moved it to `app.old-" in site.notes[0]


async def test_each_agent_has_a_set_up_worktree_and_hands_in_as_it_is_told(site):
    own = {"checkouts": "per-agent", "setup": "mkdir ignored; touch ignored/deps"}
    ann, bob = await asyncio.gather(site.agent("ann", **own), site.agent("bob", **own))
    await site.agent("reader", tools=[], **own)
    await ann.output(FIX.replace("app", "app@ann"))
    assert "app@ann/ has commits that orchestra/dev lacks" in (await ann.call("publish", project="app", title="t")).text
    await ann.output(f"cd app@ann && git merge -q {BRANCH} && git -C ../app merge -q --ff-only agents/ann")
    said = await bob.output(f"ls -A; cd app@bob; git merge -q {BRANCH}; git branch --show-current; cat ans* ignored/*")
    assert said.split() == ["app", "app@ann", "app@bob", "agents/bob", "forty-two"]
    await ann.output("rm -rf app@ann")
    await ann.finish()
    await ann.begin()
    assert await ann.output("cat app@ann/answer.txt app@ann/ignored/deps") == "forty-two"


async def test_setup_runs_again_only_when_it_changes_or_has_failed(site):
    failing = "echo a >> ../log\necho $NPM_TOKEN is wrong >&2\nfalse\necho unreached"
    env = {"NPM_TOKEN": "a-registry-secret"}
    agent = await site.agent(setup=failing, env=env)
    assert site.server.all(p.SETUP)[-1].output == "[redacted] is wrong (setup exited with code 1)"
    assert "Setting up app/ failed" in agent.resources.unavailable and "is wrong" in agent.resources.unavailable
    await agent.finish()
    await agent.begin()
    for command in (failing, "echo b >> ../log", "echo b >> ../log"):
        agent = await site.agent(setup=command, env=env)
    assert await agent.output("cat log") == "a\na\nb"
    assert "failed" not in agent.resources.unavailable


async def test_an_agent_that_writes_is_told_the_same_of_its_setup_whoever_ran_it(site):
    setup = {"setup": "true a-registry-secret\nPGPASSWORD=Tq7vXm2Lp9Rz true", "env": {"NPM_TOKEN": "a-registry-secret"}}
    told = (await site.agent("ann", **setup)).resources.unavailable
    assert told.startswith("This set-up has run in app/ and succeeded")
    assert "\ntrue [redacted]\nPGPASSWORD=[redacted] true\n" in told
    assert (await site.agent("bob", **setup)).resources.unavailable == told
    assert (await site.agent("reader", tools=[], **setup)).resources.unavailable == ""
    assert "It ran:" in (await site.agent("cat", setup="false")).resources.unavailable
    assert (await site.agent("dan")).resources.unavailable.startswith("app/ has no set-up")


async def test_a_setup_that_is_stopped_is_run_again_by_the_agent_that_waited_for_it(site):
    command = f"test -e ../begun || {{ touch ../begun; {(sleeper := Sleeper())}; }}; touch ../done"
    await site.server.wake(generation=(first := await site.start(setup=command)))
    await until(sleeper.living)
    waiting = asyncio.create_task(site.agent("bob", setup=command))
    await site.server.stop(generation=first)
    assert await (await waiting).output("ls") == "app\nbegun\ndone"
    assert sleeper.living() == [] and site.states == ["cloning", "installing", "installing", "ready"]


async def test_a_slow_setup_shows_its_progress_and_is_ended_in_time(site, monkeypatch):
    monkeypatch.setattr(scripts, "REPORT_EVERY_S", 0.05)
    monkeypatch.setattr(setup, "SETUP_S", 1)
    await site.agent(setup=f"echo resolving; {(sleeper := Sleeper())}")
    *_, progress, end = site.server.all(p.SETUP)
    assert (progress.state, progress.output, end.state) == ("installing", "resolving", "failed")
    assert "was ended after" in end.output and sleeper.living() == []


async def test_a_mounted_toolchain_is_on_the_path_and_read_only(site, tmp_path):
    (tools := tmp_path / "home/.tools/bin").mkdir(parents=True)
    (tools / "ls").write_text("#!/bin/sh\necho the project\\'s $TOOLS_DIR\n")
    (tools / "ls").chmod(0o755)
    (tmp_path / "home/private").write_text("mine")
    mounts = ["~/.tools", str(tmp_path / "home"), str(tmp_path), str(site.data / "mirrors"), "~/absent"]
    env = {"PATH": "~/.tools/bin:$PATH", "TOOLS_DIR": "~/.tools"}
    agent = await site.agent(mounts=mounts, env=env, setup="ls > ~/made")
    assert (await agent.output("ls; cat /home/setup/made")).split("\n") == [f"the project's {tools.parent}"] * 2
    for command in (f"touch {tools}/new", f"cat {tmp_path}/home/private", f"test -e {site.data}/mirrors"):
        assert (await agent.shell(command)).is_error
    causes = [note.rpartition(": ")[2] for note in site.notes]
    assert causes[0] == "it would show the whole home." and causes[3] == "the host has no such folder."
    assert causes[1:3] == ["it would show the host's data folder."] * 2


async def test_without_the_network_only_setup_has_it(site, internet, monkeypatch):
    monkeypatch.setenv("http_proxy", internet.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    agent = await site.agent(network=False, setup=(fetch := "curl -fsS http://a.invalid/"))
    assert site.states[-1] == "ready" and "the project app allows nothing" in (await agent.shell(fetch)).text
    assert internet.hosts == ["a.invalid"]


async def test_the_credential_is_nowhere_in_the_sandbox_or_the_data_folder(site):
    agent = await site.agent(setup="env > ../setup-env")
    await agent.output(f"env > env; {FIX}")
    assert not (await agent.call("publish", project="app", title="Fix")).is_error
    assert not [path for path in site.data.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
    assert "use-the-project_fetch-and-publish-tools" in (await agent.shell("git -C app push origin HEAD")).text


async def test_the_repositorys_guide_is_marked_bounded_and_confined(site, tmp_path):
    site.origin.commit({"AGENTS.md": "Use tabs.\n" + "x" * GUIDE_BYTES + "the end"})
    agent = await site.agent()
    [guide] = agent.resources.guides()
    assert "the repository's text" in guide and "Use tabs." in guide and "the end" not in guide
    (tmp_path / "private").write_text("mine")
    for command in (f"ln -sf {tmp_path}/private app/AGENTS.md", "rm app/AGENTS.md; mkfifo app/AGENTS.md"):
        await agent.output(command)
        assert agent.resources.guides() == [""]


async def test_a_fetch_moves_only_the_origin_branches(site):
    agent = await site.agent()
    await agent.output(FIX)
    base, ours = site.origin.commit({"news": ""}), site.origin.commit({"theirs": ""}, BRANCH)
    for _ in range(2):
        assert base[:8] in (await agent.call("project_fetch", project="app")).text
    said = await agent.output(f"cd app; git rev-parse origin/main origin/{BRANCH}; git fsck --no-progress; ls")
    assert said.split() == [base, ours, "answer.txt"]
    assert "This channel has: app" in (await agent.call("project_fetch", project="other")).text


async def test_a_changed_base_is_fetched_into_the_old_clone(site):
    await (await site.agent()).output(FIX)
    develop = site.origin.commit({"next": ""}, "develop")
    agent = await site.agent(base="develop")
    assert await agent.output("cd app; git rev-parse origin/develop; cat answer.txt") == f"{develop}\nforty-two"


async def test_what_setup_puts_in_its_home_reaches_shells_and_coding_agents(site, tmp_path):
    (tmp_path / "home/.nvm").mkdir(parents=True)
    (tmp_path / "home/.nvm/nvm.sh").write_text("VERSION=22")
    command = ". ~/.nvm/nvm.sh; mkdir -p ~/.local/bin; echo echo $VERSION > ~/.local/bin/made; chmod +x ~/.local/bin/*"
    agent = await site.agent(mounts=["~/.nvm"], env={"NVM_DIR": "$HOME/.nvm"}, setup=command)
    assert await agent.output("made; echo; cat $NVM_DIR/nvm.sh") == "22\n\nVERSION=22"
    own = await agent.resources.spawn(["sh", "-c", "echo $HOME; $PYTHONUSERBASE/bin/made"], home=site.data / "own")
    assert await own.stdout.read() == b"/home/agent\n22\n"
    await own.end()


async def test_an_agent_that_only_reads_gets_the_current_files_but_never_moves_others_work(site):
    coder = await site.agent()
    site.origin.commit({"answer.txt": "new"})
    await site.agent("reader", tools=[])
    assert await coder.output("cat app/answer.txt; echo mine > app/.gitignore") == "new"
    site.origin.commit({"answer.txt": "newer"})
    await site.agent("second", tools=[])
    assert "app/ is 1 commit behind origin/main" in (await coder.call("project_fetch", project="app")).text
    assert await coder.output("cat app/answer.txt; git -C app checkout -q .") == "new"
    assert "now holds that base" in (await coder.call("project_fetch", project="app")).text
    assert await coder.output("cat app/answer.txt") == "newer"


async def test_a_workspace_that_comes_back_takes_in_what_was_published_elsewhere(site):
    await site.agent()
    elsewhere = site.origin.commit({"work": ""}, BRANCH)
    assert await (await site.agent(published=elsewhere)).output("git -C app rev-parse HEAD") == elsewhere


async def test_a_shallow_source_is_named_as_the_cause(site, tmp_path):
    site.origin.commit({"second": ""})
    git(tmp_path, "clone", "--depth=1", site.origin.path.as_uri(), "shallow")
    assert "shallow clone" in (await check_remote(RemoteCheck(remote=Remote(source=str(tmp_path / "shallow"))))).fault
    end = await site.server.take(generation=await site.start(source=(tmp_path / "shallow").as_uri(), credential=None))
    assert "shallow clone" in end.cause
