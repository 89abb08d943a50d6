"""Puts each program that a host starts under the limits of its agent."""

import asyncio
import itertools
import logging
import signal
import threading
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from orchestra.core.resource_limits import file_ceiling, file_ceiling_notice, limit_notice
from orchestra.host import data_folder
from orchestra.host.limits import process_settings
from orchestra.host.limits.account import Account
from orchestra.host.limits.cgroups import Cgroup, program_cgroup
from orchestra.host.limits.delegation import NoCgroup, prepare_delegated
from orchestra.host.limits.disk_use import DiskUse
from orchestra.host.limits.enforcement import possible_enforcement
from orchestra.host.limits.machine import disk_space
from orchestra.host.limits.members import SANDBOX_INIT, SANDBOX_MAIN, bare_members, sandbox_members
from orchestra.host.limits.watchdog import Watchdog
from orchestra.host.limits.watched_program import WatchedProgram
from orchestra.host.sandbox.process import Process
from orchestra.protocol.resource_limits import ResourceLimits

log = logging.getLogger(__name__)


class Limiter:
    """The accounts, the cgroups and the watchdog of one host. Whoever creates one must call `aclose`."""

    def __init__(self, data: Path) -> None:
        """Sets up the host's cgroups if it may have any, and records what is in force."""
        orchestra_pid = data_folder.topmost_pid(data)
        enforcement = possible_enforcement(data, orchestra_pid)
        self._cgroup: Cgroup | None = None
        if enforcement.cgroup:
            try:
                self._cgroup = prepare_delegated(enforcement.cgroup, orchestra_pid, data)
            except NoCgroup as reason:
                log.warning("Only the watchdog limits agents' programs, because %s.", reason)
                enforcement.cgroup, enforcement.why_no_cgroup = None, str(reason)
        enforcement.record(data)
        self.watchdog = Watchdog(data)
        self._data = data
        self._defaults = enforcement.defaults
        self._numbers = itertools.count(1)
        self._arranging_cgroups = threading.Lock()
        # An account lasts for as long as a generation or a program refers to it.
        self._accounts: WeakValueDictionary[str, Account] = WeakValueDictionary()
        self.host_account = Account("host", self._defaults, data, None)

    def account(self, channel: str, agent: str, settings: ResourceLimits) -> Account:
        """Returns an agent's account in a channel. These settings then also apply to its earlier generations' jobs."""
        name, limits = f"{channel}@{agent}", replace(self._defaults, **settings.model_dump(exclude_none=True))
        if (account := self._accounts.get(name)) is None:
            account = self._accounts[name] = Account(name, limits, self._data, DiskUse(self._data, channel, agent))
        account.limits = limits
        return account

    async def admit(
        self, account: Account, process: Process, temporary: Path | None, *, outlives_children: bool
    ) -> None:
        """Applies the limits to a program that has not begun to run, and watches it until its `end`."""
        space = disk_space(self._data)
        # A program that runs commands of its own would keep a low ceiling long after the files were deleted.
        ceiling = file_ceiling(account.limits, space, is_over=account.is_over_disk and not outlives_children)
        cgroup = await asyncio.to_thread(self._apply, account, process, ceiling)
        init = process.sandbox_init
        program = WatchedProgram(
            process=process,
            list_members=partial(sandbox_members, init)
            if init
            else lambda: bare_members(process.members(), process.pid),
            main=SANDBOX_MAIN if init else process.pid,
            init=SANDBOX_INIT if init else None,
            outlives_children=outlives_children,
            temporary=temporary,
            cgroup=cgroup,
            file_ceiling=ceiling,
            space=space,
            checked_at=time.time(),
        )
        account.programs.append(program)
        self.watchdog.watch(program, account)
        process.after_end.push_async_callback(self._release, account, program)

    async def aclose(self) -> None:
        await self.watchdog.aclose()
        if self._cgroup:
            await asyncio.to_thread(self._cgroup.remove)

    def _apply(self, account: Account, process: Process, file_bytes: int) -> Cgroup | None:
        first = process.sandbox_init.pid if process.sandbox_init else process.pid
        process_settings.lower_priority(first)
        process_settings.limit_file_size(first, file_bytes)
        if self._cgroup:
            try:
                with self._arranging_cgroups:
                    agent = Cgroup(self._cgroup.path / account.name)
                    cgroup = program_cgroup(agent, str(next(self._numbers)), account.limits)
                cgroup.admit(first)
            except OSError as error:
                log.warning("A program of %s has no cgroup: %s.", account.name, error.strerror)
            else:
                return cgroup
        if process.sandbox_init:
            process_settings.limit_processes(first, account.limits.process_ceiling)
        return None

    async def _release(self, account: Account, program: WatchedProgram) -> None:
        """Tells the agent of a limit that a dead program met between two checks, and removes its cgroup."""
        try:
            await self.watchdog.release(program)
            await account.enforce_disk()
            if program.cgroup and program.cgroup.refused_forks():
                program.tell(limit_notice("processes", account.limits, None))
            if program.process.returncode == 128 + signal.SIGXFSZ:
                program.tell(file_ceiling_notice(program.file_ceiling))
        finally:
            account.programs.remove(program)
            await asyncio.to_thread(self._put_away, account, program.cgroup)

    def _put_away(self, account: Account, cgroup: Cgroup | None) -> None:
        if account.disk:
            account.disk.save()
        if cgroup:
            cgroup.remove()
            # The kernel refuses this while the agent has another program.
            with self._arranging_cgroups, suppress(OSError):
                cgroup.path.parent.rmdir()
