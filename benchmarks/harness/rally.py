"""Two agents that pass a message back and forth until their chain's allowance is spent."""

import itertools
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from benchmarks.harness.site import Server, cpu_seconds, until

_SENTENCE = "the build passes on main, and the two flaky tests from yesterday now wait for their condition. "
# Each is 200 characters, and wakes the other.
REPLIES = {agent: f"@{other} {_SENTENCE * 3}"[:200] for agent, other in (("ping", "pong"), ("pong", "ping"))}
# Each agent's first turn may start its runner. The clock starts after those, as it does for the peers.
FIRST_TURNS = 2

_numbers = itertools.count()


@dataclass(frozen=True)
class Rally:
    """Each is for one hand-off."""

    ms: float
    server_cpu_ms: float
    host_cpu_ms: float


def add_players(server: Server, model_url: str | None = None) -> None:
    """Adds the two agents, or changes their runners: to scripts, or to the model at that address."""
    for handle, reply in REPLIES.items():
        model = {"kind": "model", "model": "openai-compatible:stand-in", "base_url": f"{model_url}/{handle}"}
        runner = model if model_url else {"kind": "script", "replies": [reply]}
        if server.api.get(f"/agents/{handle}").is_success:
            server.api.patch(f"/agents/{handle}", json={"runner": runner}).raise_for_status()
        else:
            server.post("/agents", handle=handle, runner=runner)


def new_channel(server: Server) -> str:
    return str(server.post("/channels", name=f"rally{next(_numbers)}", agents=list(REPLIES))["name"])


def allow(server: Server, channel: str, hand_offs: int) -> None:
    server.api.patch(f"/channels/{channel}", json={"max_chain_turns": hand_offs + FIRST_TURNS}).raise_for_status()


def begin(server: Server, channel: str) -> int:
    """Returns the seq of the message that opens the chain."""
    return int(server.post(f"/channels/{channel}/messages", text="@ping go")["seq"])


def await_end(server: Server, channel: str) -> None:
    def is_over() -> bool:
        states = {roster_entry["state"] for roster_entry in server.get(f"/channels/{channel}/agents")["items"]}
        assert states != {"idle"}, f"the chain broke off: {list(server.items(f'/channels/{channel}/messages'))[-1]}"
        return "held" in states

    until(is_over)


def replies(server: Server, channel: str, after: int, hand_offs: int) -> list[datetime]:
    """When each was committed, by the server's clock. It also drops the held turn, so that another rally can begin."""
    said = [each for each in server.items(f"/channels/{channel}/messages", after) if each["author_kind"] == "agent"]
    assert len(said) == hand_offs + FIRST_TURNS, f"{len(said)} replies"
    assert all(each["text"] == REPLIES[each["author"]] for each in said)
    server.post(f"/channels/{channel}/stop")
    return [datetime.fromisoformat(each["created_at"]) for each in said]


def rally(server: Server, hand_offs: int, channel: str | None = None) -> Rally:
    channel = channel or new_channel(server)
    allow(server, channel, hand_offs)
    before = cpu_seconds(server.process), cpu_seconds(server.host)
    after = begin(server, channel)
    await_end(server, channel)
    used = cpu_seconds(server.process) - before[0], cpu_seconds(server.host) - before[1]
    times = replies(server, channel, after, hand_offs)
    seconds = (times[-1] - times[FIRST_TURNS - 1]).total_seconds()
    return Rally(seconds * 1000 / hand_offs, *(each * 1000 / len(times) for each in used))


def median_ms(rallies: Iterable[Rally]) -> float:
    return statistics.median(each.ms for each in rallies)


def cpu_of(rallies: list[Rally]) -> str:
    server = statistics.median(each.server_cpu_ms for each in rallies)
    return f"server {server:.1f} ms, host {statistics.median(each.host_cpu_ms for each in rallies):.1f} ms"
