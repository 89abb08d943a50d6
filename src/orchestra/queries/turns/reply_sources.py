"""Reads which web pages a reply lists as its sources."""

import sqlalchemy as sa

from orchestra.core.network.search import SOURCES_PER_REPLY, WebSource, distinct_sources
from orchestra.store.rows import Reader
from orchestra.store.tables import Input, Message, Turn, table_of

_INPUTS, _MESSAGES, _TURNS = table_of(Input), table_of(Message), table_of(Turn)
# Only this many of a channel's newest turns are looked at, since no index finds those of a chain.
_TURNS_BACK = 200


def sources_of_reply(db: Reader, turn: Turn) -> list[WebSource] | None:
    """Returns the pages that a turn's searches cited and, for a Secretary, those of its crew's reports.

    The reports of the chain's earlier turns count too, because the answer often comes after further dispatches.
    """
    if turn.role != "secretary":
        return turn.sources
    recent = (
        sa.select(_TURNS.c.id, _TURNS.c.agent, _TURNS.c.chain_id)
        .where(_TURNS.c.channel_id == turn.channel_id, _TURNS.c.id <= turn.id)
        .order_by(_TURNS.c.id.desc())
        .limit(_TURNS_BACK)
        .subquery()
    )
    own = sa.select(recent.c.id).where(recent.c.agent == turn.agent, recent.c.chain_id == turn.chain_id)
    reports = (
        sa.select(_MESSAGES.c.sources)
        .join(_INPUTS, _INPUTS.c.message_id == _MESSAGES.c.id)
        .where(_INPUTS.c.turn_id.in_(own), _INPUTS.c.kind == "report")
        .order_by(_MESSAGES.c.id.desc())
    )
    cited = [source for sources in (turn.sources, *db.column(reports)) for source in sources or ()]
    return distinct_sources(cited, SOURCES_PER_REPLY) or None
