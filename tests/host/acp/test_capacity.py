import psutil
import pytest

from orchestra.host.limits.machine import usable_memory
from orchestra.host.runners.acp.capacity import Capacity, describe_capacity, detect_capacity

MB = 2**20


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/a/b", {"a/b/memory.max": 300 * MB, "a/memory.max": "max"}),
        ("0::/a/b", {"a/b/memory.max": 400 * MB, "a/memory.high": 300 * MB, "other/memory.max": MB}),
        ("0::/", {"memory.max": 300 * MB}),
        ("5:cpu:/x\n4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": 300 * MB}),
        ("4:memory:/docker/not-mounted", {"memory/memory.limit_in_bytes": 300 * MB}),
    ],
)
def test_the_lowest_limit_of_the_hosts_cgroups_counts(tmp_path, membership, limits):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert usable_memory(tmp_path / "proc", tmp_path / "sys/fs/cgroup") == 300 * MB


def test_without_cgroups_the_machines_memory_counts(tmp_path):
    assert usable_memory(tmp_path, tmp_path) == psutil.virtual_memory().total


def test_the_description_says_where_the_number_comes_from():
    assert describe_capacity(detect_capacity(500)) == "500 at once, as ORCHESTRA_CODING_PLACES says"
    assert describe_capacity(Capacity(3, 2, 4096)).startswith("3 at once, for 4.0 GB of memory.")
