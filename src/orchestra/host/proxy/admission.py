"""Asks the server, and through it a human, about the hosts that a generation's programs connect to."""

import asyncio
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from orchestra.core.network.addresses import Address
from orchestra.core.network.policy import Access, Verdict
from orchestra.core.network.rules import Destination
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.link import ServerLink
from orchestra.host.proxy.approval_waits import Clearance
from orchestra.host.proxy.outbound import resolve
from orchestra.host.runners.interface import CardDecision, TurnContext
from orchestra.protocol.network import CHECK_HOST, VISIT, HostCheck, VisitReport
from orchestra.protocol.rpc import RpcError
from orchestra.protocol.tool_calls import Permission

CARDS_PER_TURN = 10
LOOKUP_KEPT_S = 30.0
# How long a connection waits for its record. A job must keep its listed hosts while the server restarts.
RECORD_S = 2.0
# Each cache is emptied when it has this many entries.
_CACHED = 5000
_ONLY_IN_A_TURN = "a human can approve it only during a turn. Run the command in the foreground, or wait for the job"

Starter = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]


@dataclass(frozen=True)
class Request:
    """A program's request for a connection."""

    destination: Destination
    job: int | None
    is_background: bool = False


class Admission:
    """Gets decisions on hosts and reports visits to them, each once in a turn however many connections there are."""

    def __init__(self, generation: int, link: ServerLink, masker: SecretMasker, start: Starter) -> None:
        self._generation = generation
        self._link = link
        self._masker = masker
        self._start = start
        self._turn: TurnContext | None = None
        self._cards: dict[str, asyncio.Task[CardDecision]] = {}
        # Each host that was reached, with None and with the job that reached it. These outlast a turn.
        self._reached: dict[tuple[str, int | None], None] = {}
        self._decisions: dict[tuple[object, ...], asyncio.Task[Clearance]] = {}
        self._visits: dict[VisitReport, asyncio.Task[None]] = {}
        self._lookups: dict[str, tuple[float, asyncio.Task[list[Address]]]] = {}

    def set_turn(self, turn: TurnContext | None) -> None:
        """Sets the turn in which cards are raised. What was decided in another does not count in it."""
        self._turn = turn
        self._cards.clear()
        self._decisions.clear()
        self._visits.clear()

    async def resolve(self, host: str) -> list[Address]:
        now = time.monotonic()
        if host not in self._lookups or self._lookups[host][0] < now:
            _keep(self._lookups, host, (now + LOOKUP_KEPT_S, self._start(resolve(host))))
        return await asyncio.shield(self._lookups[host][1])

    def decision(self, request: Request, verdict: Verdict) -> asyncio.Task[Clearance]:
        """Returns the decision on a public host that no list names. It outlives the connections that wait for it."""
        if (
            key := (request.destination.host, request.job, request.is_background, verdict.access)
        ) not in self._decisions:
            _keep(self._decisions, key, self._start(self._decide(request, verdict)))
        return self._decisions[key]

    async def record(self, request: Request, refusal: str = "") -> None:
        visit = VisitReport(
            generation=self._generation,
            job=request.job,
            host=self._masker.whole(request.destination.host),
            port=request.destination.port,
            refusal=self._masker.whole(refusal),
            is_background=request.is_background,
        )
        if not (refusal or request.is_background):
            for job in (None, request.job):
                _keep(self._reached, (request.destination.host, job), None)
        if visit not in self._visits:
            _keep(self._visits, visit, reporting := self._start(self._report(visit)))
            await asyncio.wait([reporting], timeout=RECORD_S)

    async def _report(self, visit: VisitReport) -> None:
        with suppress(RpcError):
            await self._link.deliver(VISIT, visit)

    async def _decide(self, request: Request, verdict: Verdict) -> Clearance:
        host, job = request.destination.host, request.job
        if self._masker.whole(host) != host:
            return Clearance("its name holds a secret")
        # A host that was used stays used, and a job keeps what it was given. Neither needs the server to be up.
        was_used = verdict.access is Access.PUBLIC and (host, None) in self._reached
        if was_used or (job is not None and (host, job) in self._reached):
            return Clearance()
        check = HostCheck(
            generation=self._generation, job=job, host=host, is_unlisted=verdict.access is Access.UNLISTED
        )
        try:
            card = (await self._link.deliver(CHECK_HOST, check)).card
        except RpcError:
            return Clearance("the server no longer knows this program")
        if not card:
            return Clearance()
        rule = verdict.reason or "this channel has taken in outside text and has not used that host before"
        if request.is_background:
            return Clearance(rule)
        if self._turn is None:
            return Clearance(f"{rule}, and {_ONLY_IN_A_TURN}")
        if host not in self._cards:
            if len(self._cards) >= CARDS_PER_TURN:
                return Clearance(f"{rule}, and this turn has already asked about {CARDS_PER_TURN} hosts")
            permission = Permission(effect="network", tool=host, action=card)
            self._cards[host] = self._start(self._turn.ask(uuid.uuid4().hex, permission))
        await asyncio.wait([asking := self._cards[host]])
        if asking.cancelled():
            return Clearance(f"{rule}, and {_ONLY_IN_A_TURN}", was_asked=True)
        answer = asking.result()
        if answer.accepted:
            return Clearance(was_asked=True)
        return Clearance(f"{rule}, and it was not approved", was_asked=True, answer=answer.text)


def _keep(cache: dict[Any, Any], key: object, value: object) -> None:
    if len(cache) >= _CACHED:
        cache.clear()
    cache[key] = value
