"""Redacts a message or an answer, or erases an exact text, together with the copies made of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from orchestra.actions.audit import audit
from orchestra.actions.channels.attachments import discard
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.erasure.enqueue import all_locked, cancel_unasked_turns, queue_removal
from orchestra.core.erasure.removal import Removal
from orchestra.core.errors import Invalid
from orchestra.core.people.permissions import Caller
from orchestra.core.types import MASK
from orchestra.live.notifier import MESSAGES, Ring
from orchestra.queries.access import visit
from orchestra.queries.erasure import redaction
from orchestra.queries.erasure.pending import with_its_tasks
from orchestra.queries.erasure.redaction import Original, require_may_erase
from orchestra.store import search
from orchestra.store.tables.approvals import Card
from orchestra.store.tables.inbox import Alert
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import Input, ToolUse, Turn

_REASON = "a message was redacted"


def redact_message(act: Act, caller: Caller, channel: str, message_id: int, erase: Sequence[str] = ()) -> list[int]:
    """Returns the ids of the erasures that are left to do. `erase` has parts that are to go wherever they stand."""
    return _redact(act, lambda: redaction.message_to_redact(act.db, visit(act.db, caller, channel), message_id), erase)


def redact_answer(act: Act, caller: Caller, kind: str, card_id: int, erase: Sequence[str] = ()) -> list[int]:
    return _redact(act, lambda: redaction.answer_to_redact(act.db, caller, kind, card_id), erase)


def _redact(act: Act, find: Callable[[], Original], erase: Sequence[str]) -> list[int]:
    # Under this lock no member leaves and no other redaction runs, so what `find` reads stays true.
    act.lock_directory()
    original = find()
    if original.is_redacted:
        return []
    channel, by = original.visit.channel, original.visit.caller.handle
    for part in erase:
        redaction.require_erasable(part, "erase")
        if part not in original.text.replace("\r\n", "\n"):
            raise Invalid("erase: each must be a part of what is redacted, letter for letter")
    everywhere = Removal([*redaction.credentials_of(act.db, original), *erase], by_a_manager=original.visit.manages)
    tasks = [each.id for each in with_its_tasks(act.db, channel)[1:]] if everywhere.texts else []
    parent = [channel.parent_id] if channel.parent_id and _parent_repeats(act, original) else []
    with all_locked(act, [*parent, channel.id, *tasks]) as rooms:
        room, own = rooms[channel.id], everywhere
        if message := original.message:
            own = _with_own_words(room, replace(own, files=[file["id"] for file in message.attachments or ()]), message)
            _blank_message(room, message, by)
            cancel_unasked_turns(room, by, f"@{by} redacted the message that asked for it", message.lane)
        if original.card:
            _blank_answer(room, original.card, by)
        removals = [(room, replace(own, source=source)) for source in original.sources]
        removals += [(rooms[each], everywhere) for each in tasks]
        removals += [(rooms[each], Removal(words=original.text, is_repeated=True)) for each in parent]
        return [queued for at, removal in removals for queued in queue_removal(at, by, removal, _REASON)]


def _parent_repeats(act: Act, original: Original) -> bool:
    """Whether it is a task's goal or its report, both of which the channel that opened the task holds too."""
    channel, message = original.visit.channel, original.message
    if not (message and message.text):
        return False
    reports = act.db.find(Input, channel_id=channel.parent_id, kind="notice", about=f"the task #{channel.name}")
    return _is_the_goal(message) or any(each.text.endswith(f": {message.text}") for each in reports)


def _is_the_goal(message: Message) -> bool:
    """Every other message of an agent's comes from a turn in its own channel."""
    return message.author_kind == "agent" and message.turn_id is None


def _with_own_words(room: Room, removal: Removal, message: Message) -> Removal:
    """An agent's message was made from a response or a tool call, and a failure's note from its turn's error."""
    if message.author_kind == "agent":
        is_a_report = message.turn_id and room.db.first(ToolUse, turn_id=message.turn_id, name="task_close")
        is_repeated = bool(_is_the_goal(message) or "recipients" in message.routing or is_a_report)
        return replace(removal, words=message.text, turn_id=message.turn_id, is_repeated=is_repeated)
    if message.turn_id and (cause := room.db.one(Turn, id=message.turn_id).error) and cause in message.text:
        return replace(removal, words=cause, turn_id=message.turn_id, is_repeated=True)
    return removal


def _blank_message(room: Room, message: Message, by: str) -> None:
    if _is_the_goal(message) and room.channel.goal == message.text:
        room.reload(room.db.update(room.channel, goal=""))
    search.forget(room.db, [message.id])
    discard(room.db, message_id=message.id)
    room.db.delete(Alert, channel_id=room.id, message_id=message.id)
    room.db.update(message, text="", attachments=None, redacted_by=by)
    room.emit("message.redacted", lane=message.lane, message_id=message.id, message_seq=message.seq, by=by)
    room.act.rings.add(Ring(MESSAGES, room.id))
    detail = {"message": message.id, "seq": message.seq}
    audit(room.act, by, "message.redacted", channel=room.channel.name, subject=message.author, **detail)


def _blank_answer(room: Room, card: Card, by: str) -> None:
    card = room.db.update(room.db.again(card), answer=MASK, redacted_by=by)
    search.index_card(room.db, card)
    room.emit("answer.redacted", lane=card.lane, card_id=card.id, by=by)
    audit(room.act, by, "answer.redacted", channel=room.channel.name, subject=card.decided_by, card=card.id)


def erase_text(act: Act, caller: Caller, channel: str, text: str) -> list[int]:
    """Returns the ids of the erasures that are left to do."""
    act.lock_directory()
    require_may_erase(act.db, at := visit(act.db, caller, channel), text)
    audit(act, caller.handle, "text.erased", channel=at.channel.name, characters=len(text))
    removal = Removal([text], by_a_manager=at.manages)
    with all_locked(act, [each.id for each in with_its_tasks(act.db, at.channel)]) as rooms:
        return [
            each for room in rooms.values() for each in queue_removal(room, caller.handle, removal, "text was erased")
        ]
