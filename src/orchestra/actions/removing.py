"""Redacts a message, deletes a channel, or lets old text expire.

Each takes the text from its readers in one short commit, and leaves an `Erasure` for the copies. It also retires the
channel's generations, since their hosts hold histories and transcripts.
"""

import json
from datetime import datetime

from orchestra.actions.act import Act
from orchestra.actions.attachments import discard
from orchestra.actions.audit import audit
from orchestra.actions.budgets import detach_tasks
from orchestra.actions.closing import close
from orchestra.actions.entering import entered, locked
from orchestra.actions.generations import retire
from orchestra.actions.room import Room
from orchestra.actions.telling import excerpt_of
from orchestra.core.access import OPERATOR, Caller, require_manager
from orchestra.core.errors import NotFound
from orchestra.feed.access import admit
from orchestra.feed.bell import MESSAGES, Ring
from orchestra.feed.erasures import ERASURES, hosts_that_had
from orchestra.feed.messages import message_view
from orchestra.schemas.views import MessageView
from orchestra.store import search
from orchestra.store.attention import Alert
from orchestra.store.automation import Delivery, IncomingWebhook, OutgoingWebhook, Schedule
from orchestra.store.directory import Membership
from orchestra.store.erasures import Erasure, ErasureKind
from orchestra.store.projects import Workspace
from orchestra.store.work import Generation, Message, Turn


def redact(act: Act, caller: Caller, channel: str, message_id: int) -> MessageView:
    with entered(act, caller, channel) as room:
        message = room.db.first(Message, id=message_id, channel_id=room.id)
        if message is None or not admit(room.db, caller, room.channel, channel).reads(message.lane):
            raise NotFound(f"there is no message {message_id} in this channel")
        if message.author != caller.handle:
            require_manager(caller, room.channel.owner, "redact someone else's message")
        if message.redacted_by is None:
            sealed = act.vault.seal(json.dumps(_held_by(room, message)))
            _erase_copies(room, "message", caller, message.created_at, message_id=message.id, sealed_text=sealed)
            _retire_all(room, "a message was redacted")
            # A task's first message is also its goal.
            if room.channel.opened_by and room.channel.goal == message.text:
                room.reload(room.db.update(room.channel, goal=""))
            search.forget(room.db, [message.id])
            discard(room.db, message_id=message.id)
            room.db.delete(Alert, channel_id=room.id, message_id=message.id)
            message = room.db.update(message, text="", attachments=None, redacted_by=caller.handle)
            announce(room, message, caller.handle)
            detail = {"message": message.id, "seq": message.seq}
            audit(act, caller.handle, "message.redacted", channel=room.channel.name, subject=message.author, **detail)
        return message_view(message, room.channel.name)


def announce(room: Room, message: Message, by: str) -> None:
    room.emit("message.redacted", lane=message.lane, message_id=message.id, message_seq=message.seq, by=by)
    room.act.rings.add(Ring(MESSAGES, room.id))


def delete_channel(act: Act, caller: Caller, name: str) -> None:
    act.lock_directory()
    with entered(act, caller, name) as room:
        require_manager(caller, room.channel.owner, "delete the channel")
        if room.channel.status == "open":
            close(room, caller.handle, "canceled", "")
        name = room.channel.name
        audit(act, caller.handle, "channel.deleted", channel=name, owner=room.channel.owner)
        _tell_hosts(room, "channel", caller)
        blank: dict[str, object] = {"goal": "", "context": "", "projects": [], "applied": []}
        room.reload(room.db.update(room.channel, name=f"{name}~{room.id}", deleted_at=act.now, **blank))
        _add(room, "channel", caller, act.now)
        for table in (Membership, Workspace, Delivery, OutgoingWebhook, IncomingWebhook, Schedule):
            room.db.delete(table, channel_id=room.id)
        discard(room.db, channel_id=room.id)
    detach_tasks(act, room.id)


def expire(act: Act, channel_id: int, before: datetime, *, has_any: bool) -> None:
    with locked(act, channel_id) as room:
        if has_any and room.channel.deleted_at is None:
            _erase_copies(room, "old", OPERATOR, before)
            _retire_all(room, "old messages expired")
            audit(act, OPERATOR.handle, "channel.expired", channel=room.channel.name, before=f"{before:%Y-%m-%d}")
        else:
            room.reload(room.db.update(room.channel, erased_until=before))


def _held_by(room: Room, message: Message) -> dict[str, object]:
    """A prompt names a message's files, and may quote the start of each. A failed turn holds part of its note."""
    files = message.attachments or []
    texts = [message.text]
    if message.author_kind == "system" and message.turn_id:
        cause = room.db.one(Turn, id=message.turn_id).error
        texts += [cause] if cause and cause in message.text else []
    for file in files:
        texts += [f"Attachment {file['id']}: {file['name']}", file["name"], excerpt_of(room.db, file["id"])]
    return {"texts": texts, "files": [file["id"] for file in files]}


def _erase_copies(room: Room, kind: ErasureKind, caller: Caller, at: datetime, **values: object) -> None:
    _add(room, kind, caller, at, **values)
    _tell_hosts(room, kind, caller)


def _tell_hosts(room: Room, kind: ErasureKind, caller: Caller) -> None:
    for host in hosts_that_had(room.db, room.id):
        # Nothing new has reached a host that still has one to do.
        if room.db.first(Erasure, channel=room.channel.name, host=host, kind=kind) is None:
            _add(room, kind, caller, room.now, host=host)


def _add(room: Room, kind: ErasureKind, caller: Caller, at: datetime, **values: object) -> None:
    room.db.insert(Erasure, kind=kind, channel_id=room.id, channel=room.channel.name, by=caller.handle, at=at, **values)
    room.act.rings.add(Ring(ERASURES))


def _retire_all(room: Room, reason: str) -> None:
    for generation in room.db.find(Generation, channel_id=room.id, retired_at=None):
        retire(room, generation, reason)
