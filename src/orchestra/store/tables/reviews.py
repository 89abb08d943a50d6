"""Tables of flags and review notes on turns, and the indexes that the review pages need."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlmodel import Field

from orchestra.core.review import ReviewState
from orchestra.store.tables.columns import Table, big, table_of, word
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import Chain, HistoryEntry, Input, Turn


class Review(Table, table=True):
    """Records that a turn was flagged or reviewed. Setting either mark keeps the record of the other."""

    __tablename__ = "reviews"

    turn_id: int = big(primary_key=True, foreign_key="turns.id")
    channel_id: int = big(foreign_key="channels.id")
    state: ReviewState = word(index=True)
    flagged_by: str | None = None
    flagged_at: datetime | None = None
    reviewed_by: str | None = None
    reviewed_at: datetime | None = None


class ReviewNote(Table, table=True):
    """A person's note on a turn. Agents never see these notes."""

    __tablename__ = "review_notes"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    turn_id: int = big(foreign_key="turns.id", index=True)
    author: str = Field(foreign_key="humans.handle")
    text: str
    created_at: datetime


_MESSAGE, _TURN, _INPUT = table_of(Message).c, table_of(Turn).c, table_of(Input).c
# A query must include `BY_A_HUMAN` or `USE_REVIEW_INDEXES` to use the partial indexes below.
BY_A_HUMAN = _MESSAGE.author_kind == sa.literal_column("'human'")
# This condition is true of every turn. It hides the review indexes from the queries that run turns: SQLite would prefer
# them to `unfinished_turns`, and read an agent's whole past at each wake.
USE_REVIEW_INDEXES = _TURN.attempt > sa.literal_column("0")


def _partial(name: str, where: sa.ColumnElement[bool], *columns: sa.Column[Any]) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=where, postgresql_where=where)


sa.Index("messages_in_time", _MESSAGE.channel_id, _MESSAGE.created_at)
sa.Index("messages_of_a_turn", _MESSAGE.turn_id)
_partial("messages_of_a_human", BY_A_HUMAN, _MESSAGE.channel_id, _MESSAGE.author, _MESSAGE.created_at)
_partial("turns_in_time", USE_REVIEW_INDEXES, _TURN.channel_id, _TURN.created_at)
_partial("turns_of_an_agent", USE_REVIEW_INDEXES, _TURN.channel_id, _TURN.agent, _TURN.created_at)
_partial("turns_in_a_state", USE_REVIEW_INDEXES, _TURN.channel_id, _TURN.state, _TURN.created_at)
_partial("turns_of_a_chain", USE_REVIEW_INDEXES, _TURN.chain_id)
_partial("inputs_of_a_message", _INPUT.message_id.is_not(None), _INPUT.message_id)
sa.Index("chains_of_a_human", table_of(Chain).c.opener)
sa.Index("history_of_a_turn", table_of(HistoryEntry).c.turn_id)
