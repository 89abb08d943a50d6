"""Rules for passwords: which are accepted, and how often one may be guessed."""

import unicodedata
from collections import OrderedDict
from typing import TypeVar

from orchestra.core.errors import Invalid

SHORTEST = 8
LONGEST = 1000

WINDOW_S = 10 * 60
PER_HANDLE = 10
PER_ADDRESS = 50
# More handles than can be tried in one window, at one hash a time. So a flood cannot push out a count that matters.
REMEMBERED = 20_000

K = TypeVar("K")
V = TypeVar("V")


def check_password(password: str) -> None:
    if len(password) < SHORTEST:
        raise Invalid(f"a password needs at least {SHORTEST} characters")
    if len(password) > LONGEST:
        raise Invalid(f"a password holds at most {LONGEST:,} characters")


def normalize_password(password: str) -> str:
    """Normalises a password to NFC, because keyboards differ in whether an accented letter is one code point or two."""
    return unicodedata.normalize("NFC", password)


class Throttle:
    """Limits sign-in attempts per handle and per client address."""

    def __init__(self) -> None:
        self._handles, self._addresses = _Tries(PER_HANDLE), _Tries(PER_ADDRESS)
        self._familiar: OrderedDict[tuple[str, str], None] = OrderedDict()

    def admit(self, handle: str, address: str, now: float) -> float:
        """Counts a try and returns 0, or refuses it and returns the seconds until one is allowed."""
        wait = self._handles.wait(handle, now)
        if (handle, address) not in self._familiar:
            wait = max(wait, self._addresses.wait(address, now))
        if not wait:
            self.count(handle, address, now)
        return wait

    def count(self, handle: str, address: str, tried_at: float) -> None:
        """Records a sign-in attempt, which may be one that another node admitted."""
        self._handles.count(handle, tried_at)
        self._addresses.count(address, tried_at)

    def forgive(self, handle: str, address: str, tried_at: float) -> None:
        """Clears a handle's attempts once its owner has proved who they are.

        From then on, the limit per address does not apply to this handle at this address.
        """
        self._handles.clear(handle)
        self._addresses.take_back(address, tried_at)
        _remember(self._familiar, (handle, address), None)


class _Tries:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._times: OrderedDict[str, list[float]] = OrderedDict()

    def wait(self, key: str, now: float) -> float:
        times = self._times.get(key, [])
        left = times[0] + WINDOW_S - now if len(times) == self._limit else 0
        # Tries from far in the future were counted by a clock that was wrong.
        return left if 0 < left <= 2 * WINDOW_S else 0

    def count(self, key: str, now: float) -> None:
        _remember(self._times, key, [*self._times.get(key, []), now][-self._limit :])

    def take_back(self, key: str, time: float) -> None:
        if time in self._times.get(key, []):
            self._times[key].remove(time)

    def clear(self, key: str) -> None:
        self._times.pop(key, None)


def _remember(table: OrderedDict[K, V], key: K, value: V) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > REMEMBERED:
        table.popitem(last=False)
