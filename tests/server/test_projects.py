"""Projects through a real server, a host that has joined it, and a git server that demands a credential."""

import threading
from contextlib import closing

import pytest

from support.agent_session import Sleeper, require_sandbox
from support.fakes import fake_agent
from support.fakes.git_server import TOKEN, git
from support.fakes.provider_formats import chat
from support.installation import Installation, eventually
from support.project_team import RemoteHost, team_of


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    require_sandbox()
    with closing(Installation(tmp_path_factory.mktemp("orchestra"))) as installation:
        ada = installation.start("--no-host").human("ada", admin=True)
        yield ada, RemoteHost(installation, ada, "box", installation.folder / "box").start()


@pytest.fixture
def ada(shared):
    return shared[0]


@pytest.fixture
def box(shared):
    return shared[1]


@pytest.fixture
def team(ada, tmp_path):
    with team_of(ada, tmp_path / "remotes") as team:
        yield team


def shell(command):
    return {"tool": "shell", "arguments": {"command": command}}


def fix(project):
    return shell(f"cd {project} && echo forty-two > answer.txt && git commit -qam Fix")


def publish(project):
    return {"tool": "publish", "arguments": {"project": project, "title": "Fix the answer"}}


def start(ada, name, *replies):
    """The project, the channel and its agent all have that name."""
    ada.script(name, *replies, "Done.", host="box", permissions=["shell", "publish"], approvals="auto")
    ada.channel(name, [name], projects=[name])
    ada.say(name, "fix the answer")


def test_a_wrong_address_credential_or_base_is_refused_when_it_is_saved(ada, team, tmp_path):
    git(tmp_path, "init", "--bare", "empty.git")
    right = {"name": "saved", "source": team.remote.source, "credential": TOKEN}
    for wrong, cause in (
        ({"credential": "a-revoked-token"}, "credential: the remote refused it"),
        ({"source": f"{team.remote.url}/acme/other.git"}, "source: there is no repository there"),
        ({"source": str(tmp_path / "empty.git")}, "source: the repository is empty"),
        ({"base": "master"}, "base: there is no branch 'master'. It has main"),
    ):
        refused = ada.http.post("/projects", json=right | wrong)
        assert (refused.status_code, refused.json()["detail"][: len(cause)]) == (422, cause)
    saved = ada.post("/projects", **right)
    assert saved["base"] == "main" and TOKEN not in str(saved)


def test_a_base_that_has_gone_fails_the_turn_with_one_note_and_the_next_turn_tries_again(ada, team):
    team.register("gone")
    team.origin.git("branch", "-m", "main", "trunk")
    start(ada, "gone")
    assert [turn["state"] for turn in ada.settled("gone")] == ["failed"]
    [note] = [note for note in team.notes("gone") if "is offline" not in note]
    assert "base: there is no branch 'main'. It has trunk" in note
    team.origin.git("branch", "-m", "trunk", "main")
    ada.say("gone", "try again")
    assert ada.settled("gone")[-1]["state"] == "completed"


def test_a_setup_that_is_stopped_or_fails_leaves_no_process_and_is_run_again(ada, team):
    sleeper = Sleeper()
    setup = f"echo >> ../runs; case $(wc -l < ../runs) in 1) {sleeper};; 2) echo no registry; exit 3;; esac"
    team.register("setup", setup=setup)
    start(ada, "setup")
    eventually(sleeper.living)
    ada.post("/channels/setup/stop")
    assert [turn["state"] for turn in ada.settled("setup")] == ["aborted"] and sleeper.living() == []

    ada.say("setup", "go on")
    assert ada.settled("setup")[-1]["state"] == "completed"
    assert team.notes("setup")[-1] == "Setting up setup failed: no registry (setup exited with code 3)"

    ada.post("/channels/setup/agents/setup/restart")
    ada.say("setup", "once more")
    ada.settled("setup")
    assert team.workspace("setup")["checkouts"][0]["state"] == "ready"


def test_a_host_that_is_killed_while_it_clones_and_while_it_sets_up_does_each_again(ada, team, box):
    fetching, killed, sleeper = threading.Event(), threading.Event(), Sleeper()

    def stall(*_):
        if set(box.data.glob("mirrors/*")) != mirrors:
            fetching.set()
            killed.wait()

    mirrors, team.remote.intercept = set(box.data.glob("mirrors/*")), stall
    team.register("twice", setup=f"test -e ../begun || {{ touch ../begun; {sleeper}; }}; touch ../ready")
    start(ada, "twice", shell("ls; cat twice/answer.txt"))
    try:
        eventually(fetching.is_set)
        box.kill()
    finally:
        killed.set()
    box.start()
    eventually(sleeper.living)
    box.kill()
    eventually(lambda: not sleeper.living())
    box.start()
    [turn] = ada.settled("twice")
    assert (turn["state"], turn["attempt"]) == ("completed", 3)
    assert team.results("twice", turn)[0].split()[-4:] == ["begun", "ready", "twice", "forty-one"]


def test_a_check_that_its_host_dies_in_is_run_again(ada, team, box, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    sleeper = Sleeper()
    team.register("dies", checks={"slow": f"test -e {outside}/go || {sleeper}"}, mounts=[str(outside)])
    start(ada, "dies", fix("dies"), *[publish("dies")] * 3)
    eventually(sleeper.living)
    box.kill()
    eventually(lambda: not sleeper.living())
    assert list(team.origin.tips) == ["main"]
    (outside / "go").touch()
    box.start()
    ada.settled("dies")
    [check] = ada.items("/channels/dies/approvals")[-1]["checks"]
    assert (check["passed"], check["commit"]) == (True, team.origin.tips["orchestra/dies"])
    eventually(lambda: not list(box.data.glob("workspaces/.scratch/checks.*")))


def test_a_failed_check_waits_for_a_human_and_a_commit_made_meanwhile_is_not_pushed(ada, team, box):
    team.register("red", on_github=True, checks={"tests": "echo 1 failed; exit 4"})
    again = publish("red")
    again["arguments"]["reason"] = "It fails on main too."
    start(ada, "red", fix("red"), publish("red"), again)
    [check] = team.card("red")["checks"]
    assert (check["name"], check["passed"], check["exit_code"]) == ("tests", False, 4) and "1 failed" in check["output"]
    git(box.data / "workspaces/red/red", "commit", "--allow-empty", "-m", "Later")
    team.accept("red")
    ada.settled("red")
    assert team.origin.tips["orchestra/red"] == check["commit"]
    assert f"The check failed on {check['commit']}" in team.github.pulls[0]["body"]


def test_a_secret_that_only_the_server_has_is_refused_in_commits_and_masked_in_output(ada, team, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "key").write_text("dummy-of-another-project")
    team.register("elsewhere", env={"API_KEY": "dummy-of-another-project"})
    team.register("leak", on_github=True, checks={"loud": f"cat {outside}/key"}, mounts=[str(outside)])
    save = "git add -A; git commit -qm Work"
    leak = shell(f"cd leak; (head -c 3000000 /dev/zero; base64 {outside}/key) > .env; {save}; rm .env; {save}")
    undo = shell("cd leak; git reset -q --hard origin/main")
    start(ada, "leak", leak, publish("leak"), undo, fix("leak"), publish("leak"))
    [turn] = ada.settled("leak")
    assert "a secret that Orchestra knows" in (refusal := team.results("leak", turn)[1]) and "file .env" in refusal
    assert "[redacted]" in (body := team.github.pulls[0]["body"]) and "dummy" not in body


def test_a_push_that_lands_after_its_host_was_killed_is_announced_once(ada, team, box, tmp_path):
    team.origin.hook("pre-receive", f"touch {tmp_path}/pushing; until [ -e {tmp_path}/go ]; do sleep 0.02; done")
    team.register("killed")
    start(ada, "killed", fix("killed"), *[publish("killed")] * 3)
    try:
        eventually((tmp_path / "pushing").exists)
        box.kill()
    finally:
        (tmp_path / "go").touch()
    commit = eventually(lambda: team.origin.tips.get("orchestra/killed"))
    box.start()
    [turn] = ada.settled("killed")
    assert (turn["state"], turn["attempt"]) == ("completed", 2)
    assert "is on the remote already" in team.results("killed", turn)[-1]
    assert team.notes("killed").count(f"@killed pushed {commit[:8]} to orchestra/killed of killed.") == 1


def test_a_closed_task_keeps_its_workspace_until_its_work_is_published(ada, team, box):
    def close():
        ada.post("/channels/closed/close", status="finished")
        eventually(lambda: team.workspace("closed")["state"] != "releasing")
        return team.workspace("closed")

    team.register("closed")
    start(ada, "closed", fix("closed"), "Fixed.", publish("closed"))
    ada.settled("closed")
    assert close()["left"] == ["closed/ has 1 commit that is not published, on orchestra/closed"]
    ada.post("/channels/closed/reopen")
    ada.say("closed", "publish it")
    ada.settled("closed")
    assert close()["state"] is None and not (box.data / "workspaces/closed").exists()
    assert team.origin.git("show", "orchestra/closed:answer.txt") == "forty-two"


def test_changes_mask_the_projects_and_the_agents_secrets_but_no_plain_setting(ada, team):
    team.register("masked", env={"NODE_ENV": "development", "NPM_TOKEN": "a-registry-secret"})
    runner = {"kind": "acp", "command": fake_agent.command(), "env": {"MODEL_KEY": "the-agents-key"}}
    ada.post("/agents", handle="masked", runner=runner, host="box", approvals="auto")
    ada.channel("masked", ["masked"], projects=["masked"])
    ada.say("masked", fake_agent.do(["run", "echo $NODE_ENV $NPM_TOKEN $MODEL_KEY > masked/env"], ["say", "Done."]))
    ada.settled("masked")
    [branch] = ada.get("/channels/masked/changes/masked")["branches"]
    assert [file["patch"] for file in branch["uncommitted"]] == ["@@ -0,0 +1 @@\n+development [redacted] [redacted]\n"]


def test_a_credential_can_be_taken_away_and_a_project_deleted_once_no_channel_works_on_it(ada, team):
    ada.post("/projects", name="old", source=team.remote.source, credential=TOKEN)
    assert not ada.patch("/projects/old", credential=None)["has_credential"]
    ada.script("old", "Done.", host="box")
    ada.channel("old", ["old"], projects=["old"])
    refused = ada.http.delete("/projects/old")
    assert refused.status_code == 409 and "#old" in refused.json()["detail"]
    ada.post("/channels/old/close", status="finished")
    assert [ada.http.delete("/projects/old").status_code for _ in range(2)] == [200, 404]
    assert ada.get("/channels/old")["projects"] == []


def test_after_a_change_of_address_nothing_counts_as_published(ada, team, box, tmp_path):
    team.origin.git("clone", "--quiet", "--bare", ".", moved := str(tmp_path / "moved.git"))
    team.register("moving")
    commit = shell("git -C moving commit -q --allow-empty -m Work")
    publish = {"tool": "publish", "arguments": {"project": "moving", "title": "Work"}}
    ada.script("mover", commit, publish, "Done.", host="box", permissions=["shell", "publish"], approvals="auto")
    ada.channel("moving", ["mover"], projects=["moving"])
    ada.say("moving", "Go.")
    ada.settled("moving")
    assert team.workspace("moving")["checkouts"][0]["published"]
    ada.patch("/projects/moving", source=moved, credential="")
    assert team.workspace("moving")["checkouts"][0]["published"] is None


@pytest.mark.thorough
@pytest.mark.parametrize("on_github", [True, False])
def test_a_squash_merge_resolves_a_thread_and_frees_its_workspace_and_it_can_publish_again(ada, box, team, on_github):
    team.register(name := f"merged-{on_github}".lower(), on_github=on_github)
    more = shell(f"cd {name} && cat answer.txt > more && git add . && git commit -qm More")
    replies = (fix(name), publish(name), "Done.", more, publish(name), "Done.")
    ada.script(name, *replies, host="box", permissions=["shell", "publish"], approvals="auto")
    ada.channel(name, [name], projects=[name], threads="auto")
    ada.settled(thread := ada.say(name, "fix the answer")["thread"])
    assert (box.data / "workspaces" / thread).exists()
    team.origin.commit({"answer.txt": "forty-two\n"})
    if on_github:
        team.github.close_pull(1, merged=True)
    team.origin.git("branch", "-D", branch := f"orchestra/{thread}")
    eventually(lambda: team.workspace(thread)["state"] is None, 90)
    assert ada.get(f"/channels/{thread}")["status"] == "finished"
    assert not (box.data / "workspaces" / thread).exists()
    ada.say(thread, "one more thing")
    ada.settled(thread)
    assert team.origin.git("show", f"{branch}:more") == "forty-two"
    assert [pull["state"] for pull in team.github.pulls] == (["closed", "open"] if on_github else [])


def test_what_a_stopped_setup_made_is_no_work_after_it_has_run_again(ada, team):
    sleeper = Sleeper()
    made = "mkdir .venv deps; touch .venv/pyvenv.cfg deps/library"
    team.register("halfway", setup=f"test -e deps || {{ {made}; {sleeper}; }}")
    start(ada, "halfway", "For the turn that is stopped.", shell("echo mine > halfway/draft"))
    eventually(sleeper.living)
    ada.post("/channels/halfway/stop")
    ada.settled("halfway")
    ada.say("halfway", "go on")
    ada.settled("halfway")
    [branch] = ada.get("/channels/halfway/changes/halfway")["branches"]
    assert [file["path"] for file in branch["uncommitted"]] == ["draft"]


def test_a_submodule_is_refused_in_a_new_project_but_does_not_keep_an_old_one_from_being_changed(ada, team):
    team.register("older")
    team.origin.add_submodule("library")
    refused = ada.http.post("/projects", json={"name": "newer", "source": team.remote.source, "credential": TOKEN})
    assert refused.status_code == 422 and "main has submodules (library)" in refused.json()["detail"]
    assert ada.patch("/projects/older", credential=f"ada:{TOKEN}", setup="true")["setup"] == "true"


def test_a_model_and_a_coding_agent_hear_at_their_turns_how_far_the_base_has_moved(ada, team, model_endpoint):
    team.register("moved")
    runners = {
        "model": {"kind": "model", "model": "openai-compatible:m", "base_url": model_endpoint.url},
        "echo": {"kind": "acp", "command": fake_agent.command()},
    }

    def ask(name):
        model_endpoint.will(chat("Done."))
        ada.say(name, "go on")
        assert ada.settled(name)[-1]["state"] == "completed"

    for name, runner in runners.items():
        ada.post("/agents", handle=name, runner=runner, host="box", permissions=["shell"])
        ada.channel(name, [name], projects=["moved"])
        ask(name)
    team.origin.commit({"one": ""})
    team.origin.commit({"two": ""})
    for name in ("model", "model", "echo"):
        ask(name)
    news = "moved/ is 2 commits behind origin/main"
    first, second, third = (request.body["messages"] for request in model_endpoint.requests)
    assert [str(each).count(news) for each in (first, second, third)] == [0, 1, 1]
    assert third[: len(second)] == second and news in ada.transcript("echo")[-1][1]
