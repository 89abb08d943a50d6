"""The cgroup logic on plain folders, and on real cgroups if the tests run in a delegated one.

For that, run them under `systemd-run --user --scope -p Delegate=yes`.
"""

import os
import subprocess

import pytest

from orchestra.core.resource_limits import MB, Limits
from orchestra.host.limits import delegation
from orchestra.host.limits.cgroups import Cgroup, program_cgroup
from orchestra.host.limits.delegation import NoCgroup, find_delegated, prepare_delegated
from orchestra.host.limits.enforcement import recorded_enforcement
from orchestra.host.limits.machine import measure_machine, own_cgroup

pytestmark = pytest.mark.anyio


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def unit(tmp_path):
    files = {"cgroup.controllers": "cpu memory pids", "cgroup.subtree_control": "", "cgroup.procs": f"{os.getpid()}"}
    return fill(tmp_path / "unit", files)


@pytest.fixture
def delegated(unit, monkeypatch):
    monkeypatch.setattr(delegation, "_is_delegated", lambda folder: folder == unit)
    return unit


@pytest.fixture
def in_a_cgroup(agent):
    if (enforcement := recorded_enforcement(agent.resources.data)).cgroup is None:
        pytest.skip(enforcement.why_no_cgroup)
    return enforcement.cgroup


def test_a_cgroup_that_is_only_writable_is_not_used(unit):
    with pytest.raises(NoCgroup, match="no cgroup is delegated"):
        find_delegated(unit, os.getpid())


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"cgroup.controllers": "pids"}, "lacks the memory controller"),
        ({"cgroup.procs": f"{os.getppid()}"}, "other programs"),
        ({"cgroup.procs": "0"}, "other programs"),
    ],
)
def test_a_cgroup_that_is_unfit_or_shared_is_left_untouched(delegated, files, reason):
    before = contents(fill(delegated, files))
    with pytest.raises(NoCgroup, match=reason):
        find_delegated(delegated, os.getpid())
    assert contents(delegated) == before


def test_the_server_and_its_children_may_share_the_cgroup(delegated):
    with subprocess.Popen(["/bin/cat"], stdin=subprocess.PIPE) as host:
        fill(delegated, {"cgroup.procs": f"{os.getpid()}\n{host.pid}\n"})
        assert find_delegated(delegated, os.getpid()) == delegated


def test_a_restarted_host_finds_the_cgroup_above_its_own(delegated):
    assert find_delegated(fill(delegated / "orchestra", {"cgroup.controllers": ""}), os.getpid()) == delegated


def test_orchestra_moves_itself_down_and_gives_each_agent_ceilings(delegated, tmp_path):
    agents = prepare_delegated(delegated, os.getpid(), tmp_path)
    program_cgroup(Cgroup(agents.path / "dev@coder"), "1", Limits(160, 100, 1))
    assert (delegated / "orchestra/cgroup.procs").read_text() == str(os.getpid())
    assert (delegated / "cgroup.subtree_control").read_text() == "+memory +pids +cpu"
    assert contents(agents.path) == {
        "cgroup.subtree_control": "+memory +pids",
        "cpu.weight": "10",
        "dev@coder/cgroup.subtree_control": "+memory +pids",
        "dev@coder/memory.high": str(170 * MB),
        "dev@coder/memory.max": str(180 * MB),
        "dev@coder/pids.max": "225",
        "dev@coder/1/pids.max": "125",
    }


def test_caches_are_not_counted_as_a_cgroups_memory(tmp_path):
    stat = "anon 100\nactive_file 500\ninactive_file 300\nslab_reclaimable 50\n"
    assert Cgroup(fill(tmp_path, {"memory.current": "1000\n", "memory.stat": stat})).memory_bytes() == 150


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/a/b", {"a/memory.max": f"{64 * MB}", "a/b/memory.max": "max", "a/b/pids.max": "99"}),
        ("4:memory:/a\n3:pids:/\n0::/", {"memory/a/memory.limit_in_bytes": f"{64 * MB}", "pids/pids.max": "99"}),
    ],
)
def test_the_hosts_own_limits_lower_the_machines_size(tmp_path, own, files):
    machine = measure_machine(tmp_path, fill(tmp_path / "proc", {"self/cgroup": own}), fill(tmp_path / "sys", files))
    assert (machine.memory_bytes, machine.tasks) == (64 * MB, 99)


@pytest.mark.thorough
async def test_a_real_program_has_a_cgroup_that_goes_with_it(in_a_cgroup, agent):
    assert own_cgroup() == in_a_cgroup / "orchestra"
    assert (await agent.output("cat /proc/self/cgroup")).endswith("/dev@coder/1")
    assert list(in_a_cgroup.glob("agents-*/dev@coder")) == []


@pytest.mark.thorough
async def test_the_real_kernel_holds_the_limits_without_the_watchdog(in_a_cgroup, new_agent, monkeypatch):
    agent = await new_agent(limits={"processes": 20})
    monkeypatch.setattr(agent.resources.sandbox.limiter.watchdog, "watch", lambda *_: None)
    result = await agent.shell("/bin/sh -c 'for i in $(seq 200); do sleep 600 & done; echo all'")
    assert "limit of 20 processes" in result.text and "stdout" not in result.text
