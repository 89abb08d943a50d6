"""Finds the message or answer that a caller wants to redact, and the credentials that would be erased with it."""

import codecs
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from orchestra.core.erasure.copies import answer_source, message_source
from orchestra.core.erasure.occurrences import SHORTEST_BYTES, Occurrences, is_long_enough
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound
from orchestra.core.people.permissions import Caller, require_manager
from orchestra.core.secrets.credential_detection import credentials_in, marked_credentials_in
from orchestra.core.types import CardKind
from orchestra.queries.access import ChannelAccess, require_access
from orchestra.queries.approvals import may_see_card
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.channels.attachments import chunk_of
from orchestra.queries.channels.message_versions import earlier_texts
from orchestra.queries.channels.messages import message_in
from orchestra.queries.threads.coverage import covered_ids
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Card, Channel, Message, MessageVersion, table_of
from orchestra.store.tables.reviews import BY_A_HUMAN

# How much of each attached file is searched for credentials. A prompt holds no more.
_FILE_BYTES = 48_000
_MESSAGES, _CARDS, _VERSIONS = table_of(Message), table_of(Card), table_of(MessageVersion)


@dataclass(frozen=True)
class Original:
    """The message or answer to be redacted. An answer that was typed in the composer has both a message and a card."""

    access: ChannelAccess
    message: Message | None
    card: Card | None

    @property
    def text(self) -> str:
        return self.message.text if self.message else self.card.answer if self.card else ""

    @property
    def written_at(self) -> datetime | None:
        return self.message.created_at if self.message else self.card.ended_at if self.card else None

    @property
    def is_redacted(self) -> bool:
        return all(each.redacted_by for each in (self.message, self.card) if each)

    @property
    def channel_ids(self) -> list[int]:
        """The id of its channel and, for a root message, that of its thread, where it is an input."""
        thread_id = self.message.thread_id if self.message else None
        return [self.access.channel.id, *([thread_id] if thread_id else [])]

    @property
    def sources(self) -> list[str]:
        of_message = [message_source(self.message.id)] if self.message else []
        return of_message + ([answer_source(self.card.id)] if self.card else [])


def message_to_redact(db: Reader, access: ChannelAccess, message_id: int) -> Original:
    message = message_in(db, access, message_id)
    if (message.author, message.author_kind) != (access.caller.handle, "human"):
        require_manager(access.caller, access.channel.owner, "redact someone else's message")
    cards = [db.first(Card, id=int(each)) for each in message.routing.get("question", ())]
    return Original(access, message, next(iter(cards), None))


def answer_to_redact(db: Reader, caller: Caller, kind: CardKind, card_id: int) -> Original:
    """Finds a question's answer or an approval's comment, and checks that the caller may redact it."""
    missing = NotFound(f"there is no {kind} {card_id}")
    if (card := db.first(Card, id=card_id, kind=kind)) is None:
        raise missing
    try:
        access = require_access(db, caller, db.one(Channel, id=card.channel_id), "")
    except NotFound:
        raise missing from None
    if not may_see_card(access, card.lane, db.one(Agent, handle=card.agent)):
        raise missing
    if card.decided_by != caller.handle:
        require_manager(caller, access.channel.owner, "redact someone else's answer")
    if not (card.basis == "human" and (card.answer or card.redacted_by)):
        raise Conflict(f"nobody has written anything on this {kind}")
    said = db.find(Message, channel_id=card.channel_id, author=card.decided_by, created_at=card.ended_at)
    message = next((each for each in said if str(card.id) in each.routing.get("question", ())), None)
    return Original(access, message, card)


def credentials_of(db: Reader, original: Original) -> list[str]:
    found = credentials_in(original.text, question=original.card.text if original.card else "")
    for text in earlier_texts(db, original.message) if original.message else ():
        found += credentials_in(text, question=original.card.text if original.card else "")
    for file in (original.message and original.message.attachments) or ():
        head = codecs.decode(chunk_of(db, file["id"], 0)[:_FILE_BYTES], "utf-8", "replace")
        found += marked_credentials_in(head)
    return list(dict.fromkeys(found))


def require_erasable(text: str, field: str = "text") -> None:
    if not is_long_enough(text):
        raise Invalid(f"{field}: give at least {SHORTEST_BYTES} letters or digits, since fewer stand in most texts")


def require_may_erase(db: Reader, access: ChannelAccess, text: str) -> None:
    require_erasable(text)
    if access.manages:
        return
    wanted, handle, here = Occurrences([text]), access.caller.handle, covered_ids([home_id(access.channel)])
    said = sa.select(_MESSAGES.c.text).filter_by(author=handle).where(_MESSAGES.c.channel_id.in_(here), BY_A_HUMAN)
    answered = sa.select(_CARDS.c.answer).filter_by(decided_by=handle).where(_CARDS.c.channel_id.in_(here))
    edited = sa.select(_VERSIONS.c.text).filter_by(author=handle).where(_VERSIONS.c.channel_id.in_(here))
    if not any(wanted.spans(own) for each in (said, answered, edited) for own in db.connection.scalars(each)):
        raise Forbidden("only the channel's owner and admins may erase text that is in no message or answer of yours")
