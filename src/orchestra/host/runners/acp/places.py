"""Keeps the host-wide record of which coding agents have a place, and which turns wait for one."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestra.core.coding_places import PlaceState, assign_places
from orchestra.host.runners.acp.capacity import Capacity

# After this long a program no longer counts as starting, so that one which hangs does not delay the others.
START_S = 10.0


class Claim:
    """One coding agent's claim to a place. Only `CodingPlaces` changes its state."""

    def __init__(self) -> None:
        self.state = PlaceState.QUEUED
        self._changed = asyncio.Event()

    async def leaves(self, *states: PlaceState) -> None:
        """Waits until the claim is in none of these states."""
        while self.state in states:
            self._changed.clear()
            await self._changed.wait()

    def enter(self, state: PlaceState) -> None:
        if state is not self.state:
            self.state = state
            self._changed.set()


class CodingPlaces:
    """A host's places for coding agents. It starts and ends no process: each claim's owner acts on its state."""

    def __init__(self, capacity: Capacity) -> None:
        self.count = capacity.places
        # In the order in which their owners last moved them, which is the order that `assign_places` needs.
        self._claims: list[Claim] = []
        self._starts = asyncio.Semaphore(capacity.starts)
        self._is_draining = False

    def claim(self) -> Claim:
        """Joins the line for a place. The caller must `release` the claim, whether or not it gets one."""
        self._claims.append(claim := Claim())
        self._assign()
        return claim

    def move(self, claim: Claim, state: PlaceState) -> None:
        if state is not claim.state:
            self._claims.remove(claim)
            self._claims.append(claim)
            claim.enter(state)
            self._assign()

    def release(self, claim: Claim) -> None:
        self._claims.remove(claim)
        self._assign()

    def drain(self) -> None:
        """Stops giving places to turns that are blocked."""
        self._is_draining = True

    def position(self, claim: Claim) -> int:
        """Returns a blocked claim's position among those that are blocked, from 1."""
        return [each for each in self._claims if each.state is PlaceState.BLOCKED].index(claim) + 1

    @asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """Waits until few enough programs are starting, and counts the block as one of them."""
        await self._starts.acquire()
        is_counted = True

        def stop_counting() -> None:
            nonlocal is_counted
            if is_counted:
                is_counted = False
                self._starts.release()

        timer = asyncio.get_running_loop().call_later(START_S, stop_counting)
        try:
            yield
        finally:
            timer.cancel()
            stop_counting()

    def _assign(self) -> None:
        states = assign_places([claim.state for claim in self._claims], self.count, is_draining=self._is_draining)
        for claim, state in zip(self._claims, states, strict=True):
            claim.enter(state)
