"""A real server and host, each killed under a job."""

import json
import os
import signal

from support.agent_session import Sleeper, require_sandbox
from support.installation import eventually


def in_background(command):
    return {"tool": "shell", "arguments": {"command": command, "background": True}}


def test_each_result_arrives_once_across_crashes_of_the_server_and_the_host(installation):
    require_sandbox()
    ada, data, sleeper = installation.start().human("ada", admin=True), installation.data, Sleeper()
    build = "echo ran >> runs; until [ -e $GATE ]; do sleep 0.05; done; echo built-$GATE"
    commands = {"one": f"GATE=one; {build}", "two": f"GATE=two; {build}", "three": f"echo half-$((6*7)); {sleeper}"}
    for name, command in commands.items():
        ada.script(
            name, in_background(command), "Started.", "Heard.", "Again.", permissions=["shell"], approvals="auto"
        )
    ada.channel("dev", list(commands))
    ada.say("dev", "@all go")
    ada.settled("dev")
    eventually(lambda: sleeper.living() and len(list(data.glob("jobs/*/process.json"))) == 3)

    def finish_with_no_server(gate, count):
        installation.stop(signal.SIGKILL)
        (data / "workspaces/dev" / gate).touch()
        eventually(lambda: len(list(data.glob("jobs/*/result.json"))) == count)

    def heard(agent):
        eventually(lambda: (agent, "Heard.") in ada.transcript("dev"))
        ada.settled("dev")

    finish_with_no_server("one", 1)
    installation.start()
    heard("one")
    assert sleeper.living()

    # Now only a later run of the host can hand the result in.
    finish_with_no_server("two", 2)
    os.kill(installation.host_pid, signal.SIGKILL)
    eventually(lambda: not sleeper.living())
    installation.start()
    heard("two"), heard("three")

    jobs = {job["agent"]: (job["state"], job["exit_code"]) for job in ada.items("/channels/dev/jobs")}
    assert jobs == {"one": ("exited", 0), "two": ("exited", 0), "three": ("lost", None)}
    assert sorted(turn["agent"] for turn in ada.turns("dev")) == sorted([*commands] * 2)
    inboxes = [
        line for inbox in data.glob("runners/dev/*/[0-9]*/inbox.jsonl") for line in inbox.read_text().splitlines()
    ]
    told = "".join(json.loads(line)["input"] for line in inboxes)
    assert [told.count(text) for text in ("built-one", "built-two", "half-42")] == [1, 1, 1]
    assert (data / "workspaces/dev/runs").read_text() == "ran\nran\n"
