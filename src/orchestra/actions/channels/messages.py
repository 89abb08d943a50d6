"""Lets a human post in a channel, mark it as read, and restart an agent."""

from collections.abc import Sequence

from orchestra.actions.approvals.approval_decisions import accept_answer
from orchestra.actions.channels.attachments import claim, summary
from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.channels.close import open_for_message
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.inbox import alert
from orchestra.actions.threads.opening import new_thread
from orchestra.actions.turns.generations import retire_agent
from orchestra.actions.turns.midturn_inputs import defer_or_wake, is_mid_turn
from orchestra.actions.turns.wake import InputContent, open_chain, wake
from orchestra.core.errors import Conflict, Invalid, NotFound
from orchestra.core.messages.routing import Route, Wake, answered_agent
from orchestra.core.names import names_a_thread, tidy_handle
from orchestra.core.people.permissions import Caller
from orchestra.live.notifier import DIRECTORY, Notification
from orchestra.queries.access import channel_access
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.channels.channel_list import attention_topic
from orchestra.queries.channels.message_versions import text_as_posted
from orchestra.queries.channels.messages import posted_view
from orchestra.queries.channels.send_preview import (
    last_agent_in,
    open_questions,
    opens_threads,
    plan_route,
    require_length,
)
from orchestra.schemas import events
from orchestra.schemas.views import PostedView
from orchestra.store.tables import Card, Membership, Message


def post_message(
    ctx: ActionContext,
    caller: Caller,
    channel: str,
    text: str,
    client_id: str | None = None,
    *,
    attachments: Sequence[int] = (),
    reply_to: int | None = None,
    steer: bool = False,
    answers: int | None = None,
    in_new_thread: bool = False,
) -> tuple[PostedView, bool]:
    """Posts a human's message, and wakes the agents that it is for.

    They work in a new thread if that is asked for, or if the channel opens one for each request.

    Returns the message and whether it is new. A retry with the same `client_id` returns the first message.
    """
    if caller.admin and names_a_thread(channel) and not channel_access(ctx.db, caller, channel).is_member:
        # The admin joins the thread's parent, which is a second channel to lock.
        ctx.lock_directory()
    with lock_channel_as(ctx, caller, channel) as locked:
        require_length(text)
        if not (text.strip() or attachments):
            raise Invalid("text: a message cannot be empty")
        attachments = list(dict.fromkeys(attachments))
        sent = {"channel_id": locked.id, "author": caller.handle, "client_id": client_id}
        if client_id and (first := locked.db.first(Message, **sent)):
            _require_same(locked, first, text, attachments, reply_to)
            if in_new_thread and not (first.thread_id or first.redacted_by):
                raise Conflict(f"the client_id {client_id!r} was already used for a message with no thread")
            return posted_view(first, locked.channel.name), False
        open_for_message(locked, caller.handle)
        original = None if reply_to is None else _quotable(locked, reply_to)
        files = claim(locked, caller.handle, attachments)
        membership = _membership(locked, caller)
        last_agent = last_agent_in(locked.db, locked.channel, membership)
        delivery = plan_route(locked.participants_for(text), locked.agents, caller.handle, text, last_agent)
        # A host fetches files only at the start of a turn, so a message that has any must wait for a new turn.
        has_files = bool(files or (original and original.attachments))
        question = _question(locked, caller, answers, text, delivery.route) if answers and text.strip() else None
        if question:
            delivery = delivery.as_answer_to(question.agent, wakes_it=has_files)
        steered = [agent for agent in delivery.woke if steer and not has_files and is_mid_turn(locked, agent)]
        is_request = bool(delivery.wakes) and not (question or steered)
        is_root = in_new_thread or (is_request and opens_threads(locked.channel))
        chain_id = open_chain(locked, caller.handle).id if delivery.wakes and not is_root else None
        message = locked.post(
            caller.handle,
            "human",
            text,
            client_id=client_id,
            reply_to=reply_to,
            attachments=[summary(file) for file in files] or None,
            chain_id=chain_id,
            notified=list(delivery.route.notified),
            woke=delivery.woke,
            steered=steered,
            unknown_mentions=list(delivery.route.unknown),
            not_allowed=delivery.not_allowed,
            answered=[question.agent] if question else [],
            question=[str(question.id)] if question else [],
        )
        for file in files:
            locked.db.update(file, message_id=message.id)
        # A follow-up goes to the same agent, even if that one is stopped before it replies.
        spoken_to = [question.agent] if question else delivery.woke
        last_agent = spoken_to[0] if len(spoken_to) == 1 else membership.last_agent
        locked.db.update(membership, read_seq=message.seq, last_agent=last_agent)
        if question:
            accept_answer(locked, caller, question, text)
        locked.update_memberships_for(message, delivery.route)
        alert(locked, "mention", delivery.route.notified, message)
        if is_root:
            message = _start_thread(locked, message, delivery.wakes)
        elif chain_id:
            for each in delivery.wakes:
                deliver = defer_or_wake if each.agent in steered else wake
                deliver(locked, each, chain_id, InputContent(caller.handle, message.id))
        return posted_view(message, locked.channel.name), True


def _start_thread(locked: LockedChannel, root: Message, wakes: Sequence[Wake]) -> Message:
    """Opens a thread on a human's new message, and wakes in it the agents that the message is for."""
    with new_thread(locked, root, root.author) as thread:
        if wakes:
            chain = open_chain(thread, root.author)
            locked.db.update(root, chain_id=chain.id)
            for each in wakes:
                wake(thread, each, chain.id, InputContent(root.author, root.id))
    return locked.db.one(Message, id=root.id)


def mark_read(ctx: ActionContext, caller: Caller, channel: str, seq: int) -> None:
    seen = channel_access(ctx.db, caller, channel)
    membership = ctx.db.lock(Membership, channel_id=seen.channel.id, human=caller.handle)
    if membership and membership.read_seq < seq:
        ctx.db.update(membership, read_seq=min(seq, seen.channel.seq))
        ctx.notifications.add(Notification(attention_topic(caller.handle)))


def restart_agent(ctx: ActionContext, caller: Caller, channel: str, agent: str) -> None:
    with lock_channel_as(ctx, caller, channel) as locked:
        retire_agent(locked, on_roster(locked, agent), f"restarted by @{caller.handle}")


def on_roster(locked: LockedChannel, typed: str) -> str:
    """Returns the normalised handle of an agent on the roster, or raises `NotFound`."""
    if (handle := tidy_handle(typed)) not in locked.agents:
        raise NotFound(f"there is no agent {handle[:40]!r} in this channel")
    return handle


def _question(locked: LockedChannel, caller: Caller, card_id: int, text: str, route: Route) -> Card | None:
    """Returns the open question with this id, if the message counts as an answer to it."""
    for card in open_questions(locked.db, locked.access_of(caller)):
        if card.id == card_id and card.expires_at > locked.now:
            return card if answered_agent(locked.participants, text, route, [card.agent]) else None
    return None


def _quotable(locked: LockedChannel, message_id: int) -> Message:
    """Returns the message to quote, which must be in the front lane because every member reads the quote."""
    if (original := locked.db.first(Message, id=message_id, channel_id=locked.id, lane="front")) is None:
        raise Invalid(f"reply_to: there is no message {message_id} in this channel's front lane")
    return original


def _require_same(
    locked: LockedChannel, first: Message, text: str, attachments: list[int], reply_to: int | None
) -> None:
    """Raises `Conflict` if a retry differs from the first message. A redacted one leaves nothing to compare."""
    if first.redacted_by:
        return
    if text not in (first.text, text_as_posted(locked.db, first)):
        raise Conflict(f"the client_id {first.client_id!r} was already used for other text")
    if ([each["id"] for each in first.attachments or ()], first.reply_to) != (attachments, reply_to):
        raise Conflict(f"the client_id {first.client_id!r} was already used with other attachments or another quote")


def _membership(locked: LockedChannel, caller: Caller) -> Membership:
    """Returns the caller's membership, with which they follow a thread.

    An admin who is no member joins the channel, so that agents know of them and can answer.
    """
    if membership := locked.db.first(Membership, channel_id=locked.id, human=caller.handle):
        return membership
    if caller.handle in locked.members:
        locked.follow([caller.handle])
        return locked.db.one(Membership, channel_id=locked.id, human=caller.handle)
    if is_thread(locked.channel):
        with lock_channel(locked.ctx, home_id(locked.channel)) as parent:
            _membership(parent, caller)
        locked.reload(locked.channel)
        return _membership(locked, caller)
    membership = locked.db.insert(Membership, channel_id=locked.id, human=caller.handle)
    locked.reload(locked.channel)
    locked.emit(events.ChannelUpdated(by=caller.handle, changed=["members"]))
    locked.audit(caller.handle, "channel.joined")
    locked.ctx.notifications.add(Notification(DIRECTORY))
    return membership
