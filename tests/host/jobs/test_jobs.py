import asyncio
import errno
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import pytest

from orchestra.host.jobs import journal, orders
from orchestra.host.projects import server_requests
from orchestra.host.sandbox.orphans import ProcessIdentity, end_survivors, identify
from orchestra.protocol import jobs as j
from orchestra.protocol import tool_calls, turns
from orchestra.protocol.erasure import FORGET, Forget
from orchestra.protocol.host_tools import JobArguments
from orchestra.protocol.rpc import RpcError
from support.agent_session import Sleeper, require_sandbox, seating
from support.fakes.fake_server import TOKEN, hosting, script, until
from support.fakes.job_orders import GATE

pytestmark = pytest.mark.anyio

HOST = """
import os, sys
from pathlib import Path
from orchestra.host.program import run
from orchestra.host.sandbox import spawn
if sys.argv[4] == "off":
    os.environ["ORCHESTRA_ALLOW_UNSANDBOXED"], spawn.obstacle = "1", lambda _: "None."
run(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
"""


async def never(_):
    await asyncio.Future()


async def test_a_job_outlives_its_turn_its_generation_and_the_link_and_runs_once(agent, jobs, server):
    key = await jobs.start(f"echo ran >> runs; echo begun; {GATE}; echo the-runners-own-key; echo oops >&2; exit 3")
    await jobs.printed(key, "begun")
    await agent.finish()
    await server.retire()
    await server.drop()
    await jobs.restate()
    await jobs.read(key)
    (agent.resources.workspace / "go").touch()
    end = await jobs.end(key)
    assert (end.ending, end.exit_code) == ("exited", 3)
    assert (end.stdout, end.stderr) == (j.Tail(text="begun\n[redacted]\n", size=17), j.Tail(text="oops\n", size=5))
    # A server that was restored from a backup asks again.
    await server.drop()
    await jobs.restate()
    assert await jobs.end(key, 2) == end
    assert (agent.resources.workspace / "runs").read_text() == "ran\n"


async def test_a_job_has_the_surroundings_of_the_shell_and_cannot_see_its_journal(site, jobs):
    agent = await site.agent(env={"STAGE": "test"}, network=False)
    look = f"pwd; ls; env | grep -v ^ORCHESTRA_JOB | sort; cut -d: -f1 /proc/net/dev; ls {site.data} 2>&1; true"
    foreground = await agent.output(look)
    assert (await jobs.end(await jobs.start(look))).stdout.text == f"{foreground}\n"
    assert "STAGE=test" in foreground and "No such file" in foreground


async def test_a_job_whose_generation_is_gone_fails_and_runs_nothing(agent, jobs, server):
    await server.retire()
    end = await jobs.end(await jobs.start("touch ran"))
    assert end.ending == "failed" and "restarted" in end.detail and not agent.resources.workspace.exists()


async def test_a_kill_ends_the_whole_tree_and_no_other_job_and_keeps_the_output(agent, jobs):
    doomed, other = Sleeper(), Sleeper()
    key = await jobs.start(f"echo early; trap '' TERM HUP; (setsid {doomed} &); {doomed}")
    await jobs.start(str(other))
    await until(lambda: len(doomed.living()) == 2 and other.living())
    await jobs.kill(key)
    await until(lambda: not doomed.living())
    assert other.living() and (await jobs.read(key)).text == "early\n" and jobs.ends(key) == []


async def test_a_job_that_is_killed_while_it_starts_never_runs(agent, jobs, server):
    server.answers[tool_calls.READ_TRANSCRIPT.name] = never
    key = await jobs.start("touch ran")
    await server.nth(tool_calls.READ_TRANSCRIPT)
    await jobs.kill(key)
    await until(journal.Journal(agent.resources.data, key).result)
    assert not agent.resources.workspace.exists()


async def test_a_time_limit_ends_a_job(agent, jobs):
    end = await jobs.end(await jobs.start(str(sleeper := Sleeper()), timeout_s=0.2))
    assert (end.ending, end.exit_code, sleeper.living()) == ("timed_out", None, [])


async def test_long_output_has_its_tail_in_the_result_and_is_read_from_any_offset(agent, jobs):
    key = await jobs.start("seq 1500000")
    end = await jobs.end(key)
    assert len(end.stdout.text) == 8192 and end.stdout.text.endswith("\n1500000\n") and end.stdout.size == 10_888_896
    first = await jobs.read(key, offset=0)
    told = await agent.resources.read_job(key, JobArguments(action="read", id=1, offset=0))
    assert told.text == (
        f"stdout, bytes {first.start} to {first.start + 32768} of 10888896. Bytes 0 to {first.start} are no longer"
        f" kept. Read on with offset={first.next}.\n{first.text}"
    )
    assert (await agent.resources.read_job("0" * 32, JobArguments(action="read", id=1, offset=0))).is_error


async def test_on_a_full_disk_a_running_job_still_reports_and_a_new_one_fails(agent, jobs, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    key = await jobs.start(f"echo begun; {GATE}; echo done")
    await jobs.printed(key, "begun")
    monkeypatch.setattr(journal, "write_whole", full)
    monkeypatch.setattr("orchestra.host.jobs.spool.Spool._store", full)
    (agent.resources.workspace / "go").touch()
    end, refused = await jobs.end(key), await jobs.end(await jobs.start("touch ran"))
    assert (end.exit_code, end.stdout.text, refused.ending) == (0, "begun\ndone\n", "failed")
    assert "No space left" in end.detail and "No space left" in refused.detail
    assert not (agent.resources.workspace / "ran").exists()


async def test_a_journal_is_swept_only_once_the_server_has_its_result(agent, jobs, monkeypatch):
    monkeypatch.setattr(journal, "KEEP_S", 0)
    monkeypatch.setattr(orders, "SWEEP_REST_S", 0)
    monkeypatch.setattr(orders, "SWEEP_EVERY_S", 0.01)
    heard, owed = await jobs.start("echo one"), await jobs.start("echo two")
    await jobs.end(heard), await jobs.end(owed)
    await jobs.kill(heard)
    await until(lambda: not (agent.resources.data / "jobs" / heard).exists())
    assert (await jobs.read(owed)).text == "two\n"
    with pytest.raises(RpcError, match="no longer kept"):
        await jobs.read(heard)


async def test_forgetting_a_channel_deletes_only_its_ended_jobs_journals(new_agent, jobs, server):
    data = (await new_agent()).resources.data
    await new_agent(channel="other")
    ended, running = await jobs.start("true"), await jobs.start(str(Sleeper()))
    other = await jobs.start("true", generation=2, channel="other")
    await jobs.kill(ended), await jobs.kill(other), await server.retire()
    await server.peer.call(FORGET, Forget(channel="dev"))
    assert {folder.name for folder in (data / "jobs").iterdir()} == {running, other}


async def test_a_workspace_is_not_released_under_a_live_job_and_a_discard_takes_the_journals(site, jobs, monkeypatch):
    await site.agent()
    key = await jobs.start(f"echo begun; {(sleeper := Sleeper())}")
    await jobs.printed(key, "begun")
    with monkeypatch.context() as hurry, pytest.raises(RpcError, match="still at work"):
        hurry.setattr(server_requests, "DYING_S", 0.3)
        await site.release(discard=True)
    await jobs.kill(key)
    assert await site.release(discard=True) == []
    assert not (sleeper.living() or site.workspace.exists() or (site.data / "jobs" / key).exists())


async def test_a_shutdown_kills_and_reports_jobs_and_the_next_run_resends_what_was_not_answered(server, jobs, tmp_path):
    require_sandbox()
    server.answers[j.END_JOB.name] = never
    async with seating(server, tmp_path / "data") as new_agent:
        await new_agent()
        done, cut = await jobs.start("echo built"), await jobs.start(f"echo begun; {(sleeper := Sleeper())}")
        await jobs.end(done), await jobs.printed(cut, "begun")
    [lost] = jobs.ends(cut)
    assert (lost.ending, lost.detail, sleeper.living()) == ("lost", orders.HOST_SHUT_DOWN, [])
    server.answers.clear()
    async with hosting(tmp_path / "data", server.url):
        await server.nth(turns.HELLO, 2)
        await jobs.restate()
        assert (await jobs.end(done, 2), await jobs.end(cut, 2)) == (jobs.ends(done)[0], lost)


@asynccontextmanager
async def host_to_kill(data, url, sandbox):
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", HOST, data, url, TOKEN, sandbox)
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@pytest.mark.parametrize("sandbox", ["on", "off"])
async def test_a_killed_hosts_job_is_reported_lost_with_its_output_and_nothing_runs_on(server, jobs, tmp_path, sandbox):
    require_sandbox()
    sleeper = Sleeper()
    async with host_to_kill(tmp_path, server.url, sandbox):
        assert (await server.nth(turns.HELLO)).sandbox == sandbox
        await server.start(script("unused"))
        key = await jobs.start(f"echo begun; (setsid {sleeper} &); (env -i {sleeper} &); exec env -i {sleeper}")
        await until(lambda: len(sleeper.living()) == 3)
        await jobs.printed(key, "begun")
    async with hosting(tmp_path, server.url):
        await server.nth(turns.HELLO, 2)
        assert sleeper.living() == []
        await jobs.restate()
        end = await jobs.end(key)
    assert (end.ending, end.exit_code, end.detail, end.stdout.text) == ("lost", None, orders.HOST_KILLED, "begun\n")


async def test_a_process_that_only_has_the_remembered_number_is_left_alone():
    with subprocess.Popen(["/bin/sleep", "600"], start_new_session=True) as stranger:  # noqa: ASYNC220
        try:
            real = identify(stranger.pid)
            await end_survivors(ProcessIdentity(pid=real.pid, started=real.started - 5), "ORCHESTRA_JOB", "0" * 32)
            assert stranger.poll() is None
            await end_survivors(real, "ORCHESTRA_JOB", "0" * 32)
            assert stranger.poll() == -9
        finally:
            stranger.kill()


async def test_an_erasure_overwrites_a_text_in_journals_and_keeps_it_out_of_what_a_job_prints_later(
    new_agent, jobs, server
):
    resources = (await new_agent()).resources
    ended = await jobs.start("echo the plum-tree-ladder stays")
    await jobs.end(ended)
    command = "echo plum-tree-ladder first; until [ -e go ]; do sleep 0.05; done; echo plum-tree-ladder again"
    running = await jobs.start(command)
    await jobs.printed(running, "first")
    await server.retire()
    await server.peer.call(FORGET, Forget(channel="dev", keeps_jobs=True, texts=["plum-tree-ladder"]))
    (resources.data / "workspaces/dev/go").touch()
    assert (await jobs.end(running)).stdout.text == f"{'*' * 16} first\n[redacted] again\n"
    assert [
        path for path in (resources.data / "jobs").rglob("*") if path.is_file() and b"plum" in path.read_bytes()
    ] == []
