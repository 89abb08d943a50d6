"""Routes that redact messages, erase text and delete channels."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from orchestra.actions.erasure import channel_deletion, redaction
from orchestra.api.operations import ApiCall, Operations
from orchestra.core.types import CardKind
from orchestra.queries import approvals
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.messages import message_view
from orchestra.queries.erasure import preview
from orchestra.queries.erasure.pending import ERASURES
from orchestra.queries.erasure.redaction import answer_to_redact, message_to_redact
from orchestra.schemas.approvals import ApprovalView, QuestionView
from orchestra.schemas.erasure import Erasing, PlacesView, Redaction, RedactionPreview
from orchestra.schemas.views import MessageView
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Card, Erasure, Host, Message
from orchestra.store.tables.erasure import SEARCHES

route = Operations()

V = TypeVar("V")

_WAIT_S = 5


@route("GET", "/channels/{name}/messages/{id}/redact")
async def preview_message_redaction(call: ApiCall, name: str, id: int) -> RedactionPreview:
    """Says what redacting the message would erase and cancel, and what else repeats it."""
    return await call.read_in(name, lambda db, at: preview.redaction_preview(db, message_to_redact(db, at, id)))


@route("POST", "/channels/{name}/messages/{id}/redact")
async def redact_message(call: ApiCall, name: str, id: int, body: Redaction) -> MessageView:
    """Removes a message, Orchestra's copies of it and the credentials in it. For its author, the owner and admins."""
    await _wait_for(call, await call.do(redaction.redact_message, name, id, body.erase))
    return await call.read_in(name, lambda db, at: message_view(db.one(Message, id=id), at.channel.name))


@route("GET", "/questions/{id}/redact")
async def preview_answer_redaction(call: ApiCall, id: int) -> RedactionPreview:
    """Says what redacting the answer would erase, and what else repeats it."""
    return await _preview(call, "question", id)


@route("POST", "/questions/{id}/redact")
async def redact_answer(call: ApiCall, id: int, body: Redaction) -> QuestionView:
    """Redacts a question's answer as a message is redacted. For whoever answered, the owner and admins."""
    return await _redact_on_card(call, "question", id, body, approvals.question_view)


@route("GET", "/approvals/{id}/redact")
async def preview_comment_redaction(call: ApiCall, id: int) -> RedactionPreview:
    """Says what redacting the comment would erase, and what else repeats it."""
    return await _preview(call, "approval", id)


@route("POST", "/approvals/{id}/redact")
async def redact_comment(call: ApiCall, id: int, body: Redaction) -> ApprovalView:
    """Redacts the comment with which an approval was declined. For whoever declined, the owner and admins."""
    return await _redact_on_card(call, "approval", id, body, approvals.approval_view)


@route("POST", "/channels/{name}/erase")
async def erase_text(call: ApiCall, name: str, body: Erasing) -> PlacesView:
    """Erases an exact text from everywhere in the channel, its threads and its tasks.

    For the owner and admins, and for anyone whose own message or answer holds the text.
    """
    places = await call.read_in(name, preview.places_of, body.text)
    if body.preview:
        return places
    await _wait_for(call, await call.do(redaction.erase_text, name, body.text))
    return places.model_copy(update={"items": [each.model_copy(update={"excerpt": ""}) for each in places.items]})


@route("DELETE", "/channels/{name}")
async def delete_channel(call: ApiCall, name: str) -> None:
    """Deletes a channel with its threads, or one thread. For the owner and admins.

    This stops its work, erases its text and its workspace, and frees its name.
    """
    await call.do(channel_deletion.delete_channel, name)


async def _preview(call: ApiCall, kind: CardKind, card_id: int) -> RedactionPreview:
    caller = call.caller
    return await call.read(lambda db: preview.redaction_preview(db, answer_to_redact(db, caller, kind, card_id)))


async def _redact_on_card(
    call: ApiCall,
    kind: CardKind,
    card_id: int,
    body: Redaction,
    view: Callable[[Reader, Card, ChannelAccess, Agent], V],
) -> V:
    def read(db: Reader) -> V:
        card, access = db.one(Card, id=card_id), answer_to_redact(db, call.caller, kind, card_id).access
        return view(db, card, access, db.one(Agent, handle=card.agent))

    await _wait_for(call, await call.do(redaction.redact_answer, kind, card_id, body.erase))
    return await call.read(read)


async def _wait_for(call: ApiCall, erasure_ids: list[int]) -> None:
    """Waits up to `_WAIT_S` for erasures to finish, so that a script that reads right afterwards finds no copies.

    In a large channel the wait can time out, and some copies then remain for a while.
    """

    def is_ours(each: Erasure) -> bool:
        # A search of threads queues further erasures, in the caller's name.
        is_later = each.id >= min(erasure_ids, default=math.inf) and each.by == call.caller.handle
        return is_later and each.kind in ("text", *SEARCHES)

    def is_under_way(db: Reader) -> bool:
        offline = {host.key for host in db.find(Host, connected=False)}
        return any(is_ours(each) and each.host not in offline for each in db.find(Erasure))

    with call.server.actions.notifier.listen(ERASURES) as listener, suppress(TimeoutError):
        async with asyncio.timeout(_WAIT_S):
            while await call.read(is_under_way):
                await listener.wait()
