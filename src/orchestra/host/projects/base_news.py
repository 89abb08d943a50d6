"""Finds out before a turn whether a project's base has moved, and words that for the agent."""

import asyncio
import time
from contextlib import suppress

from orchestra.git.errors import GitFailed
from orchestra.host.projects import clone
from orchestra.host.projects.fetch import behind_note, commits_behind
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.records import amending, read_record
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.remotes import ProjectOrder

FRESH_S = 5 * 60.0
# How long a turn waits for its fetch.
WAIT_S = 60.0


class BaseNews:
    """What one agent has yet to hear. It follows the turn's prompt, because a changed preamble costs the cache."""

    def __init__(self, sandbox: Sandbox, places: ChannelPaths, *, works: bool) -> None:
        self._sandbox = sandbox
        self._places = places
        self._works = works
        # By project: the base's tip when the checkout was last compared with it.
        self._compared: dict[str, str] = {}
        self._untold: dict[str, str] = {}

    def take(self) -> str:
        text, self._untold = "\n".join(filter(None, self._untold.values())), {}
        return text and f"[Orchestra] {text}"

    async def look(self, project: ProjectOrder, folder: str) -> None:
        """Fetches if that is due, and compares once for each tip. Old files are better than a failed turn."""
        name, base = project.name, project.remote.base or ""
        async with lock_on(self._places.workspace / name):
            if not await self._fetch_if_due(project):
                self._untold[f"{name}/"] = f"The remote of {name} could not be reached, so {base} may have moved."
            record = read_record(self._places, name)
            if not record or self._compared.get(name) == record.base_tip:
                return
            self._compared[name] = record.base_tip
            with suppress(GitFailed):
                self._untold[name] = await self._compare(project, folder, record.base_tip)

    async def _fetch_if_due(self, project: ProjectOrder) -> bool:
        """Returns False if a fetch has failed."""
        if not (record := read_record(self._places, project.name)) or time.time() - record.fetched_at <= FRESH_S:
            return True
        with amending(self._places, project.name) as record:
            record.fetched_at = time.time()
        with suppress(GitFailed, TimeoutError):
            async with asyncio.timeout(WAIT_S):
                await clone.refresh(self._sandbox, self._places, project)
            return True
        return False

    async def _compare(self, project: ProjectOrder, folder: str, tip: str) -> str:
        base = project.remote.base or ""
        if not (behind := await commits_behind(self._sandbox, self._places, folder, tip)):
            return ""
        if self._works:
            return f"{behind_note(folder, base, behind)} Call project_fetch, and merge it if your task needs that."
        # An agent without a shell cannot merge.
        if await clone.catch_up(self._sandbox, self._places, project.name, tip):
            return (
                f"{base} has moved by {behind:,} commit{'s' * (behind != 1)}, which {folder}/ now holds. Read afresh."
            )
        return f"{behind_note(folder, base, behind)} project_diff with head=origin/{base} and base=HEAD shows them."
