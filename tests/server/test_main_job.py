"""The server, its host and a stand-in model, as separate programs."""

import asyncio
import json
import os
import signal
from contextlib import closing

import pytest

from support.fakes.provider_endpoint import Status
from support.fakes.provider_formats import chat
from support.installation import Installation, eventually

KEY = "dummy-key-0123456789"


def add_model(ada, handle, endpoint):
    runner = {"kind": "model", "model": "openai-compatible:m", "base_url": f"{endpoint.url}/v1", "api_key": KEY}
    ada.post("/agents", handle=handle, runner=runner)


def halting(*texts):
    """A reply that stalls for good after its texts."""
    return [*chat(*texts)[: len(texts)], asyncio.Event()]


def streamed(ada, text):
    eventually(lambda: ada.turns("room")[-1]["partial_text"] == text)


@pytest.fixture(params=["sqlite", "postgresql"])
def on_either_database(request, tmp_path):
    variables = {}
    if request.param == "postgresql":
        variables["ORCHESTRA_DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    with closing(Installation(tmp_path, **variables)) as installation:
        yield installation.start()


def test_a_model_secretary_dispatches_and_remembers_across_a_restart(on_either_database, model_endpoint):
    orchestra = on_either_database
    ada = orchestra.human("ada", admin=True)
    add_model(ada, "sam", model_endpoint)
    ada.script("counter", "There are 12.")
    ada.channel("room", ["sam", "counter"], mode="secretary", secretary="sam")
    call = ("c1", "dispatch", json.dumps({"agents": ["counter"], "instruction": "Count them."}))
    model_endpoint.will(chat(calls=[call]), chat("Asked."), chat("Twelve."), chat("I said twelve."))
    ada.say("room", "How many?")
    turns = ada.settled("room")
    assert ada.transcript("room") == [("ada", "How many?"), ("sam", "Asked."), ("sam", "Twelve.")]
    assert ada.transcript("room", "backstage") == [("sam", "Count them."), ("counter", "There are 12.")]
    assert (turns[0]["usage"]["input_tokens"], turns[0]["usage"]["cost_usd"]) == (2000, None)

    orchestra.stop()
    orchestra.start()
    ada.say("room", "Pardon?")
    assert ada.settled("room")[-1]["generation"] == 2
    before, after = (request.body["messages"] for request in model_endpoint.requests[-2:])
    assert after[: len(before)] == before
    assert before[0]["content"] == ada.get("/channels/room/agents/sam/preamble", generation=1)["text"]
    assert not [path for path in orchestra.data.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_a_turn_that_a_budget_held_midway_goes_on_after_a_restart_with_the_very_next_request(tmp_path, model_endpoint):
    with closing(Installation(tmp_path)) as installation:
        orchestra = installation.start()
        ada = orchestra.human("ada", admin=True)
        add_model(ada, "sam", model_endpoint)
        ada.channel("room", ["sam"], budget_tokens=500)
        steps = [chat(calls=[(name, "set_status", json.dumps({"status": name}))]) for name in ("c1", "c2")]
        model_endpoint.will(*steps, chat("Both are done."))
        ada.say("room", "Do two things.")
        eventually(lambda: ada.turns("room")[0]["state"] == "held")
        # Enough for one more request, on the same runner.
        ada.patch("/channels/room", budget_tokens=1500)
        eventually(lambda: len(model_endpoint.requests) == 2 and ada.turns("room")[0]["state"] == "held")
        orchestra.stop()
        orchestra.start()
        ada.patch("/channels/room", budget_tokens=None)
        assert [turn["state"] for turn in ada.settled("room")] == ["completed"]
        assert ada.transcript("room")[-1] == ("sam", "Both are done.")
    roles = [[message["role"] for message in request.body["messages"][1:]] for request in model_endpoint.requests]
    assert roles == [["user", *["assistant", "tool"] * steps] for steps in range(3)]


def test_many_channels_at_once_each_keep_their_order(on_either_database):
    ada = on_either_database.human("ada", admin=True)
    ada.script("a", "@b ping")
    ada.script("b", "pong")
    names = [ada.channel(f"room{number}", ["a", "b"], max_chain_turns=20)["name"] for number in range(8)]
    for name in names:
        ada.say(name, "go")
    for name in names:
        assert [turn["state"] for turn in ada.settled(name)] == ["completed"] * 20 + ["held"]
        assert [text for _, text in ada.transcript(name)[1:-1]] == ["@b ping", "pong"] * 10


def test_a_wrong_key_is_one_note_with_the_providers_own_words(served, model_endpoint):
    ada = served.human("ada", admin=True)
    add_model(ada, "a", model_endpoint)
    ada.channel("room", ["a"])
    model_endpoint.will(Status(401, {"error": {"message": f"Incorrect API key: {KEY}"}}))
    ada.say("room", "hello")
    assert [turn["state"] for turn in ada.settled("room")] == ["failed"]
    [(author, note)] = ada.transcript("room")[1:]
    assert author == "system" and "Incorrect API key" in note and KEY not in note


def test_a_killed_server_finds_its_host_again_and_the_turn_is_not_run_twice(served, model_endpoint):
    ada = served.human("ada", admin=True)
    add_model(ada, "a", model_endpoint)
    ada.channel("room", ["a"])
    model_endpoint.will(halting("So far, ", "so fine"))
    ada.say("room", "hello")
    streamed(ada, "So far, so fine")
    host = served.host_pid
    served.stop(signal.SIGKILL)
    served.start()
    streamed(ada, "So far, so fine")
    ada.post("/channels/room/stop")
    [turn] = ada.settled("room")
    assert (turn["state"], turn["attempt"], turn["partial_text"]) == ("aborted", 1, "So far, so fine")
    assert (served.host_pid, len(model_endpoint.requests)) == (host, 1)


def test_a_killed_host_is_replaced_and_its_turn_replayed(served, model_endpoint):
    ada = served.human("ada", admin=True)
    add_model(ada, "a", model_endpoint)
    ada.channel("room", ["a"])
    model_endpoint.will(halting("Half a"), chat("Whole."))
    ada.say("room", "hello")
    streamed(ada, "Half a")
    os.kill(served.host_pid, signal.SIGKILL)
    [turn] = ada.settled("room")
    assert (turn["attempt"], ada.transcript("room")[1:]) == (2, [("a", "Whole.")])
    assert (served.data / "runners/room/a/current").readlink().name == "2"


def test_work_waits_for_a_remote_host_and_runs_when_it_connects(installation, tmp_path):
    ada = installation.start("--no-host").human("ada", admin=True)
    ada.script("far", "From afar.", host="box")
    ada.channel("room", ["far"])
    ada.say("room", "hello")
    eventually(lambda: "'box' is offline" in ada.transcript("room")[-1][1])
    token = installation.run("token", "create", "--host", "box").stdout.strip()
    installation.spawn("host", "--server", installation.url, "--data", tmp_path / "box", ORCHESTRA_HOST_TOKEN=token)
    ada.settled("room")
    assert ada.transcript("room")[-1] == ("far", "From afar.")


def test_a_model_is_steered_between_its_steps_and_cannot_repeat_another_agents_secrets(served, model_endpoint):
    ada = served.human("ada", admin=True)
    add_model(ada, "talker", model_endpoint)
    others = "other-dummy-key-9876543210"
    ada.post("/agents", handle="other", runner={"kind": "acp", "preset": "claude", "env": {"MY_TOKEN": others}})
    ada.channel("room", ["talker"])
    model_endpoint.will(halting(f"Yours is {ada.token}, and its is ", others[:12], others[12:], f". Or {others[:12]}"))
    ada.say("room", "Tell me the secrets.")
    streamed(ada, "Yours is [redacted], and its is [redacted]. Or ")
    ada.post("/channels/room/stop")
    assert ada.settled("room")[-1]["partial_text"] == "Yours is [redacted], and its is [redacted]. Or [redacted]"

    calls = [("c1", "ask_human", '{"question": "Which?"}'), ("c2", "set_status", json.dumps({"status": others}))]
    model_endpoint.will(chat(calls=calls), chat(f"It is {others}."))
    ada.say("room", "Go on.")
    [question] = eventually(lambda: ada.items("/channels/room/questions"))
    ada.say("room", "Use staging.", steer=True)
    ada.post(f"/questions/{question['id']}", answer="That one.")
    assert (len(ada.settled("room")), ada.transcript("room")[-1]) == (2, ("talker", "It is [redacted]."))
    *_, first, second, steering = model_endpoint.requests[-1].body["messages"]
    assert (first["role"], second["role"], steering["role"]) == ("tool", "tool", "user")
    assert "Use staging." in steering["content"]
    assert not any(others.encode() in file.read_bytes() for file in served.data.glob("orchestra.db*"))
