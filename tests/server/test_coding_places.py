"""A turn that waits for the only place of a real host, behind a real server."""

import signal
from contextlib import closing

import pytest

from support.agent_session import require_sandbox
from support.fakes import fake_agent
from support.fakes.fake_agent import do
from support.installation import Installation, eventually


@pytest.fixture
def full(tmp_path):
    """An installation in which #first holds the place until `let_go`, and #second waits for it."""
    require_sandbox()
    with closing(Installation(tmp_path, ORCHESTRA_CODING_PLACES="1", ORCHESTRA_DRAIN_TIMEOUT="600")) as installation:
        ada = installation.start().human("ada", admin=True)
        ada.post("/agents", handle="coder", runner={"kind": "acp", "command": fake_agent.command()})
        for channel in ("first", "second"):
            ada.channel(channel, ["coder"])
        ada.say("first", do(["shell", "touch begun; until [ -e go ]; do sleep 0.01; done; echo One."]))
        eventually((installation.data / "workspaces/first/begun").exists)
        ada.say("second", do(["say", "Two."]))
        eventually(lambda: notes(ada))
        yield installation, ada


def notes(ada):
    return [text for author, text in ada.transcript("second") if "has to wait" in text]


def let_go(installation):
    (installation.data / "workspaces/first/go").touch()


def test_a_waiting_turn_says_why_once_and_outlives_a_crash_of_the_server(full):
    installation, ada = full
    [turn] = ada.turns("second")
    assert (turn["state"], turn["awaits_host"]) == ("active", True)
    installation.stop(signal.SIGKILL)
    installation.start()
    let_go(installation)
    [turn] = ada.settled("second")
    assert (turn["attempt"], turn["awaits_host"], ada.transcript("second")[-1]) == (1, False, ("coder", "Two."))
    assert len(notes(ada)) == 1


def test_a_waiting_turn_is_replayed_when_its_agent_restarts(full):
    installation, ada = full
    ada.post("/channels/second/agents/coder/restart")
    eventually(lambda: len(notes(ada)) == 2)
    let_go(installation)
    assert (ada.settled("second")[0]["attempt"], ada.transcript("second")[-1]) == (2, ("coder", "Two."))


def test_a_host_that_shuts_down_hands_a_waiting_turn_back_without_starting_it(full):
    installation, ada = full
    installation.server.send_signal(signal.SIGTERM)
    eventually(lambda: "Turns have 600 s to finish" in installation.log)
    let_go(installation)
    installation.server.wait(60)
    assert not (installation.data / "workspaces/second/events").exists()
    installation.start()
    assert (ada.settled("second")[0]["attempt"], ada.transcript("second")[-1]) == (2, ("coder", "Two."))
    assert ada.turns("first")[0]["attempt"] == 1
