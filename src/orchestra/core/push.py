"""Limits and retry timing for push notifications."""

# A push waits this long, so that nobody's phone is notified of what they read or decide at once in an open page.
GRACE_S = 3
LIFE_S = 24 * 3600
TEXT_CHARS = 200
SUBSCRIPTIONS = 20
ENDPOINT_CHARS = 2_000

_FIRST_WAIT_S = 5
_LONGEST_WAIT_S = 30 * 60


def wait_after(failures: int, asked_s: float) -> float:
    """Returns the seconds until the next attempt, which double with each failure and are at least `asked_s`."""
    return min(LIFE_S, max(asked_s, min(_LONGEST_WAIT_S, _FIRST_WAIT_S << (failures - 1))))
