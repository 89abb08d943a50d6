"""Hashes and checks passwords, off the event loop and no faster than the throttle allows."""

import asyncio
import math
import time
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerifyMismatchError

from orchestra.core.errors import Throttled, Unavailable
from orchestra.core.people.passwords import Throttle, check_password, normalize_password
from orchestra.orchestrator.cluster.node import Node

_MOST_WAITING = 32
_TRIED, _FORGIVEN = "password.tried", "password.forgiven"
_HASHER = PasswordHasher()


class TooManyTries(Throttled):
    def __init__(self, wait_s: float) -> None:
        self.retry_after = math.ceil(wait_s)
        minutes = math.ceil(wait_s / 60)
        super().__init__(f"too many wrong passwords; try again in {minutes} minute{'' if minutes == 1 else 's'}")


class Passwords:
    """Hashes and verifies passwords. Nodes share their sign-in attempts, so more nodes allow no more guesses."""

    def __init__(self, node: Node | None = None) -> None:
        # A hash takes 64 MiB while it runs, so they run one at a time.
        self._thread = ThreadPoolExecutor(1, "passwords")
        self._places = asyncio.Semaphore(_MOST_WAITING)
        self._throttle = Throttle()
        self._node = node or Node()
        self._node.on(_TRIED, lambda _, told: self._throttle.count(*told))
        self._node.on(_FORGIVEN, lambda _, told: self._throttle.forgive(*told))

    async def hash(self, password: str) -> str:
        check_password(password)
        async with self._place():
            return await asyncio.wrap_future(self._thread.submit(_HASHER.hash, normalize_password(password)))

    async def verify(self, password: str, stored: str | None, *, handle: str, address: str) -> bool:
        async with self._place():
            now = time.time()
            if wait_s := self._throttle.admit(handle, address, now):
                raise TooManyTries(wait_s)
            self._node.tell(_TRIED, [handle, address, now])
            is_right = await asyncio.wrap_future(self._thread.submit(_matches, normalize_password(password), stored))
        if is_right:
            self._forgive(handle, address, now)
        return is_right

    def clear_failed_attempts(self, handle: str, address: str) -> None:
        """Clears a handle's failed attempts after its owner has used a sign-in link.

        Someone who forgot their password has often used up their attempts by the time that they get a link.
        """
        self._forgive(handle, address, time.time())

    def _forgive(self, handle: str, address: str, tried_at: float) -> None:
        self._throttle.forgive(handle, address, tried_at)
        self._node.tell(_FORGIVEN, [handle, address, tried_at])

    def _place(self) -> asyncio.Semaphore:
        if self._places.locked():
            raise Unavailable("too many people are signing in at once; try again in a moment")
        return self._places


def _matches(password: str, stored: str | None) -> bool:
    if stored is None:
        # Takes as long as a real check, so the time does not tell which handles exist.
        _HASHER.hash(password)
        return False
    try:
        return _HASHER.verify(stored, password)
    except VerifyMismatchError:
        return False
