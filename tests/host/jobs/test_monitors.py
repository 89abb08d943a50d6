import asyncio
import tracemalloc
from contextlib import asynccontextmanager

import pytest
from websockets.asyncio.server import serve

from orchestra.core import limits, monitors
from orchestra.host.jobs import job, journal
from orchestra.protocol import jobs as j
from support.agent_session import Sleeper
from support.fakes.fake_server import until
from support.fakes.job_orders import GATE

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def socket_server(*frames):
    """Yields its address and the paths that were asked for. `/moved` redirects, and `/open` is never closed."""
    asked = []

    def admit(connection, request):
        asked.append(request.path)
        if request.path != "/moved":
            return None
        response = connection.respond(302, "")
        response.headers["Location"] = "/elsewhere"
        return response

    async def send(socket):
        for frame in frames:
            await socket.send(frame)
        await (socket.wait_closed() if socket.request.path == "/open" else socket.close(1000, "bye"))

    async with serve(send, "127.0.0.1", 0, process_request=admit) as listener:
        yield f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}", asked


async def test_lines_of_both_streams_come_in_batches_before_the_ending(agent, jobs, server):
    key = await jobs.watch(f"printf 'one\\n\\nthe-runners-own-key\\n'; {GATE}; printf 'no newline' >&2; exit 4")
    await until(lambda: jobs.batches(key))
    (agent.resources.workspace / "go").touch()
    end = await jobs.end(key)
    assert (end.ending, end.exit_code) == ("exited", 4)
    batches = [(batch.number, batch.lines) for batch in jobs.batches(key)]
    assert batches == [(1, ["one", "[redacted]"]), (2, ["no newline"])]
    assert [name for name, _ in server.heard if name.startswith("job.")] == ["job.batch", "job.batch", "job.end"]


async def test_until_gives_one_report_that_tells_its_endings_apart(agent, jobs, monkeypatch):
    monkeypatch.setattr(job, "QUIET_S", 0.05)
    sleeper = Sleeper()
    cases = [
        (f"echo down; echo up-42 >&2; echo up-43 >&2; {sleeper}", r"up-\d+", None, ("matched", None, "up-42")),
        ("seq 30000; printf done", "^done$", None, ("matched", None, "done")),
        # Its last letter could be the start of a secret.
        (f"printf 'at a prompt'; {sleeper}", "prompt$", None, ("matched", None, "at a prompt")),
        (f"echo down; {sleeper}", "up", 0.3, ("timed_out", None, "")),
        ("echo down; exit 2", "up", None, ("exited", 2, "")),
    ]
    keys = [await jobs.watch(command, until=pattern, timeout_s=limit) for command, pattern, limit, _ in cases]
    ends = [await jobs.end(key) for key in keys]
    assert [(end.ending, end.exit_code, end.detail) for end in ends] == [case[-1] for case in cases]
    assert (jobs.server.all(j.BATCH), len(jobs.server.all(j.END_JOB)), sleeper.living()) == ([], len(cases), [])
    assert (await jobs.end(await jobs.watch("true", until="("))).ending == "failed"


@pytest.mark.parametrize(
    ("command", "pattern", "is_linked"),
    [("yes", None, True), ("yes", None, False), ("yes", "never", True), ("tr '\\0' x < /dev/zero", None, True)],
)
async def test_a_flood_is_stopped_in_flat_memory(agent, jobs, server, monkeypatch, command, pattern, is_linked):
    monkeypatch.setattr(limits, "MONITOR_FLOOD_S", 1.0)
    monkeypatch.setattr(monitors, "FLOOD_CHARS", 10_000)
    key = await jobs.watch(f"echo begun; {GATE}; {command}", until=pattern)
    await jobs.printed(key, "begun")
    if not is_linked:
        token, server.token = server.token, "refused"
        dropping = asyncio.create_task(server.drop())
    tracemalloc.start()
    try:
        (agent.resources.workspace / "go").touch()
        await until((agent.resources.data / journal.ROOT / key / "result.json").exists)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    if not is_linked:
        server.token = token
        await dropping
    assert (await jobs.end(key)).ending == "flooded" and peak < 4_000_000
    assert all(len("\n".join(batch.lines)) <= limits.MONITOR_BATCH_CHARS for batch in jobs.batches(key))
    assert any(batch.dropped for batch in jobs.batches(key)) == (command == "yes" and not pattern)


async def test_a_websockets_frames_are_reported_and_no_redirect_is_followed(new_agent, jobs):
    async with socket_server("héllo", b"\0\1\2", "the-runners-own-key", "state: up") as (url, asked):
        await new_agent(network=[url.removeprefix("ws://")])
        plain, moved = await jobs.watch(url=f"{url}/feed"), await jobs.watch(url=f"{url}/moved")
        matched = await jobs.end(await jobs.watch(url=f"{url}/open", until="up$"))
        closed, refused = await jobs.end(plain), await jobs.end(moved)
    assert jobs.lines(plain) == ["héllo", "[binary frame, 3 bytes]", "[redacted]", "state: up"]
    assert (closed.ending, closed.exit_code) == ("exited", None) and "1000 (OK) bye" in closed.detail
    assert (matched.ending, matched.detail) == ("matched", "state: up")
    assert refused.ending == "failed" and "redirects to /elsewhere" in refused.detail
    assert sorted(asked) == ["/feed", "/moved", "/open"]


async def test_a_websocket_follows_the_network_rules(site, jobs):
    await site.agent(network=False)
    async with socket_server() as (url, asked):
        local, public = [await jobs.end(await jobs.watch(url=each)) for each in (url, "wss://feed.invalid/")]
    assert (local.ending, asked) == ("failed", []) and "the host's loopback is refused" in local.notices[0]
    assert public.ending == "failed" and "the project app allows nothing" in public.notices[0]
