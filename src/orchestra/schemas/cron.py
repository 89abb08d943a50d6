"""Validates cron expressions and time zones, describes schedules in words, and computes their next runs."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from orchestra.core.names import did_you_mean

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_HOW = "write minute, hour, day of month, month and day of week, such as '0 9 * * mon-fri'"
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


def check_cron(typed: str) -> str:
    cron = re.sub(r" ?, ?", ",", " ".join(typed.lower().replace("–", "-").split()))
    cron = _NICKNAMES.get(cron, cron)
    if (fields := len(cron.split())) != 5:
        raise ValueError(f"needs five fields, not {fields}: {_HOW}")
    # Sunday is both 0 and 7, and a range has to go up.
    cron = re.sub(r"(?<!sun)-sun\b", "-7", cron)
    try:
        next(CronSim(cron, _ANY_TIME))
    except CronSimError as error:
        raise ValueError(f"has a {str(error).lower()}: {_HOW}") from None
    except StopIteration:
        raise ValueError("names a day that never comes") from None
    return cron


def check_time_zone(typed: str) -> str:
    name = "_".join(typed.lower().split())
    if name not in (zones := time_zones()):
        cities = [zone for known, zone in zones.items() if known.endswith(f"/{name}")]
        hint = f" (did you mean {cities[0]!r}?)" if cities else did_you_mean(typed, zones.values())
        raise ValueError(f"{typed[:60]!r} is not a time zone such as Europe/Berlin or UTC{hint}")
    return zones[name]


@cache
def time_zones() -> dict[str, str]:
    """Maps lower-case time zone names to their proper names, without the two that depend on the server's machine."""
    return {zone.lower(): zone for zone in sorted(available_timezones() - {"localtime", "Factory"})}


@lru_cache(4096)
def describe_cron(cron: str) -> str:
    return CronSim(cron, _ANY_TIME).explain()


def runs_after(cron: str, time_zone: str, after: datetime) -> Iterator[datetime]:
    """Yields the times, in UTC, at which a cron expression fires after `after`.

    A time that daylight saving skips fires when the clocks jump, and one that it repeats fires once.
    """
    for local in CronSim(cron, after.astimezone(ZoneInfo(time_zone))):
        # Asked during the second pass of a repeated hour, cronsim answers with a time in the first.
        if (run := local.astimezone(UTC)) > after:
            yield (after := run)
