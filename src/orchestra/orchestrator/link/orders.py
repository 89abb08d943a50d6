"""Reads what a host should be doing, and returns it as the orders to send."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import sqlalchemy as sa

from orchestra.actions.agents.secret_values import host_settings
from orchestra.core.errors import Unavailable
from orchestra.core.projects.workspaces import can_write
from orchestra.core.turns.states import IN_FLIGHT, State
from orchestra.core.types import lane_of
from orchestra.live.drafts import ReplyDraft
from orchestra.protocol.history import WINDOWS_AT_HAND, Entry, Prompt, weight
from orchestra.protocol.resource_limits import ResourceLimits
from orchestra.protocol.runners import largest_window
from orchestra.protocol.turns import Attempt, StartGeneration, StartTurn
from orchestra.queries.directory import roster_of, runner_of
from orchestra.queries.projects import project_orders, projects_of
from orchestra.queries.skills.generations import skill_orders
from orchestra.queries.turns.abilities import offered_tools
from orchestra.queries.turns.fallbacks import outage_limit_of
from orchestra.queries.turns.summaries import summary_for
from orchestra.schemas.tools import READ_SKILL
from orchestra.store.rows import CompiledQuery, Reader
from orchestra.store.tables import (
    Agent,
    Channel,
    Generation,
    HistoryEntry,
    Host,
    RosterEntry,
    Turn,
    Workspace,
    table_of,
)
from orchestra.store.vault import Vault

_PAGE = 200
_HISTORY = table_of(HistoryEntry)
_NEWEST_FIRST = CompiledQuery(
    HistoryEntry,
    sa.select(_HISTORY)
    .where(
        _HISTORY.c.channel_id == sa.bindparam("channel_id"),
        _HISTORY.c.agent == sa.bindparam("agent"),
        _HISTORY.c.id > sa.bindparam("after"),
        _HISTORY.c.id <= sa.bindparam("up_to"),
    )
    .order_by(_HISTORY.c.id.desc())
    .limit(_PAGE),
)


@dataclass(frozen=True)
class SentOrders:
    """What a host has been told of one generation, on this connection."""

    # The tokens of history that its runner can use.
    window: int
    # The id of the newest prompt sent. It identifies the attempt, and is the last history entry that the host was sent.
    prompt_id: int = 0
    stopped_turn: int = 0
    is_model: bool = False


@dataclass(frozen=True)
class Orders:
    """The orders for one generation. `told` is what the host will know once they are sent, or None if it is retired."""

    generation: int
    told: SentOrders | None
    start_generation: StartGeneration | None = None
    start_turn: StartTurn | None = None
    draft: ReplyDraft | None = None
    stop_turn: Attempt | None = None
    # Why the generation cannot be started, for example because the secret key has changed since it began.
    fault: str | None = None


def read_orders(
    db: Reader, vault: Vault, host: str, told: Mapping[int, SentOrders], only: set[int] | None
) -> list[Orders]:
    """Returns the orders for a host's generations, or for those in `only`.

    Retirements come first, so that a successor never starts beside its predecessor.
    """
    narrowed = {} if only is None else {"id": tuple(only)}
    live = db.find(Generation, retired_at=None, host=host, **narrowed)
    retired = (told.keys() if only is None else only) - {generation.id for generation in live}
    return [Orders(each, None) for each in retired] + [_orders(db, vault, each, told.get(each.id)) for each in live]


def _orders(db: Reader, vault: Vault, generation: Generation, told: SentOrders | None) -> Orders:
    turn = db.first(Turn, ended_at=None, channel_id=generation.channel_id, agent=generation.agent, state=IN_FLIGHT)
    start = None
    if told is None:
        try:
            start = _start_generation(db, vault, generation)
        except Unavailable as error:
            return Orders(generation.id, None, fault=str(error))
        kind = start.runner.kind
        told = SentOrders(0 if kind == "script" else largest_window(start.runner), is_model=kind == "model")
    else:
        # Make a new object even if nothing has changed. `order_feed` compares identity to detect a stale read-ahead.
        told = replace(told)
    if turn is None or turn.prompt_id is None:
        return Orders(generation.id, told, start)
    attempt = Attempt(generation=generation.id, turn=turn.id, attempt=turn.attempt)
    if turn.state is State.INTERRUPTED:
        # The turn may be stopped before its start was sent. The history that the start would have carried goes with the
        # next turn.
        stop = None if told.stopped_turn == turn.id else attempt
        return Orders(generation.id, replace(told, stopped_turn=turn.id), start, stop_turn=stop)
    if turn.prompt_id == told.prompt_id:
        return Orders(generation.id, told, start)
    draft = ReplyDraft(turn.channel_id, turn.id, turn.attempt, generation.id, turn.agent, lane_of(turn.role))
    knows = SentOrders(told.window, turn.prompt_id, is_model=told.is_model)
    return Orders(generation.id, knows, start, _start_turn(db, turn, attempt, told), draft)


def _start_generation(db: Reader, vault: Vault, generation: Generation) -> StartGeneration:
    agent = db.one(Agent, handle=generation.agent)
    channel = db.one(Channel, id=generation.channel_id)
    kind = runner_of(agent, generation.fallback)["kind"]
    host = db.one(Host, key=generation.host)
    roster, projects = roster_of(db, channel.id), projects_of(db, channel)
    tools = offered_tools(
        db,
        agent,
        generation.role,
        generation.fallback,
        roster,
        projects,
        host,
        channel,
        has_skills=bool(generation.skills),
    )
    # A generation that began before the channel had projects may be on another host, which must not get their secrets.
    has_them = channel.projects and db.first(Workspace, channel_id=channel.id, host=generation.host)
    return StartGeneration(
        generation=generation.id,
        channel=channel.name,
        agent=agent.handle,
        number=generation.number,
        fallback=generation.fallback,
        **host_settings(db, vault, agent, generation.fallback),
        network=agent.network,
        limits=ResourceLimits(**agent.limits),
        preamble=generation.preamble,
        tools=[tool.offer for tool in tools],
        projects=project_orders(db, vault, channel) if has_them else [],
        checkouts=channel.checkouts if can_write(kind, agent.permissions) else "shared",
        lanes=["front"] if generation.role == "peer" else ["front", "backstage"],
        session_key=generation.session_key,
        skills=skill_orders(db, generation),
        skill_tool=READ_SKILL.offer if has_them and not generation.skills else None,
    )


def _start_turn(db: Reader, turn: Turn, attempt: Attempt, told: SentOrders) -> StartTurn:
    summary = summary_for(db, turn) if told.is_model else None
    history, is_whole = _history(db, turn, told, summary.up_to if summary else 0) if told.window else ([], False)
    prompt = history[-1] if history else db.one(HistoryEntry, id=turn.prompt_id)
    return StartTurn(
        **dict(attempt),
        prompt=Prompt.model_validate(prompt.content).text,
        history_after=told.prompt_id if is_whole else 0,
        history=[Entry.model_validate({"id": row.id, "turn": row.turn_id, "content": row.content}) for row in history],
        responses=db.one(RosterEntry, channel_id=turn.channel_id, agent=turn.agent).responses,
        summary=summary,
        outage_s=outage_limit_of(db, turn),
    )


def _history(db: Reader, turn: Turn, told: SentOrders, summarised: int) -> tuple[list[HistoryEntry], bool]:
    """Returns the history entries that a host lacks, and whether that is all of them.

    They come in whole turns, back to where they fill the window. They end at the attempt's prompt, since the host
    itself produced whatever follows and still has it.
    """
    rows: list[HistoryEntry] = []
    tokens, most = 0, told.window * (WINDOWS_AT_HAND if told.is_model else 1)
    where = {"channel_id": turn.channel_id, "agent": turn.agent, "after": max(told.prompt_id, summarised)}
    while True:
        page = db.fetch(_NEWEST_FIRST, up_to=rows[-1].id - 1 if rows else turn.prompt_id, **where)
        for row in page:
            if tokens > most and row.turn_id != rows[-1].turn_id:
                return rows[::-1], False
            rows.append(row)
            tokens += weight(row.tokens, told.window) if told.is_model else row.tokens
        if len(page) < _PAGE:
            return rows[::-1], True
