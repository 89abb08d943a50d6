"""Keeps the columns by which boards and unread counts find a few threads among thousands.

They are derived again from a thread's newest messages in each commit that could change them, so no action sets them.
"""

from collections.abc import Sequence, Set

from orchestra.actions.context import ActionContext
from orchestra.core.threads import Remark, Unanswered, unanswered_in
from orchestra.live.notifier import Notification
from orchestra.queries.channels.channel_list import attention_topic
from orchestra.queries.channels.messages import newest_first
from orchestra.queries.threads.replies import is_reply
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Membership, Message, Turn

_CHANGES = {
    "channel.created",
    "channel.closed",
    "channel.reopened",
    "message.posted",
    "message.redacted",
    "text.erased",
    "agent.turn_retried",
}
# How far back a failure is looked for. Agents that have written this much since have gone on without it.
_NEWEST_MESSAGES = 30


def add_follower(ctx: ActionContext, thread: Channel, human: str, *, read_seq: int) -> None:
    """Makes a member of a locked thread's parent follow it. Replies after `read_seq` are unread for them."""
    ctx.db.insert(
        Membership,
        channel_id=thread.id,
        human=human,
        read_seq=read_seq,
        parent_id=thread.parent_id,
        last_message_id=thread.last_message_id,
        reply_seq=thread.front_seq,
    )
    ctx.notifications.add(Notification(attention_topic(human)))


def track_board_columns(ctx: ActionContext, thread: Channel, event_kinds: Set[object]) -> Channel:
    """Updates a locked thread and its followers after events of these kinds, and returns the thread's new row."""
    return thread if _CHANGES.isdisjoint(event_kinds) else refresh_board_columns(ctx, thread)


def refresh_board_columns(ctx: ActionContext, thread: Channel) -> Channel:
    newest = newest_first(ctx.db, thread.id, "front", after=0, before=thread.seq + 1, limit=_NEWEST_MESSAGES)
    reply = next(filter(is_reply, newest), None)
    last_id = reply.id if reply else thread.last_message_id or thread.root_message_id
    if last_id != thread.last_message_id:
        for follower in ctx.db.find(Membership, channel_id=thread.id):
            ctx.db.update(follower, last_message_id=last_id, reply_seq=reply.seq if reply else 0)
            ctx.notifications.add(Notification(attention_topic(follower.human)))
    unanswered = _unanswered(ctx.db, newest) if thread.status == "open" else None
    return ctx.db.update(thread, last_message_id=last_id, unanswered=unanswered)


def _unanswered(db: Reader, newest: Sequence[Message]) -> Unanswered | None:
    noted = tuple(message.turn_id for message in newest if message.note == "failure" and message.turn_id)
    failed = {turn.id: turn for turn in db.find(Turn, id=noted)} if noted else {}

    def remark(message: Message) -> Remark:
        if message.note == "failure" and (turn := failed.get(message.turn_id or 0)):
            return Remark("system", turn.agent, is_open_failure=not (turn.retried_as or turn.askers))
        return Remark(message.author_kind, message.author, message.text)

    return unanswered_in(map(remark, newest))
