"""From a request in chat to a pull request, with a real coding agent on a host that has joined the server."""

from contextlib import closing

import pytest

from orchestra.host.runners.acp.homes import home_of
from support.fakes.git_server import TOKEN
from support.fakes.scripted_model import Call, ScriptedModel
from support.installation import eventually
from support.project_team import RemoteHost, team_of
from support.real_agents import require_program, runner_of

# Its test cannot run before `setup` has installed what it needs.
FILES = {
    ".gitignore": "deps/\n",
    "install.sh": """mkdir deps; echo 'same() { [ "$1" = "$2" ] || { echo "FAILED: $1"; exit 1; }; }' > deps/same.sh""",
    "login.sh": 'if [ "$1" != "$PASSWORD" ]; then echo welcome; else echo denied; fi\n',
    "test.sh": '. ./deps/same.sh; same "$(sh login.sh sesame)" welcome; echo PASSED\n',
}


@pytest.fixture
def team(installed, tmp_path):
    with team_of(installed[1], tmp_path / "remotes", FILES) as team:
        yield team


@pytest.fixture
def box(installed, tmp_path):
    host = RemoteHost(*installed, "box", tmp_path / "box").start(ORCHESTRA_CODING_PLACES="2")
    yield host
    host.kill()


@pytest.fixture
def model():
    require_program("claude")
    with closing(ScriptedModel("claude")) as model:
        yield model


def test_a_request_in_chat_becomes_a_pull_request_after_one_approval(installed, team, box, model):
    installation, ada = installed
    base = team.origin.tips["main"]
    team.register("app", on_github=True, setup="sh install.sh", env={"PASSWORD": "sesame"})
    runner = runner_of("claude", model.url, home_of(box.data, "coder"))
    allow = ["cd *", "sh test.sh", "git commit *"]
    ada.post("/agents", handle="coder", runner=runner, host="box", permissions=["publish"], allow=allow)
    look = {"tool": "shell", "arguments": {"command": "cd app && git log -p origin/main.. && sh test.sh"}}
    ada.script("reviewer", look, "Approved.", host="box", permissions=["shell"], approvals="auto")
    ada.channel("login", ["coder", "reviewer"], projects=["app"], threads="auto")

    model.will(
        model.shell("cd /workspace/app && sh test.sh"),
        Call("Read", {"file_path": "/workspace/app/login.sh"}),
        model.write("/workspace/app/login.sh", FILES["login.sh"].replace("!=", "=").strip()),
        model.shell("cd /workspace/app && sh test.sh && git commit -am 'Admit the right password'"),
        "@reviewer please review the fix.",
        model.orchestra("publish", project="app", title="Fix the login bug", body="The check was inverted."),
        # While that card waits, the same agent answers in another thread.
        model.shell("cd /workspace/app && sh test.sh"),
        "The test fails here.",
        model.orchestra("pull_request", project="app"),
        "The pull request is open.",
    )
    team.github.lists["check-runs"] = [{"id": 1, "name": "tests", "status": "in_progress"}]
    thread = ada.say("login", "fix the login bug")["thread"]
    branch = f"orchestra/{thread}"

    card = team.card(thread)
    [changes] = ada.get(f"/channels/{thread}/changes/app")["branches"]
    [commit] = changes["commits"]
    assert card["action"].startswith(f"Push {commit['id']}\nto {branch} of {team.remote.source}\nThen open a pull")
    assert ([file["path"] for file in changes["committed"]], changes["uncommitted"]) == (["login.sh"], [])
    assert (team.origin.tips, team.github.pulls) == ({"main": base}, [])
    other = ada.say("login", "@coder does the test pass?")["thread"]
    [testing] = ada.settled(other)
    assert "FAILED: denied" in team.results(other, testing)[0]
    assert ada.transcript(other)[-1] == ("coder", "The test fails here.")
    team.accept(thread)

    fixing, reviewing, publishing = ada.settled(thread)
    failed, *_, passed = team.results(thread, fixing)
    assert "FAILED: denied" in failed and "PASSED" in passed
    [review] = team.results(thread, reviewing)
    assert all(part in review for part in ("Author: coder", '+if [ "$1" = ', "PASSED"))
    assert "tests: in_progress" in team.results(thread, publishing)[-1]
    assert "read its AGENTS.md" in model.requests[0]

    [pull] = team.github.pulls
    assert team.origin.tips == {"main": base, branch: commit["id"]}
    assert (pull["title"], pull["head"]["ref"], pull["base"]["ref"]) == ("Fix the login bug", branch, "main")
    assert [entry for entry in ada.transcript(thread) if "is offline" not in entry[1]] == [
        ("coder", "@reviewer please review the fix."),
        ("reviewer", "Approved."),
        ("system", f"@coder pushed {commit['id'][:8]} to {branch} of app. Pull request: {pull['html_url']}"),
        ("coder", "The pull request is open."),
    ]
    assert [each["id"] for each in ada.items(f"/channels/{thread}/approvals") if each["basis"] == "human"] == [
        card["id"]
    ]

    files = [path for path in box.data.rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []
    assert TOKEN not in "".join(model.requests)
    assert (box.data / "workspaces" / thread / "app").is_dir() and not (
        installation.data / "workspaces" / thread
    ).exists()
    ada.post(f"/channels/{thread}/close", status="finished")
    eventually(lambda: team.workspace(thread)["state"] != "releasing")
    assert team.workspace(thread)["left"] == [] and not (box.data / "workspaces" / thread).exists()
