import pytest

from orchestra.core.resource_blame import (
    MOST_SPANS,
    DiskActivity,
    DiskWrites,
    Suspect,
    culprit,
    disk_claims,
    disk_culprit,
    greedy_processes,
    with_span,
)
from orchestra.core.resource_limits import GB, MB, DiskSpace, Limits, Machine, default_limits, file_ceiling


@pytest.mark.parametrize(
    ("machine", "limits"),
    [
        (Machine(2 * GB, 1, 32768, 20 * GB), Limits(1536, 1280, 10240)),
        (Machine(24 * GB, 2, 32768, 256 * GB), Limits(12288, 1536, 65536)),
        (Machine(256 * GB, 64, 8192, 60 * GB), Limits(131072, 4096, 20480)),
    ],
)
def test_defaults_follow_the_machines_size(machine, limits):
    assert default_limits(machine) == limits


def test_a_disk_is_low_when_its_bytes_or_its_inodes_run_short():
    assert not DiskSpace(100 * GB, 3 * GB, 0, 0).is_low
    assert DiskSpace(100 * GB, GB, 0, 0).is_low
    assert DiskSpace(100 * GB, 50 * GB, 1_000_000, 10_000).is_low


def test_new_inodes_count_as_lost_space_and_freed_space_does_not():
    assert DiskSpace(GB, 20 * MB, 100, 40).lost_since(DiskSpace(GB, 10 * MB, 100, 50)) == 10 * 4096


def test_no_file_may_outgrow_the_limit_or_take_the_whole_reserve():
    limits = Limits(1000, 100, 8192)
    assert file_ceiling(limits, DiskSpace(100 * GB, 50 * GB, 0, 0), is_over=False) == 10 * GB
    assert file_ceiling(limits, DiskSpace(100 * GB, 5 * GB, 0, 0), is_over=False) == 4 * GB
    assert file_ceiling(limits, DiskSpace(100 * GB, 50 * GB, 0, 0), is_over=True) == MB


def test_the_program_that_grew_is_blamed_before_a_larger_one():
    assert culprit({"job": 150, "command": 60}, {"job": 149, "command": 30}, 200) == "command"


def test_a_small_program_is_not_blamed_for_tipping_the_sum_over():
    assert culprit({"job": 198, "ls": 4}, {"job": 198}, 200) == "job"


@pytest.mark.parametrize(
    ("others", "pids"),
    [
        pytest.param([(4, 3, 4, 1), (5, 4, 4, 20), (6, 1, 4, 20)], [4, 5, 6], id="a command in its own session"),
        pytest.param([(4, 3, 1, 1), (5, 4, 1, 90)], [5], id="one child"),
        pytest.param([(4, 3, 1, 1), *((pid, 4, 1, 20) for pid in (5, 6, 7))], [4, 5, 6, 7], id="a loop"),
        pytest.param([(4, 1, 1, 30), (5, 1, 1, 30)], [4, 5], id="orphans"),
    ],
)
def test_a_coding_agent_loses_only_its_greedy_command(others, pids):
    adapter_and_agent = [(2, 1, 1, 5), (3, 2, 1, 10)]
    assert greedy_processes([Suspect(*each) for each in adapter_and_agent + others], main=2) == pids


def test_a_program_that_is_greedy_itself_is_named():
    assert greedy_processes([Suspect(2, 1, 1, 90), Suspect(3, 2, 3, 5)], main=2)[0] == 2


def test_lost_space_goes_to_the_writer_else_to_what_ended_else_to_what_ran():
    idle, busy, ended = (DiskActivity(0, 100, *how) for how in ((False, False), (True, False), (True, True)))
    assert disk_claims([busy, ended, DiskActivity(90, 100, True, False)]) == [0, 0, 100]
    assert disk_claims([idle, busy, ended]) == [0, 0, 100]
    assert disk_claims([idle, busy]) == [0, 100]


def test_the_latest_real_writer_is_blamed_for_the_disk():
    writes = {"job": DiskWrites(1, 900, 900), "command": DiskWrites(2, 300, 300), "log": DiskWrites(3, 1, 5)}
    assert disk_culprit(writes, 200) == "command"
    assert disk_culprit({"log": writes["log"]}, 200) is None


def test_periods_merge_where_they_overlap_and_stay_few():
    assert with_span([(1, 2), (5, 6)], (2, 3)) == [(1, 3), (5, 6)]
    spans = [(10.0 * number, 10.0 * number + 1) for number in range(MOST_SPANS)]
    assert with_span(spans, (2, 3)) == [(0, 3), *spans[1:]]
