"""Finds out before a turn whether a project's base has moved, and words that for the agent."""

import asyncio
import math
import time
from contextlib import suppress

from orchestra.core.projects.remotes import branch_of
from orchestra.git import transfers
from orchestra.git.errors import GitFailed
from orchestra.host.projects import clone
from orchestra.host.projects.checkout import entered
from orchestra.host.projects.fetch import behind_note, commits_behind, counted
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.records import read_record
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.remotes import ProjectOrder

# How long a turn waits for the remote's branches, and then for its fetch.
LISTING_S = 10.0
FETCH_S = 60.0
# After a failure, an agent's turns do not wait for the remote for this long.
RETRY_S = 60.0


class BaseNews:
    """What one agent has yet to hear. It follows the turn's prompt, because a changed preamble costs the cache."""

    def __init__(self, sandbox: Sandbox, places: ChannelPaths, *, works: bool) -> None:
        self._sandbox = sandbox
        self._places = places
        self._works = works
        # By project: the base's tip when the checkout was last compared with it.
        self._compared: dict[str, str] = {}
        self._untold: dict[str, str] = {}
        self._failed_at: dict[str, float] = {}

    def take(self) -> str:
        text, self._untold = "\n".join(filter(None, self._untold.values())), {}
        return text and f"[Orchestra] {text}"

    async def look(self, project: ProjectOrder, folder: str) -> None:
        """Fetches if the remote has moved, and compares once for each tip. Old files are better than a failed turn."""
        name = project.name
        trouble = f"The remote of {name} could not be reached, so {project.remote.base} may have moved."
        self._untold[f"{name}/"] = "" if await self._fetch_if_moved(project) else trouble
        if not (record := read_record(self._places, name)) or self._compared.get(name) == record.base_tip:
            return
        with suppress(GitFailed):
            async with lock_on(self._places.workspace / name):
                self._untold[name] = await self._compare(project, folder, record.base_tip)
            self._compared[name] = record.base_tip

    async def _fetch_if_moved(self, project: ProjectOrder) -> bool:
        """Returns False if the remote's state is unknown."""
        if time.monotonic() - self._failed_at.get(project.name, -math.inf) < RETRY_S:
            return False
        with suppress(GitFailed, TimeoutError):
            async with asyncio.timeout(LISTING_S):
                tips = (await transfers.list_branches(project.remote)).tips
            async with asyncio.timeout(FETCH_S), lock_on(self._places.workspace / project.name):
                record = read_record(self._places, project.name)
                base, ours = tips.get(project.remote.base or ""), tips.get(branch_of(self._places.channel))
                is_known = record and record.missing is not None and ours in (None, *record.remote_tips)
                if not (record and is_known and base == record.base_tip):
                    await clone.refresh(self._sandbox, self._places, project)
            return True
        self._failed_at[project.name] = time.monotonic()
        return False

    async def _compare(self, project: ProjectOrder, folder: str, tip: str) -> str:
        base = project.remote.base or ""
        behind = await commits_behind(self._sandbox, self._places, folder, tip)
        if behind and self._works:
            return f"{behind_note(folder, base, behind)} Call project_fetch, and merge it if your task needs that."
        # An agent without a shell cannot merge.
        if behind and not await clone.catch_up(self._sandbox, self._places, project.name, tip):
            return f"{behind_note(folder, base, behind)} project_diff with head=origin/{base} and base=HEAD shows them."
        # Another agent may have taken the commits in, and what this one read earlier is out of date all the same.
        if earlier := self._compared.get(project.name):
            async with entered(self._sandbox, self._places.workspace, folder) as checkout:
                behind = await checkout.count([tip], [earlier])
        return f"{base} has moved by {counted(behind)}, which {folder}/ now holds." if behind else ""
