"""Answers the questions that a host waits on: has a card ended, and what has been said."""

import time

from orchestra.actions.act import Actions
from orchestra.feed.bell import events_of
from orchestra.feed.paging import rows_after
from orchestra.protocol.messages import Empty
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.protocol.work import AwaitedCard, Line, Transcript, TranscriptQuery
from orchestra.store.cards import Card
from orchestra.store.rows import Reader
from orchestra.store.work import Generation, Message

_QUIET_S = 60
# Of the longest messages, this many fit a frame.
_LINES = 50


async def await_card(actions: Actions, host: str, awaited: AwaitedCard) -> Empty:
    def pending(db: Reader) -> Card | None:
        generation = db.first(Generation, id=awaited.generation, host=host, retired_at=None)
        return (
            db.first(Card, id=awaited.card, channel_id=generation.channel_id, state="pending") if generation else None
        )

    if card := await actions.database.read(pending):
        with actions.bell.listen(events_of(card.channel_id)) as listener:
            while await actions.database.read(pending):
                await listener.wait()
    return Empty()


async def read_transcript(actions: Actions, host: str, query: TranscriptQuery) -> Transcript:
    deadline = time.monotonic() + (_QUIET_S if query.wait else 0)
    channel_id = (await actions.database.read(_reader, host, query)).channel_id
    with actions.bell.listen(events_of(channel_id)) as listener:
        while not (lines := await actions.database.read(_lines, host, query)) and time.monotonic() < deadline:
            await listener.wait(deadline - time.monotonic())
    return Transcript(lines=lines)


def _reader(db: Reader, host: str, query: TranscriptQuery) -> Generation:
    generation = db.first(Generation, id=query.generation, host=host, retired_at=None)
    if generation is None or (query.lane == "backstage" and generation.role == "peer"):
        raise RpcError(REFUSED, "this generation may not read that lane")
    return generation


def _lines(db: Reader, host: str, query: TranscriptQuery) -> list[Line]:
    where = {"channel_id": _reader(db, host, query).channel_id, "lane": query.lane}
    return [
        Line(seq=row.seq, at=row.created_at.isoformat(), author=row.author, author_kind=row.author_kind, text=row.text)
        for row in rows_after(db, Message, "seq", query.after, _LINES, **where)
    ]
