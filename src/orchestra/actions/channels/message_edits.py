"""Lets a human change the text of their own message. An edit wakes nobody, and changes no routing.

An input refers to its message, so an agent that has yet to read one gets the new text with no further work.
`actions/turns/edit_notices.py` tells the others.
"""

from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.core import limits
from orchestra.core.errors import Clash, Conflict, Forbidden, Invalid
from orchestra.core.people.permissions import Caller, may_use
from orchestra.live.notifier import MESSAGES, Notification
from orchestra.queries.access import channel_access
from orchestra.queries.channels.ancestors import home_of
from orchestra.queries.channels.message_versions import given_midway
from orchestra.queries.channels.messages import message_in, message_view
from orchestra.queries.channels.send_preview import require_length
from orchestra.schemas import events
from orchestra.schemas.views import MessageView
from orchestra.store import search
from orchestra.store.tables import Card, EventRow, Input, Message, MessageVersion, Turn
from orchestra.text.cards import late_answer


def edit_message(
    ctx: ActionContext, caller: Caller, channel: str, message_id: int, text: str, seen: str | None = None
) -> MessageView:
    """Replaces a message's text, and keeps the old one as an earlier version. The same text again changes nothing.

    If `seen` is given and the message no longer reads so, it raises `Clash`.
    """
    # A root message's thread is a second channel to lock. Only its event is left out if it opens meanwhile.
    if thread_id := message_in(ctx.db, channel_access(ctx.db, caller, channel), message_id).thread_id:
        ctx.lock_directory()
    with lock_channel_as(ctx, caller, channel) as locked:
        message = message_in(locked.db, locked.access_of(caller), message_id)
        _require_editable(locked, caller, message)
        require_length(text)
        if not text.strip() and (not message.attachments or "question" in message.routing):
            raise Invalid.at("text", "a message cannot be empty. To remove it, redact it")
        if _tidy(text) == _tidy(message.text):
            return message_view(message, locked.channel.name)
        if seen is not None and _tidy(seen) != _tidy(message.text):
            raise Clash(["text"], {"text": message.text})
        if message.edits >= limits.MESSAGE_EDITS:
            raise Conflict(f"a message can be edited at most {limits.MESSAGE_EDITS} times; write a new one")
        message = _replace_text(locked, message, text)
        if thread_id:
            with lock_channel(ctx, thread_id) as thread:
                _announce(thread, message)
        return message_view(message, locked.channel.name)


def _require_editable(locked: LockedChannel, caller: Caller, message: Message) -> None:
    if (message.author, message.author_kind) != (caller.handle, "human"):
        raise Forbidden("only its author may edit a message")
    if message.redacted_by:
        raise Conflict("that message has been redacted")
    if (status := home_of(locked.db, locked.channel).status) != "open":
        raise Conflict(f"the channel is {status}")
    # Otherwise someone who has lost the use of an agent could still instruct it, through a message that waits for it.
    for agent in (*message.routing.get("woke", ()), *message.routing.get("answered", ())):
        if agent in locked.agents and not may_use(caller.handle, locked.agents[agent].users):
            raise Forbidden(f"that message is for @{agent}, and you are no longer one of its users")
    closing = {"channel_id": locked.id, "kind": "channel.closed", "at": message.created_at}
    if locked.channel.opened_by and locked.db.first(EventRow, **closing):
        raise Conflict("that message closed the task, and has been passed on as its report")


def _replace_text(locked: LockedChannel, old: Message, text: str) -> Message:
    db = locked.db
    read_by = given_midway(db, old)
    for card_id in old.routing.get("question", ()):
        read_by |= _replace_answer(locked, db.one(Card, id=int(card_id)), text)
    search.forget(db, [old.id])
    message = db.update(old, text=text, edits=old.edits + 1, edited_at=locked.now)
    search.index(db, message)
    _announce(locked, message)
    db.insert(
        MessageVersion,
        channel_id=locked.id,
        message_id=old.id,
        number=old.edits,
        author=old.author,
        text=old.text,
        posted_at=old.created_at,
        written_at=old.edited_at or old.created_at,
        replaced_seq=locked.seq,
        read_by=sorted(read_by),
    )
    return message


def _announce(locked: LockedChannel, message: Message) -> None:
    locked.emit(events.MessageEdited(message_id=message.id, by=message.author))
    locked.reload(locked.db.update(locked.channel, edited_seq=locked.seq))
    locked.ctx.notifications.add(Notification(MESSAGES, locked.id))


def _replace_answer(locked: LockedChannel, card: Card, text: str) -> set[str]:
    """Gives the question that a message answered the new text, and returns its agent if that has had the old one."""
    card = locked.db.update(card, answer=text)
    search.index_card(locked.db, card)
    if not card.spent:
        return set()
    # An answer that came too late for its turn is an input with a text of its own, which a retry would copy.
    late = locked.db.find(Input, channel_id=locked.id, agent=card.agent, card_id=card.id)
    for each in late:
        locked.db.update(each, text=late_answer(card))
    turns = locked.db.find(Turn, id=tuple(each.turn_id for each in late if each.turn_id))
    return {card.agent} if not late or any(turn.prompt_id for turn in turns) else set()


def _tidy(text: str) -> str:
    """Drops what a browser's text box changes by itself."""
    return text.replace("\r\n", "\n").rstrip()
