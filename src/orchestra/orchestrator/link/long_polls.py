"""Answers hosts' long polls: for a card, a job, steering, a provider, and new transcript lines."""

import time

from orchestra.actions.context import Actions
from orchestra.actions.turns.prompt_messages import with_file_names
from orchestra.core.turns.states import State
from orchestra.live.notifier import DIRECTORY, events_of, requests_to
from orchestra.protocol.jobs import AwaitedJob
from orchestra.protocol.request_queue import AwaitedProvider, ProviderPause
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.protocol.tool_calls import AwaitedCard, TranscriptLine, TranscriptPage, TranscriptQuery
from orchestra.protocol.turns import Ack, Attempt, Empty
from orchestra.queries.channels.card_items import lane_after
from orchestra.queries.channels.message_versions import unedited_until
from orchestra.queries.paging import rows_after
from orchestra.queries.provider_queues import must_wait, pause_left_s
from orchestra.queries.threads.context import ROOT_SEQ, root_message
from orchestra.schemas.views import MessageView
from orchestra.store.rows import Reader
from orchestra.store.tables import Card, Channel, Generation, Input, Job, Message, Turn
from orchestra.text.cards import for_agents

_QUIET_S = 60
_SOON_S = 3
# This many messages fit in one frame, even if all are of the maximum length.
_LINES = 50


async def await_card(actions: Actions, host: str, awaited: AwaitedCard) -> Empty:
    def pending(db: Reader) -> Card | None:
        if not (generation := _live_generation(db, host, awaited.generation)):
            return None
        return db.first(Card, id=awaited.card, channel_id=generation.channel_id, state="pending")

    if card := await actions.database.read(pending):
        with actions.notifier.listen(events_of(card.channel_id)) as listener:
            while await actions.database.read(pending):
                await listener.wait()
    return Empty()


async def await_job(actions: Actions, host: str, awaited: AwaitedJob) -> Empty:
    """Waits until a job ends, a human steers its agent, or the poll times out.

    The host then repeats the tool call, whose result says which of these happened.
    """

    def look(db: Reader) -> tuple[Job, list[int]] | None:
        generation = _live_generation(db, host, awaited.generation)
        if not generation or not (job := db.first(Job, id=awaited.job, channel_id=generation.channel_id)):
            return None
        return job, _steering(db, generation)

    if (first := await actions.database.read(look)) and first[0].state == "running":
        with actions.notifier.listen(events_of(first[0].channel_id)) as listener:
            # Steering that arrived just before this poll shows as no change, so time out soon if there is any.
            deadline = time.monotonic() + (_SOON_S if first[1] else _QUIET_S)
            while time.monotonic() < deadline and await actions.database.read(look) == first:
                await listener.wait(deadline - time.monotonic())
    return Empty()


async def await_steering(actions: Actions, host: str, attempt: Attempt) -> Ack:
    def look(db: Reader) -> tuple[Turn, list[int]] | None:
        generation = _live_generation(db, host, attempt.generation)
        turn = db.first(Turn, id=attempt.turn, generation_id=attempt.generation, state=State.ACTIVE)
        return (turn, _steering(db, generation)) if generation and turn else None

    if found := await actions.database.read(look):
        with actions.notifier.listen(events_of(found[0].channel_id)) as listener:
            while (found := await actions.database.read(look)) and not found[1]:
                await listener.wait()
    return Ack(go_on=found is not None)


async def await_provider(actions: Actions, host: str, awaited: AwaitedProvider) -> ProviderPause:
    def look(db: Reader) -> ProviderPause | None:
        turn = db.first(Turn, id=awaited.turn, generation_id=awaited.generation)
        is_current = turn and turn.attempt == awaited.attempt and turn.provider
        if turn and is_current and _live_generation(db, host, awaited.generation) and must_wait(db, turn):
            return None
        return ProviderPause(seconds=pause_left_s(db, awaited.provider, actions.clock()))

    with actions.notifier.listen(requests_to(awaited.provider), DIRECTORY) as listener:
        while (pause := await actions.database.read(look)) is None:
            await listener.wait()
    return pause


def _live_generation(db: Reader, host: str, generation_id: int) -> Generation | None:
    return db.first(Generation, id=generation_id, host=host, retired_at=None)


def _steering(db: Reader, generation: Generation) -> list[int]:
    loose = db.find(Input, turn_id=None, channel_id=generation.channel_id, agent=generation.agent, kind="human")
    return [each.id for each in loose if each.deferred_wake]


async def read_transcript(actions: Actions, host: str, query: TranscriptQuery) -> TranscriptPage:
    deadline = time.monotonic() + (_QUIET_S if query.wait else 0)
    channel_id = (await actions.database.read(_reader, host, query)).channel_id
    with actions.notifier.listen(events_of(channel_id)) as listener:
        while not (page := await actions.database.read(_page, host, query)).lines and time.monotonic() < deadline:
            await listener.wait(deadline - time.monotonic())
    return page


def _page(db: Reader, host: str, query: TranscriptQuery) -> TranscriptPage:
    channel = db.one(Channel, id=_reader(db, host, query).channel_id)
    if query.lane == "front" and channel.edited_seq > query.edited_seq:
        query = query.model_copy(update={"after": min(query.after, unedited_until(db, channel, query.edited_seq))})
    return TranscriptPage(lines=_lines(db, host, query), edited_seq=channel.edited_seq)


def _reader(db: Reader, host: str, query: TranscriptQuery) -> Generation:
    generation = _live_generation(db, host, query.generation)
    if generation is None or (query.lane == "backstage" and generation.role == "peer"):
        raise RpcError(REFUSED, "this generation may not read that lane")
    return generation


def _lines(db: Reader, host: str, query: TranscriptQuery) -> list[TranscriptLine]:
    channel_id = _reader(db, host, query).channel_id
    rows: list[Message | MessageView] = [
        *rows_after(db, Message, "seq", query.after, _LINES, channel_id=channel_id, lane=query.lane),
        *lane_after(db, channel_id, query.lane, query.after, _LINES),
    ]
    placed = sorted(((row.seq, row) for row in rows), key=lambda each: each[0])
    if query.lane == "front" and query.after < ROOT_SEQ and (root := root_message(db, db.one(Channel, id=channel_id))):
        placed.insert(0, (ROOT_SEQ, root))
    return [
        TranscriptLine(
            seq=seq,
            at=row.created_at.isoformat(),
            author=row.author,
            author_kind=row.author_kind,
            text=for_agents(row) if isinstance(row, MessageView) else with_file_names(row),
        )
        for seq, row in placed[:_LINES]
    ]
