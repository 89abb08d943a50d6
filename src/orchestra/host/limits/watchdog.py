"""Checks all running programs at intervals, for as long as there are any."""

import asyncio
import logging
import time
from pathlib import Path

from orchestra.core.resource_blame import DiskActivity, disk_claims
from orchestra.host.concurrency import cancel_and_wait, move_on_after, to_the_end
from orchestra.host.limits.account import Account
from orchestra.host.limits.machine import disk_space
from orchestra.host.limits.watched_program import WatchedProgram

log = logging.getLogger(__name__)

# The pause between checks starts short, because most commands are. It grows to BUSY_S, or IDLE_S if nothing works.
FIRST_S = 0.01
BUSY_S = 0.1
IDLE_S = 0.5
GROWTH = 1.1
# A pause is at least this many times as long as the check before it, up to IDLE_S. It is less while a program is new.
REST = 10
EARLY_REST = 1


class Watchdog:
    """Samples every program and has its account enforce the limits. Whoever creates one must call `aclose`."""

    def __init__(self, data: Path) -> None:
        self._data = data
        self._watched: dict[WatchedProgram, Account] = {}
        self._checking = asyncio.Lock()
        self._has_new = asyncio.Event()
        self._loop: asyncio.Task[None] | None = None
        # A walk through an agent's folders can take seconds, and the other checks must go on meanwhile.
        self._walks: dict[Account, asyncio.Task[None]] = {}

    @property
    def is_running(self) -> bool:
        return self._loop is not None and not self._loop.done()

    def watch(self, program: WatchedProgram, account: Account) -> None:
        self._watched[program] = account
        self._has_new.set()
        if not self.is_running:
            self._loop = asyncio.create_task(self._keep_checking())

    async def release(self, program: WatchedProgram) -> None:
        """Accounts for what a dead program did since the last check, and stops watching it."""
        try:
            await self._check(only_if=program)
        finally:
            self._watched.pop(program, None)

    async def aclose(self) -> None:
        await cancel_and_wait(*filter(None, [self._loop]), *self._walks.values())

    async def _keep_checking(self) -> None:
        pause, rest = FIRST_S, 0.0
        while self._watched:
            if not self._has_new.is_set():
                async with move_on_after(max(pause - rest, 0)):
                    await self._has_new.wait()
            if self._has_new.is_set():
                self._has_new.clear()
                pause = FIRST_S
                await asyncio.sleep(FIRST_S)
            began = time.monotonic()
            try:
                has_run = await self._check()
            except Exception:
                log.exception("Could not check what agents' programs use.")
                has_run = False
            pause = min(pause * GROWTH, BUSY_S) if has_run else min(pause * 2, IDLE_S)
            rest = min((time.monotonic() - began) * (EARLY_REST if pause < BUSY_S else REST), IDLE_S)
            await asyncio.sleep(rest)

    async def _check(self, only_if: WatchedProgram | None = None) -> bool:
        """Samples every program, and enforces the limits. Returns True if any program has done some work."""
        async with self._checking:
            if not self._watched or (only_if and only_if not in self._watched):
                return False
            watched, began = dict(self._watched), time.time()
            activities = await to_the_end(asyncio.to_thread(self._sample, list(watched)))
            for (program, account), activity, claim in zip(
                watched.items(), activities, disk_claims(activities), strict=True
            ):
                if account.disk and activity.has_run:
                    account.disk.add(claim, program.checked_at)
                program.checked_at = began
                program.writes = program.writes.plus(claim, began)
                on_reserve = program.claim_on_reserve + min(claim, activity.lost)
                program.claim_on_reserve = on_reserve if program.space.is_low else 0
                if program.is_dead:
                    self._watched.pop(program, None)
            for account in set(watched.values()):
                await account.enforce()
                if account.is_walk_due and account not in self._walks:
                    self._walks[account] = asyncio.create_task(self._walk(account))
            return any(activity.has_run for activity in activities)

    def _sample(self, programs: list[WatchedProgram]) -> list[DiskActivity]:
        space = disk_space(self._data)
        return [program.sample(space) for program in programs]

    async def _walk(self, account: Account) -> None:
        try:
            await account.enforce_disk()
        except Exception:
            log.exception("Could not measure the files of %s.", account.name)
        finally:
            del self._walks[account]
