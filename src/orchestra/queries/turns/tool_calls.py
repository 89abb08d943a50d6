"""Reads turns and their tool calls in brief. The calls' results can be long, so none is loaded here."""

from collections.abc import Collection
from dataclasses import dataclass

import sqlalchemy as sa

from orchestra.core.errors import NotFound
from orchestra.core.types import lane_of, tool_lane_of
from orchestra.queries.access import ChannelAccess
from orchestra.queries.approvals import agents_of_cards, may_see_card
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Channel, Generation, ToolUse, Turn, table_of

_USES = table_of(ToolUse)
_TALLIES = (
    sa.select(_USES.c.turn_id, sa.func.count(), sa.func.count(_USES.c.ended_at))
    .where(_USES.c.turn_id.in_(sa.bindparam("turns", expanding=True)))
    .group_by(_USES.c.turn_id)
)


@dataclass(frozen=True)
class CallCounts:
    made: int = 0
    ended: int = 0


@dataclass(frozen=True)
class TurnActivity:
    turn: Turn
    # The counts of the turn's tool calls. They are zero if the caller may not see the calls.
    tally: CallCounts
    # The text that the turn wrote before its tool calls. Empty if the caller may not read the turn's lane.
    narration: list[str]


@dataclass(frozen=True)
class TurnDetails:
    """The details of a turn that the page shows when someone expands its reply."""

    turn: Turn
    model: str | None
    cards: list[Card]
    shows_calls: bool


def turn_activities(db: Reader, access: ChannelAccess, ids: Collection[int]) -> dict[int, TurnActivity]:
    turns = db.find(Turn, id=tuple(ids)) if ids else []
    counted = count_tool_calls(db, [turn.id for turn in turns if access.reads(tool_lane_of(turn.role))])
    return {
        turn.id: TurnActivity(
            turn, counted.get(turn.id, CallCounts()), turn.narration if access.reads(lane_of(turn.role)) else []
        )
        for turn in turns
    }


def turn_in(db: Reader, channel: Channel, turn_id: int) -> Turn:
    if (turn := db.first(Turn, id=turn_id, channel_id=channel.id)) is None:
        raise NotFound(f"there is no turn {turn_id} in this channel")
    return turn


def readable_turn(db: Reader, access: ChannelAccess, turn_id: int) -> Turn:
    """Returns a turn of the channel, and refuses a caller who may not read its lane."""
    turn = turn_in(db, access.channel, turn_id)
    access.require_lane(lane_of(turn.role))
    return turn


def turn_details_of(db: Reader, access: ChannelAccess, turn_id: int) -> TurnDetails:
    turn = readable_turn(db, access, turn_id)
    generation = db.first(Generation, id=turn.generation_id) if turn.generation_id else None
    agents = agents_of_cards(db, cards := db.find(Card, turn_id=turn.id))
    return TurnDetails(
        turn,
        # Only admins see the model, because for a coding agent it may be the name of a program.
        generation.model if generation and access.caller.admin else None,
        [card for card in cards if may_see_card(access, card.lane, agents[card.agent])],
        access.reads(tool_lane_of(turn.role)),
    )


def count_tool_calls(db: Reader, turns: Collection[int]) -> dict[int, CallCounts]:
    """Counts the tool calls of each turn, by the turn's id. Turns that called no tool are left out."""
    rows = db.connection.execute(_TALLIES, {"turns": list(turns)}).all() if turns else []
    return {turn: CallCounts(made, ended) for turn, made, ended in rows}


def running_calls(db: Reader, turns: Collection[Turn]) -> dict[int, ToolUse]:
    """Returns the newest running tool call of each turn that has one, by the turn's id."""
    attempts = {turn.id: turn.attempt for turn in turns}
    unfinished = db.find(ToolUse, turn_id=tuple(attempts), ended_at=None) if turns else []
    return {use.turn_id: use for use in unfinished if use.started_at and use.attempt == attempts[use.turn_id]}
