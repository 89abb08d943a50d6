"""Lets a host that is shutting down finish its turns."""

import asyncio

from orchestra.actions import hosts
from orchestra.actions.act import Actions
from orchestra.core.turns import IN_FLIGHT
from orchestra.protocol.messages import Empty
from orchestra.store.cards import Card
from orchestra.store.rows import Reader
from orchestra.store.work import Generation, Turn

_POLL_S = 0.1


async def let_finish(actions: Actions, host: str, link: int) -> Empty:
    """The database says when it is done, because the host cannot know of an order that is still on its way."""
    await actions.do(hosts.host_is_leaving, host, link)
    while await actions.database.read(_is_working, host):  # noqa: ASYNC110  (no one topic covers a host's turns)
        await asyncio.sleep(_POLL_S)
    return Empty()


def _is_working(db: Reader, host: str) -> bool:
    """A turn that waits for a human may wait for hours, and its replay takes the card over."""
    generations = {generation.id for generation in db.find(Generation, retired_at=None, host=host)}
    turns = {turn.id for turn in db.find(Turn, ended_at=None, state=IN_FLIGHT) if turn.generation_id in generations}
    return bool(turns - {card.turn_id for card in db.find(Card, ended_at=None)})
