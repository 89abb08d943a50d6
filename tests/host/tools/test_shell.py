import asyncio
import tracemalloc

import pytest

from orchestra.core import limits
from orchestra.host.sandbox import spawn
from orchestra.host.tools.shell import EACH_END_BYTES
from orchestra.protocol import tool_calls, turns
from support.agent_session import Sleeper, require_sandbox, seating
from support.fakes.fake_server import until

pytestmark = pytest.mark.anyio


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setattr(spawn, "obstacle", lambda _: "bubblewrap is not installed.")


@pytest.fixture(params=["on", "off"])
async def agent(request, server, tmp_path, monkeypatch):
    """The shell keeps these promises with or without a sandbox."""
    monkeypatch.setenv("ORCHESTRA_ALLOW_UNSANDBOXED", "1")
    require_sandbox() if request.param == "on" else request.getfixturevalue("no_sandbox")
    async with seating(server, tmp_path / "data") as new_agent:
        assert server.all(turns.HELLO)[0].sandbox == request.param
        yield await new_agent()


async def test_a_failure_keeps_both_streams_and_the_exit_code(agent):
    result = await agent.shell(r"echo out; printf 'caf\xe9\0' >&2; exit 93")
    assert (result.text, result.is_error) == ("Exit code 93.\nstdout:\nout\nstderr:\ncaf\ufffd\ufffd", True)


async def test_a_command_that_reads_stdin_does_not_wait(agent):
    assert (await agent.shell("cat")).text == "Exit code 0.\nNo output."


async def test_a_timeout_says_so_with_the_output_so_far(agent):
    result = await agent.shell(f"echo early; {(sleeper := Sleeper())}", timeout_s=0.5)
    assert result.is_error and "timed out after 0.5 s" in result.text and "early" in result.text
    assert sleeper.living() == []


async def test_what_a_command_leaves_running_is_ended_and_not_waited_for(agent):
    sleeper = Sleeper()
    leave = f"(setsid {sleeper} &); env -i {sleeper} & until [ -e go ]; do sleep 0.01; done; echo left"
    call = asyncio.create_task(agent.output(leave))
    await until(lambda: len(sleeper.living()) == 2)
    (agent.resources.workspace / "go").touch()
    assert await call == "left"
    assert sleeper.living() == []


async def test_a_stop_is_acknowledged_only_once_every_process_is_dead(agent, server):
    sleeper, living_at_the_end = Sleeper(), []

    async def look(_):
        living_at_the_end.append(sleeper.living())

    server.answers[turns.END.name] = look
    call = asyncio.create_task(agent.shell(f"trap '' TERM HUP; (setsid {sleeper} &); {sleeper}"))
    await until(lambda: len(sleeper.living()) == 2)
    await server.stop()
    assert (await server.nth(turns.END)).outcome == "stopped"
    assert living_at_the_end == [[]] and call.cancelled() and server.all(tool_calls.RESULT) == []


async def test_endless_output_keeps_both_ends_in_bounded_memory(agent):
    await agent.shell("true")
    tracemalloc.start()
    try:
        result = await agent.shell("echo first; yes | head -c 100000000; echo last; yes | head -c 1000000 >&2")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "stdout:\nfirst\n" in result.text and "\nlast\nstderr:" in result.text
    assert result.text.count("bytes left out") == 2 and len(result.text) <= limits.RESULT_CHARS
    assert peak < 10_000_000


async def test_a_secret_that_a_cut_divides_is_still_masked(agent):
    pad = f"head -c {EACH_END_BYTES - 12} /dev/zero | tr '\\0' ."
    text = await agent.output(f"{pad}; printf the-runners-own-key; {pad}; printf the-runners-own-key; {pad}")
    assert "runners" not in text and "own-key" not in text and text.count("[redacted]") == 2


async def test_the_hosts_variables_stay_out_and_its_proxy_is_passed_on_only_without_a_sandbox(agent, monkeypatch):
    monkeypatch.setenv("TEST_PRIVATE", "made-by-this-test")
    monkeypatch.setenv("https_proxy", "http://proxy.invalid")
    text = await agent.output("env")
    assert "TEST_PRIVATE" not in text and "no_proxy=localhost,127.0.0.1,::1" in text
    assert ("https_proxy=http://proxy.invalid" in text) == (agent.resources.sandbox.state == "off")


async def test_without_a_sandbox_or_the_opt_in_nothing_runs_and_the_channel_is_told_once(no_sandbox, server, tmp_path):
    async with seating(server, tmp_path / "data") as new_agent:
        agent = await new_agent()
        results = [await agent.shell(f"touch {tmp_path}/ran"), await agent.call("write_file", path="a", content="")]
    assert server.all(turns.HELLO)[0].sandbox == "missing"
    assert all(result.is_error and "no sandbox" in result.text for result in results)
    [note] = server.all(tool_calls.NOTE)
    assert "bubblewrap is not installed" in note.text and "ORCHESTRA_ALLOW_UNSANDBOXED=1" in note.text
    assert not (tmp_path / "ran").exists() and not agent.resources.workspace.exists()
