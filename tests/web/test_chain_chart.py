from datetime import UTC, datetime, timedelta

import pytest

from orchestra.web.review.chain_chart import Axis


def at(seconds):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def test_time_runs_evenly_through_short_pauses():
    axis = Axis(at(0), at(40), [(at(0), at(10)), (at(5), at(8)), (at(20), at(40))])
    assert (axis.folds, [time for _, time in axis.ticks]) == ([], [0, 10, 20, 30, 40])
    assert axis.x(at(20)) == 50


def test_a_night_spent_held_leaves_the_work_most_of_the_room():
    axis = Axis(at(0), at(36_020), [(at(0), at(10)), (at(36_010), at(36_020))])
    [(_, width, seconds)] = axis.folds
    assert (seconds, width < 12) == (36_000, True)
    assert axis.x(at(10)) - axis.x(at(0)) == pytest.approx(axis.x(at(36_020)) - axis.x(at(36_010)), abs=0.02)


@pytest.mark.parametrize("busy", [[], [(at(0), at(0))], [(at(5), at(-5))]])
@pytest.mark.parametrize("end", [-5, 0, 9])
def test_no_time_at_all_or_a_clock_that_went_back_stays_on_the_chart(busy, end):
    axis = Axis(at(0), at(end), busy)
    assert all(0 < x < 100 for x in (axis.x(at(-9)), axis.x(at(99)), *(x for x, _ in axis.ticks)))
