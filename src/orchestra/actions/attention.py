"""Puts things in people's inboxes."""

from collections.abc import Iterable

from orchestra.actions.room import Room
from orchestra.core.words import AlertKind
from orchestra.store.attention import Alert
from orchestra.store.cards import Card
from orchestra.store.work import Message


def alert(room: Room, kind: AlertKind, humans: Iterable[str], about: Message | Card) -> None:
    """`about` is the card of an approval or question, and otherwise the message or note."""
    subject = "card_id" if kind in ("approval", "question") else "message_id"
    for human in dict.fromkeys(humans):
        values = {"seq": about.seq, subject: about.id, "turn_id": about.turn_id}
        room.db.insert(Alert, human=human, channel_id=room.id, kind=kind, created_at=room.now, **values)
