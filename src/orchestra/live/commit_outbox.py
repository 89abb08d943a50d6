"""Collects the notifications of this node's commits, until they are sent to the other nodes in one notice."""

import asyncio
from collections.abc import Iterable

from orchestra.live.notifier import Notification


class CommitOutbox:
    """Use it on the event loop only, except to read `is_open`."""

    def __init__(self) -> None:
        # Whether a node is sending what is added, and the other nodes would notice if it stopped.
        self.is_open = False
        self._waiting: set[Notification] = set()
        self._has_commits = asyncio.Event()

    def add(self, notifications: Iterable[Notification]) -> None:
        """Adds a commit. Even one without notifications is announced, so that other nodes' idle loops look again."""
        self._waiting.update(notifications)
        self._has_commits.set()

    async def take(self) -> set[Notification]:
        """Waits for a commit, and returns the notifications of all commits since the last call."""
        await self._has_commits.wait()
        self._has_commits.clear()
        taken, self._waiting = self._waiting, set()
        return taken
