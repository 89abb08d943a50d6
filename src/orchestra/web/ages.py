"""Says how long ago something happened."""

from collections.abc import Callable
from datetime import datetime

_UNITS = ((24 * 3600, "d"), (3600, "h"), (60, "min"))


def age_at(now: datetime) -> Callable[[datetime], str]:
    def age(then: datetime) -> str:
        seconds = int((now - then).total_seconds())
        return next((f"{seconds // size} {unit} ago" for size, unit in _UNITS if seconds >= size), "just now")

    return age
