"""A real server and host, with agents that work in their sandbox."""

import signal
import sys

import pytest

from support.agent_session import Sleeper, require_sandbox
from support.fakes import fake_agent, mcp_server
from support.installation import eventually


@pytest.fixture
def ada(installation):
    require_sandbox()
    installation.environment["TEST_PRIVATE"] = "made-by-this-test"
    return installation.start().human("ada", admin=True)


def shell(command):
    return {"tool": "shell", "arguments": {"command": command}}


def start(ada, *replies, **fields):
    ada.script("coder", *replies, "Done.", **{"permissions": ["shell"], "approvals": "auto"} | fields)
    ada.channel("dev", ["coder"])
    ada.say("dev", "fix the bug")


def results(ada):
    [turn] = ada.settled("dev")
    assert turn["state"] == "completed"
    return [call["result"] for call in ada.items(f"/channels/dev/turns/{turn['id']}/calls")]


def test_an_agent_edits_files_reads_its_channel_and_calls_its_tools(ada, installation):
    start(
        ada,
        {"tool": "write_file", "arguments": {"path": "run.sh", "content": "echo broken"}},
        {"tool": "edit_file", "arguments": {"path": "run.sh", "old": "broken", "new": "mended"}},
        shell(f"sh run.sh; cat $ORCHESTRA_CONTEXT/front.md; env; ls {installation.data}"),
        shell('orchestra agent calc__add \'{"a": 40, "b": 2}\' && orchestra agent task_close --status finished'),
        mcp_servers={"calc": {"command": [sys.executable, mcp_server.__file__]}, "gone": {"command": ["gone"]}},
    )
    _, _, looked, called, *_ = results(ada)
    assert all(part in looked for part in ("mended", "@ada (human)", "> fix the bug", "No such file"))
    assert "TEST_PRIVATE" not in looked and "ORCHESTRA_AGENT_TICKET=[redacted]" in looked
    assert called.startswith("Exit code 1.\nstdout:\n42\nstderr:") and ada.get("/channels/dev")["status"] == "open"
    assert len([text for _, text in ada.transcript("dev") if "MCP server gone" in text]) == 1


def test_a_command_that_is_approved_after_a_crash_of_the_server_runs_once(ada, installation):
    start(ada, shell("echo ran >> log"), approvals="ask")
    [approval] = eventually(lambda: ada.items("/channels/dev/approvals"))
    installation.stop(signal.SIGKILL)
    installation.start()
    ada.post(f"/approvals/{approval['id']}", decision="accept")
    assert results(ada) == ["Exit code 0.\nNo output."]
    assert (installation.data / "workspaces/dev/log").read_text() == "ran\n"


def test_a_coding_agent_dispatches_with_orchestra_agent(ada):
    ada.post("/agents", handle="sam", runner={"kind": "acp", "command": fake_agent.command()}, approvals="auto")
    ada.script("coder", "Fixed.")
    ada.channel("dev", ["sam", "coder"], mode="secretary", secretary="sam")
    command = 'orchestra agent dispatch --agents coder --instruction "Fix the login bug"'
    ada.say("dev", fake_agent.do(["run", command], ["say", "Asked."]))
    assert eventually(lambda: ("coder", "Fixed.") in ada.transcript("dev", "backstage"))


def test_stop_leaves_no_process(ada):
    sleeper = Sleeper()
    start(ada, shell(f"(setsid {sleeper} &); {sleeper}"))
    eventually(lambda: len(sleeper.living()) == 2)
    ada.post("/channels/dev/stop")
    assert [turn["state"] for turn in ada.settled("dev")] == ["aborted"] and sleeper.living() == []


def test_doctor_says_what_is_there_and_how_to_get_the_rest_but_shows_no_key(installation, tmp_path):
    (tmp_path / "bin").mkdir()
    for name, body in (("bwrap", "echo denied >&2; exit 1"), ("codex-acp", "")):
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{body}")
        (tmp_path / "bin" / name).chmod(0o755)
    variables = {"PATH": str(tmp_path / "bin"), "OPENAI_API_KEY": "made-by-this-test"}
    done = installation.run("doctor", **variables)
    findings = {line.split("  ")[0]: line.split("  ")[-1].strip() for line in done.stdout.splitlines()}
    assert done.returncode == 1 and "ORCHESTRA_ALLOW_UNSANDBOXED=1" in findings["Sandbox"]
    assert findings["Codex"] == f"found ({tmp_path}/bin/codex-acp)"
    assert (findings["OPENAI_API_KEY"], findings["XAI_API_KEY"]) == ("set", "not set")
    assert "made-by" not in done.stdout
    assert "watchdog" in findings["Limits"] and "MB by default" in findings["Memory"] and "free" in findings["Disk"]
    assert installation.run("doctor", ORCHESTRA_ALLOW_UNSANDBOXED="1", **variables).returncode == 0


def test_outside_a_workspace_orchestra_agent_says_whom_it_is_for(installation):
    done = installation.run("agent", "set_status", "--help")
    assert done.returncode == 2 and "this command is for agents" in done.stderr


def test_an_outside_tool_that_a_program_calls_waits_for_a_card_across_a_crash_of_the_server(ada, installation):
    calc = {"command": [sys.executable, mcp_server.__file__, "--many"], "tools": ["echo0"]}
    command = "orchestra agent calc__echo0 --word quince; orchestra agent calc__echo1"
    start(ada, shell(command), approvals="ask", allow=["orchestra agent *"], mcp_servers={"calc": calc})
    [card] = eventually(lambda: [each for each in ada.items("/channels/dev/approvals") if each["state"] == "pending"])
    assert card["action"] == 'calc__echo0 {\n  "word": "quince"\n}'
    installation.stop(signal.SIGKILL)
    installation.start()
    ada.post(f"/approvals/{card['id']}", decision="accept")
    *_, echoed, hidden = results(ada)
    assert echoed == '{"word": "quince"}' and "you have no tool 'calc__echo1'" in hidden
