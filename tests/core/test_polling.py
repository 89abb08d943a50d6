import pytest

from orchestra.core.projects.polling import Outcome, Pace

NOW = 1_000_000.0


def wait_s(pace, *, quiet_s=0, hinted_at=0):
    """Returns the whole seconds from a poll until the next is due."""
    times = {"active_at": pace.polled_at - quiet_s, "hinted_at": hinted_at}
    return next(wait for wait in range(10_000) if pace.is_due(pace.polled_at + wait, **times))


@pytest.mark.parametrize(("quiet_s", "expected"), [(0, 20), (1900, 100), (30 * 86_400, 300)])
def test_a_quiet_pull_request_is_polled_less_often(quiet_s, expected):
    assert wait_s(Pace().after(NOW, Outcome()), quiet_s=quiet_s) == expected


def test_a_new_watch_and_a_clock_that_jumped_back_are_due():
    assert Pace().is_due(NOW, active_at=0, hinted_at=0)
    assert Pace(polled_at=NOW).is_due(NOW - 3600, active_at=0, hinted_at=0)


def test_a_hint_counts_only_if_it_came_after_the_poll_began():
    pace = Pace(polled_at=NOW)
    assert [wait_s(pace, hinted_at=NOW + offset) for offset in (-1, 2, 9999)] == [20, 2, 20]


def test_what_is_unfinished_does_not_wait_for_a_slow_poll():
    assert wait_s(Pace().after(NOW, Outcome(is_unfinished=True)), quiet_s=86_400) == 20


def test_a_failing_forge_is_left_alone_for_longer_whatever_is_hinted():
    pace, waits = Pace(), []
    for _ in range(8):
        pace = pace.after(NOW, Outcome("It is down.", has_failed=True))
        waits.append(wait_s(pace, hinted_at=NOW + 1))
    assert waits == [20, 40, 80, 160, 320, 640, 900, 900]
    assert pace.after(NOW, Outcome()) == Pace(polled_at=NOW)
