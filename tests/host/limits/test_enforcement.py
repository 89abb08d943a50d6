"""Real programs under their limits. The host uses cgroups if these tests run in a delegated one."""

import asyncio
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from orchestra.core.resource_limits import MB
from orchestra.host.limits import disk_use, machine, watchdog
from orchestra.host.projects import scratch
from orchestra.host.sandbox import spawn, temporary_files
from orchestra.host.sandbox.launch import Launch
from orchestra.host.tools import files
from orchestra.protocol import turns
from orchestra.protocol.erasure import FORGET_AGENT, ForgetAgent
from support.agent_session import Sleeper, require_sandbox, seating
from support.fakes.fake_server import until
from support.fakes.job_orders import GATE

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(sys.platform != "linux", reason="the commands are Linux's")]

FOREVER = "sleep 600"


def python(code):
    return f'{spawn.PYTHON} -S -c "import os, time; {code}"'


def holding(megabytes, then="time.sleep(600)"):
    return python(f"x = b'x' * {megabytes * MB}; print('held', flush=True); {then}")


def writing(path, megabytes):
    return f"dd if=/dev/zero of={path} bs=1M count={megabytes} status=none"


def many_sleeps(sleeper="sleep 600"):
    return f"for i in $(seq 200); do {sleeper} & done; wait"


async def run_as_server(agent, script):
    """Starts a program as a coding agent is started."""
    home = agent.resources.data / "home"
    return await agent.resources.spawn(["/bin/bash", "-c"], home=home, operands=[script])


@pytest.fixture(params=["on", "off"])
async def either(request, server, tmp_path, monkeypatch):
    """Starts generations with a sandbox, and then without one."""
    monkeypatch.setenv("ORCHESTRA_ALLOW_UNSANDBOXED", "1")
    require_sandbox() if request.param == "on" else monkeypatch.setattr(spawn, "obstacle", lambda _: "None.")
    async with seating(server, tmp_path / "data") as new_agent:
        yield new_agent


async def test_a_command_that_takes_too_much_memory_is_ended_and_told_why(either):
    result = await (await either(limits={"memory_mb": 100})).shell(holding(200))
    assert result.is_error and "memory limit of 100 MB" in result.text


async def test_address_space_and_shared_pages_are_not_held_against_a_command(either):
    forks = "[os.fork() for _ in range(3)]; time.sleep(0.5)"
    code = f"import mmap; m = mmap.mmap(-1, 2**36, mmap.MAP_PRIVATE, 0); x = b'x' * {50 * MB}; {forks}"
    result = await (await either(limits={"memory_mb": 100})).shell(python(code))
    assert result.text == "Exit code 0.\nNo output."


@pytest.mark.parametrize(
    "command",
    [
        python(f"f = os.memfd_create('m'); [os.write(f, bytes({MB})) for _ in range(150)]; time.sleep(600)"),
        f"unshare -rm sh -c 'mount -t tmpfs none /tmp && {writing('/tmp/a', 150)}; {FOREVER}'",
    ],
    ids=["memfd", "tmpfs"],
)
async def test_files_in_memory_count_as_memory(new_agent, command):
    assert "memory limit" in (await (await new_agent(limits={"memory_mb": 100})).shell(command)).text


async def test_a_job_counts_after_its_generation_and_outlives_a_greedy_command(new_agent, jobs):
    await new_agent(limits={"memory_mb": 200})
    key = await jobs.start(f"{holding(130)} & {GATE}")
    await jobs.printed(key, "held")
    agent = await new_agent(limits={"memory_mb": 200})
    slowly = python(f"x = [(b'x' * {5 * MB}, time.sleep(0.03)) for _ in range(20)]; time.sleep(600)")
    assert "memory limit of 200 MB" in (await agent.shell(slowly)).text
    await agent.output("touch go")
    end = await jobs.end(key)
    assert (end.exit_code, end.notices) == (0, [])


async def test_another_agents_memory_does_not_count(new_agent, jobs):
    await new_agent(limits={"memory_mb": 100})
    await jobs.printed(await jobs.start(holding(70)), "held")
    reviewer = await new_agent(agent="reviewer", limits={"memory_mb": 100})
    assert await reviewer.output(holding(70, "time.sleep(0.3)")) == "held"


async def test_a_command_that_starts_too_many_processes_is_ended_with_them(either):
    result = await (await either(limits={"processes": 30})).shell(many_sleeps(sleeper := Sleeper()))
    assert result.is_error and "limit of 30 processes" in result.text
    assert sleeper.living() == []


async def test_a_job_is_told_which_limit_ended_it(new_agent, jobs):
    await new_agent(limits={"processes": 30})
    [notice] = (await jobs.end(await jobs.start(many_sleeps()))).notices
    assert "limit of 30 processes" in notice


@pytest.mark.parametrize("session", ["", "setsid -w"])
@pytest.mark.parametrize(
    ("command", "named"),
    [
        (holding(200), "memory limit"),
        (f"bash -c '{many_sleeps()}'", "limit of 30 processes"),
        (python(f"[open(str(n), 'wb').write(bytes({MB})) for n in range(40)]; time.sleep(600)"), "disk limit"),
    ],
    ids=["memory", "processes", "disk"],
)
async def test_a_coding_agent_outlives_its_greedy_command(new_agent, session, command, named):
    agent = await new_agent(limits={"memory_mb": 100, "processes": 30, "disk_mb": 20})
    process = await run_as_server(agent, f"{session} {command} >/dev/null; echo after; read line; echo $line")
    try:
        assert await process.stdout.readline() == b"after\n"
        process.stdin.write(b"alive\n")
        assert await process.stdout.readline() == b"alive\n"
    finally:
        await process.end()
    assert named in process.notices[0] and not process.was_ended_by_a_limit


async def test_a_coding_agent_that_is_greedy_itself_is_ended(new_agent):
    process = await run_as_server(await new_agent(limits={"memory_mb": 100}), f"exec {holding(200)}")
    await process.wait()
    await process.end()
    assert process.was_ended_by_a_limit and "memory limit" in process.notices[-1]


@pytest.mark.parametrize("path", ["big", "~/big", "/tmp/big", "/var/tmp/big", "/dev/shm/big"])
async def test_one_write_past_the_disk_limit_fails_and_is_told_why(new_agent, path):
    result = await (await new_agent(limits={"disk_mb": 20})).shell(f"{writing(path, 60)} && echo kept")
    assert result.is_error and "disk limit" in result.text and "stdout" not in result.text


@pytest.mark.parametrize(
    "command",
    [
        f"for i in 1 2 3 4; do {writing('$i', 15)}; done",
        "for i in 1 2 3 4 5 6; do fallocate -l 15M $i; done",
        "seq 12000 | xargs touch",
        f"for i in 3 4 5; do eval exec $i\\>$i; rm $i; {writing('/dev/fd/$i', 15)}; done",
    ],
    ids=["several files", "fallocate", "empty files", "deleted files"],
)
async def test_every_way_of_taking_disk_space_counts(new_agent, command):
    result = await (await new_agent(limits={"disk_mb": 20})).shell(f"{command}; {FOREVER}")
    assert "disk limit of 20 MB (`limits.disk_mb`), so this program was ended" in result.text


async def test_an_agent_over_its_disk_limit_can_only_delete_even_after_a_restart(server, tmp_path):
    require_sandbox()
    async with seating(server, tmp_path / "data") as new_agent:
        agent = await new_agent(limits={"disk_mb": 20})
        assert "disk limit" in (await agent.shell(f"for i in 1 2 3 4; do {writing('$i', 15)}; done; {FOREVER}")).text
    async with seating(server, tmp_path / "data") as new_agent:
        agent = await new_agent(limits={"disk_mb": 20})
        assert (await agent.shell("sleep 0.2; echo note > note")).text == "Exit code 0.\nNo output."
        assert "disk limit" in (await agent.shell(writing("more", 5))).text
        assert (await agent.shell("rm *")).text == "Exit code 0.\nNo output."
        assert (await agent.shell(writing("more", 5))).text == "Exit code 0.\nNo output."


async def test_files_that_others_made_do_not_count_and_nor_do_rewritten_ones(either):
    await (await either(agent="reviewer")).output(f"{writing('theirs', 60)}; sleep 0.05")
    agent = await either(limits={"disk_mb": 20})
    for _ in range(5):
        assert (await agent.shell(f"rm -f mine; {writing('mine', 12)}")).text == "Exit code 0.\nNo output."


async def test_a_job_that_wrote_earlier_outlives_the_command_that_passes_the_disk_limit(new_agent, jobs):
    agent = await new_agent(limits={"disk_mb": 30})
    key = await jobs.start(f"{writing('first', 25)}; sleep 0.2; echo wrote; exec {FOREVER}")
    await jobs.printed(key, "wrote")
    assert "disk limit" in (await agent.shell(f"{writing('second', 15)}; {FOREVER}")).text
    assert jobs.ends(key) == []


async def test_the_file_tools_count_towards_the_disk_limit(new_agent):
    agent = await new_agent(limits={"disk_mb": 1})
    tools = files.Files(agent.resources.workspace, "/workspace", agent.resources.sandbox.account)
    tools.write(files.WriteArguments(path="a", content="x" * 600_000))
    with pytest.raises(files.ToolFailed, match="disk limit of 1 MB"):
        tools.write(files.WriteArguments(path="b", content="x" * 600_000))
    tools.write(files.WriteArguments(path="a", content=""))
    assert "600,000" in tools.write(files.WriteArguments(path="b", content="x" * 600_000))


async def test_on_a_nearly_full_disk_writers_are_ended_and_rm_still_runs(agent, monkeypatch):
    def short_of_inodes(path):
        return replace(machine.disk_space(path), total_inodes=10**6, free_inodes=1)

    for module in (watchdog, files):
        monkeypatch.setattr(module, "disk_space", short_of_inodes)
    assert "nearly full, so this program was ended" in (await agent.shell(f"{writing('a', 100)}; {FOREVER}")).text
    assert "nearly full" in (await agent.call("write_file", path="b", content="text")).text
    assert (await agent.shell("rm a")).text == "Exit code 0.\nNo output."


async def test_a_command_runs_even_if_no_temporary_folder_can_be_made(agent, monkeypatch):
    monkeypatch.setattr(temporary_files.scratch, "ROOT", "host-id/not-a-folder")
    (agent.resources.data / "host-id").touch()
    assert await agent.output("[ -w /tmp ] || echo ran") == "ran"


async def test_temporary_files_are_on_disk_and_go_with_their_command(agent):
    root = agent.resources.data / scratch.ROOT
    make = "mkdir -p /tmp/locked/in; chmod 0 /tmp/locked; touch /tmp/a /var/tmp/a /dev/shm/a"
    call = asyncio.create_task(agent.output(f"{make}; {GATE}"))
    await until(lambda: len(list(root.glob("*/*/a"))) == 3)
    (agent.resources.workspace / "go").touch()
    await call
    assert list(root.iterdir()) == []


async def test_no_tmpfs_can_be_written(agent):
    listing = "for place in $(findmnt -rn -t tmpfs -o target); do [ -d $place -a -w $place ] && echo $place; done"
    writable = set((await agent.output(f"{listing}; echo end > /dev/stdout")).split())
    # These are on the data folder's file system, which may itself be a tmpfs.
    assert writable - {"/workspace", "/home/agent", "/tmp", "/var/tmp", "/dev/shm"} == {"end"}


async def test_programs_yield_the_processor_and_are_killed_first(either):
    nice, oom_score = (await (await either()).output("nice; cat /proc/self/oom_score_adj")).split()
    assert (int(nice), oom_score) == (min(os.nice(0) + 10, 19), "1000")


@pytest.mark.skipif(not Path("/proc/self/autogroup").exists(), reason="this kernel has no autogroups")
async def test_a_new_session_yields_the_processor_too_and_the_hosts_is_left_alone(agent):
    own = Path("/proc/self/autogroup")
    before = own.read_text()  # noqa: ASYNC240
    wait = "until grep -q 'nice 10' /proc/self/autogroup; do sleep 0.02; done; echo low"
    assert await agent.output(f'{wait}; setsid -w sh -c "{wait}"') == "low\nlow"
    assert own.read_text() == before  # noqa: ASYNC240


async def test_the_watchdog_runs_only_while_a_program_does(agent):
    sandbox = agent.resources.sandbox
    assert not sandbox.limiter.watchdog.is_running
    process = await sandbox.spawn(Launch(["cat"], sandbox.data / "home"))
    assert sandbox.limiter.watchdog.is_running
    process.stdin.close()
    await until(lambda: not sandbox.limiter.watchdog.is_running)
    await process.end()


async def test_a_command_far_from_the_limit_causes_no_walk_through_the_workspace(agent, monkeypatch):
    walks = []
    monkeypatch.setattr(disk_use, "changed_bytes", lambda *_: walks.append(1) or 0)
    await agent.output(f"{writing('a', 5)}; sleep 0.1")
    assert walks == []


async def test_a_deleted_agents_disk_account_goes_with_it(agent, server):
    await agent.output("true")
    record = agent.resources.data / "runners/dev/coder" / disk_use.FILE
    assert record.exists()
    await server.retire(agent.generation)
    assert await server.peer.call(FORGET_AGENT, ForgetAgent(agent="coder")) == turns.Empty()
    assert not record.exists()


def test_a_walk_counts_a_file_once_and_follows_no_link(tmp_path):
    (tmp_path / "in").mkdir()
    for path in (tmp_path / "in/a", tmp_path / "outside"):
        path.write_bytes(os.urandom(MB))
    (tmp_path / "in/b").hardlink_to(tmp_path / "in/a")
    (tmp_path / "in/up").symlink_to(tmp_path)
    assert MB <= disk_use.changed_bytes([tmp_path / "in"], disk_use.ALWAYS) < 2 * MB
    assert disk_use.changed_bytes([tmp_path / "in"], [(0, 1)]) == 0
