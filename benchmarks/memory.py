"""The memory of an idle server, and of a host with 50 idle model agents."""

import time
from collections.abc import Iterator

from benchmarks.harness import Bench, Row, resident_mb, until
from benchmarks.harness.model import stand_in_model

SERVER_MB = 150
HOST_MB = 200


def measure(bench: Bench) -> Iterator[Row]:
    handles = [f"model{number}" for number in range(min(bench.size(50), 50))]
    with bench.site() as site, stand_in_model(lambda _: ["Good morning."]) as model_url, site.serve() as server:
        unused = resident_mb(server.host)
        for handle in handles:
            runner = {"kind": "model", "model": "openai-compatible:stand-in", "base_url": f"{model_url}/{handle}"}
            server.post("/agents", handle=handle, runner=runner, permissions=["shell"])
        server.post("/channels", name="crowd", agents=handles)
        server.post("/channels/crowd/messages", text="@all go")
        until(
            lambda: all(
                roster_entry["state"] == "idle" for roster_entry in server.get("/channels/crowd/agents")["items"]
            )
        )
        assert [turn["state"] for turn in server.items("/channels/crowd/turns")] == ["completed"] * len(handles)
        time.sleep(2)
        idle, host = resident_mb(server.process), resident_mb(server.host)
    yield Row("Memory of an idle server", f"{idle:.0f} MB", "", f"at most {SERVER_MB} MB", idle <= SERVER_MB)
    yield Row(
        f"Memory of a host with {len(handles)} idle model agents",
        f"{host:.0f} MB",
        f"before any model has run {unused:.0f} MB",
        f"at most {HOST_MB} MB",
        host <= HOST_MB,
    )
