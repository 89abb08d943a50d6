"""When a push is sent, and how long it is tried."""

# What someone reads or decides at once, in an open page, need not ring their phone.
GRACE_S = 3
LIFE_S = 24 * 3600
TEXT_CHARS = 200
SUBSCRIPTIONS = 20
ENDPOINT_CHARS = 2_000

_FIRST_WAIT_S = 5
_LONGEST_WAIT_S = 30 * 60


def wait_after(failures: int, asked_s: float) -> float:
    """Doubles with each failure, and is never shorter than the push service asked for."""
    return min(LIFE_S, max(asked_s, min(_LONGEST_WAIT_S, _FIRST_WAIT_S << (failures - 1))))
