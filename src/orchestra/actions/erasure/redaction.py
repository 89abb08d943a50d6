"""Redacts a message or an answer, or erases an exact text, together with the copies made of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestra.actions.audit import audit
from orchestra.actions.channels.attachments import discard
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.erasure.enqueue import (
    all_locked,
    cancel_unasked_turns,
    queue_removal,
    queue_search,
    with_passed_on_files,
)
from orchestra.actions.erasure.other_channels import erase_copies_elsewhere, removed_by
from orchestra.actions.erasure.reply_sources import withdraw_sources
from orchestra.core.erasure.removal import Removal
from orchestra.core.errors import Invalid
from orchestra.core.people.permissions import Caller
from orchestra.core.types import MASK, CardKind
from orchestra.live.notifier import MESSAGES, Notification
from orchestra.queries.access import channel_access
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.erasure import redaction
from orchestra.queries.erasure.pending import with_its_tasks
from orchestra.queries.erasure.redaction import Original, require_may_erase
from orchestra.queries.threads.listing import has_threads
from orchestra.schemas import events
from orchestra.store import search
from orchestra.store.tables import Alert, Card, Input, Message, MessageVersion, ToolUse, Turn

_REASON = "a message was redacted"
# Removals, each with the id of its channel.
_ByChannel = Sequence[tuple[int, Removal]]


def redact_message(
    ctx: ActionContext, caller: Caller, channel: str, message_id: int, erase: Sequence[str] = ()
) -> list[int]:
    """Redacts a message, and returns the ids of the erasures queued for its copies.

    `erase` lists parts of the message that are also to be erased wherever else they occur.
    """
    ctx.lock_directory()
    return _redact(ctx, redaction.message_to_redact(ctx.db, channel_access(ctx.db, caller, channel), message_id), erase)


def redact_answer(
    ctx: ActionContext, caller: Caller, kind: CardKind, card_id: int, erase: Sequence[str] = ()
) -> list[int]:
    ctx.lock_directory()
    return _redact(ctx, redaction.answer_to_redact(ctx.db, caller, kind, card_id), erase)


def _redact(ctx: ActionContext, original: Original, erase: Sequence[str]) -> list[int]:
    """Redacts an original that was read under the directory lock, so no member has left or redacted it since."""
    if original.is_redacted:
        return []
    channel, by = original.access.channel, original.access.caller.handle
    for part in erase:
        redaction.require_erasable(part, "erase")
        if part not in original.text.replace("\r\n", "\n"):
            raise Invalid("erase: each must be a part of what is redacted, letter for letter")
    everywhere = Removal([*redaction.credentials_of(ctx.db, original), *erase], by_a_manager=original.access.manages)
    home = home_id(channel)
    homes = [each.id for each in with_its_tasks(ctx.db, channel)] if everywhere.texts else [home]
    own_ids = original.channel_ids
    parent = [channel.parent_id] if channel.parent_id and _parent_repeats(ctx, original) else []
    with all_locked(ctx, {*parent, *homes, *own_ids}) as locked_channels:
        # A thread's commit may have read the message, and must have stored its copy before the search begins.
        ctx.lock_thread_rows(home)
        locked, own = locked_channels[channel.id], everywhere
        if message := original.message:
            files = [file["id"] for file in message.attachments or ()]
            own = _with_own_words(locked, with_passed_on_files(ctx, replace(own, files=files), files), message)
            _blank_message(locked, message, by)
            because = f"@{by} redacted the message that asked for it"
            for each in own_ids:
                cancel_unasked_turns(locked_channels[each], by, because, message.lane)
        if original.card:
            _blank_answer(locked, original.card, by)
        copies = [replace(own, source=source) for source in original.sources]
        removals = [(channel.id, removal) for removal in copies]
        removals += [(each, removal.for_other_threads()) for each in own_ids[1:] for removal in copies]
        removals += [(each, everywhere) for each in homes if everywhere.texts and each != channel.id]
        removals += [(each, Removal(words=original.text, is_repeated=True)) for each in parent]
        searches = [(home, removal.for_other_threads()) for removal in copies]
        searches += [(each, everywhere) for each in homes if each != home]
        queued = _queue_all(locked_channels, by, removals, searches, _REASON)
    return queued + erase_copies_elsewhere(ctx, by, homes, removed_by([everywhere, *copies]))


def _queue_all(
    channels: Mapping[int, LockedChannel], by: str, removals: _ByChannel, searches: _ByChannel, reason: str
) -> list[int]:
    """Queues removals, and after them searches in those channels that have threads. Returns the erasures' ids."""
    queued = [each for id, removal in removals for each in queue_removal(channels[id], by, removal, reason)]
    return queued + [queue_search(channels[id], by, it) for id, it in searches if has_threads(channels[id].db, id)]


def _parent_repeats(ctx: ActionContext, original: Original) -> bool:
    """Returns whether the original is a task's goal or report, both of which the parent channel holds too."""
    channel, message = original.access.channel, original.message
    if is_thread(channel) or not (message and message.text):
        return False
    reports = ctx.db.find(Input, channel_id=channel.parent_id, kind="notice", about=f"the task #{channel.name}")
    return _is_the_goal(message) or any(each.text.endswith(f": {message.text}") for each in reports)


def _is_the_goal(message: Message) -> bool:
    """Returns whether a message is a task's goal, which is the only message of an agent's that has no turn."""
    return message.author_kind == "agent" and message.turn_id is None


def _with_own_words(locked: LockedChannel, removal: Removal, message: Message) -> Removal:
    """Extends a removal to the text that a message was made from.

    An agent's message was made from a response or a tool call, and a failure's note from its turn's error.
    """
    if message.author_kind == "agent":
        is_a_report = message.turn_id and locked.db.first(ToolUse, turn_id=message.turn_id, name="task_close")
        is_repeated = bool(_is_the_goal(message) or "recipients" in message.routing or is_a_report)
        return replace(removal, words=message.text, turn_id=message.turn_id, is_repeated=is_repeated)
    if message.note == "failure" and (cause := locked.db.one(Turn, id=message.turn_id).error):
        return replace(removal, words=cause, turn_id=message.turn_id, is_repeated=True)
    return removal


def _blank_message(locked: LockedChannel, message: Message, by: str) -> None:
    if _is_the_goal(message) and not is_thread(locked.channel) and locked.channel.goal == message.text:
        locked.reload(locked.db.update(locked.channel, goal=""))
    search.forget(locked.db, [message.id])
    discard(locked.db, message_id=message.id)
    locked.db.delete(MessageVersion, message_id=message.id)
    locked.db.delete(Alert, channel_id=locked.id, message_id=message.id)
    locked.db.update(message, text="", note=None, link=None, attachments=None, sources=None, redacted_by=by)
    withdraw_sources(locked, message, by)
    locked.emit(events.MessageRedacted(message_id=message.id, message_seq=message.seq, by=by), lane=message.lane)
    locked.ctx.notifications.add(Notification(MESSAGES, locked.id))
    locked.audit(by, "message.redacted", subject=message.author, message=message.id, seq=message.seq)


def _blank_answer(locked: LockedChannel, card: Card, by: str) -> None:
    card = locked.db.update(locked.db.again(card), answer=MASK, redacted_by=by)
    search.index_card(locked.db, card)
    locked.emit(events.AnswerRedacted(card_id=card.id, by=by), lane=card.lane)
    locked.audit(by, "answer.redacted", subject=card.decided_by, card=card.id)


def erase_text(ctx: ActionContext, caller: Caller, channel: str, text: str) -> list[int]:
    """Queues the erasure of an exact text from a channel, its threads and its tasks, and returns the erasures' ids.

    Asked in a thread, it does the same for the thread's channel, since agents read across its threads.
    """
    ctx.lock_directory()
    require_may_erase(ctx.db, at := channel_access(ctx.db, caller, channel), text)
    audit(ctx, caller.handle, "text.erased", channel=at.channel.name, characters=len(text))
    removal = Removal([text], by_a_manager=at.manages)
    with all_locked(ctx, [each.id for each in with_its_tasks(ctx.db, at.channel)]) as channels:
        removals = [(each, removal) for each in channels]
        queued = _queue_all(channels, caller.handle, removals, removals, "text was erased")
    return queued + erase_copies_elsewhere(ctx, caller.handle, channels, removed_by([removal]))
