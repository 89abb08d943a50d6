"""The host's processor time for each step of a turn in which a model reads one large file after another.

The model is a stand-in that answers at once, with the default context window. That is full after a few steps. From
then on a request grows until the older results are shortened again, so each figure is the mean of many steps.
"""

import json
import statistics
from collections.abc import Iterator

from benchmarks.harness import Bench, Row, Server, cpu_seconds, until
from benchmarks.harness.model import Piece, stand_in_model
from orchestra.core import limits

FILE_BYTES = 90_000
# The window is full by this step.
FULL_AT = 10
FLAT = 1.2


def measure(bench: Bench) -> Iterator[Row]:
    steps = min(bench.size(limits.REQUESTS_PER_TURN, least=FULL_AT + 7), limits.REQUESTS_PER_TURN)
    with bench.site() as site, site.serve() as server:
        turns = [host_times(server, f"reader{run}", steps) for run in range(min(bench.runs, 3))]
    third = (steps - FULL_AT) // 3
    early = statistics.median(times[FULL_AT + third] - times[FULL_AT] for times in turns) * 1000 / third
    late = statistics.median(times[-1] - times[-1 - third] for times in turns) * 1000 / third
    yield Row(
        f"The host's CPU for a step, in the last {third} of {steps} with large results",
        f"{late:.0f} ms, {late / early:.2f}×",
        f"{early:.0f} ms in the first {third} with a full window",
        f"Flat, within {FLAT}×",
        late <= FLAT * early,
    )


def host_times(server: Server, name: str, steps: int) -> list[float]:
    """Runs one turn, and returns the host's CPU seconds as each of its requests arrived."""
    times: list[float] = []

    def reply(_: str) -> Iterator[Piece]:
        times.append(cpu_seconds(server.host))
        if len(times) == 1:
            line = "Line %g of file $n: the build passes on main, and the two flaky tests now wait for their condition."
            write = f'seq -f "{line}" {FILE_BYTES} | head -c {FILE_BYTES} > $n.txt'
            yield call(1, "shell", command=f"for n in $(seq {steps}); do {write}; done")
        else:
            yield "Done." if len(times) == steps else call(len(times), "read_file", path=f"{len(times)}.txt")

    with stand_in_model(reply) as url:
        runner = {"kind": "model", "model": "openai-compatible:stand-in", "base_url": f"{url}/{name}"}
        server.post("/agents", handle=name, runner=runner, permissions=["shell"], approvals="auto")
        server.post("/channels", name=name, agents=[name])
        server.post(f"/channels/{name}/messages", text="Read the files.")
        until(lambda: server.get(f"/channels/{name}/turns")["items"][0]["ended_at"], every_s=1)
    last = list(server.items(f"/channels/{name}/messages"))[-1]
    assert (len(times), last["text"]) == (steps, "Done."), f"the turn broke off: {last}"
    assert server.get(f"/channels/{name}/turns")["items"][0]["state"] == "completed"
    return times


def call(number: int, tool: str, **arguments: str) -> Piece:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": f"call{number}", "type": "function", "function": function}]}
