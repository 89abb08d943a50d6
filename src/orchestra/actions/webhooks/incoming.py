"""Creates incoming webhooks and their secrets, and receives what programs post to them."""

import math
import secrets
from datetime import datetime

from orchestra.actions import automation
from orchestra.actions.channels.attachments import summary
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.close import open_for_message
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.network import take_in_outside_text
from orchestra.actions.turns.wake import InputContent, open_chain, wake
from orchestra.actions.webhooks.body_files import store_body
from orchestra.actions.webhooks.incoming_changes import columns_of
from orchestra.core import limits
from orchestra.core.automation import BUSY_WEBHOOK_THREADS, admit_post
from orchestra.core.errors import Conflict, Invalid, Throttled, Unauthenticated
from orchestra.core.messages.routing import ReplyPath, Wake
from orchestra.core.names import thread_name
from orchestra.core.people.permissions import Caller
from orchestra.core.webhooks.bodies import BodyFile
from orchestra.queries.access import digest
from orchestra.queries.automation import named, target_of
from orchestra.queries.channels.send_preview import opens_threads
from orchestra.queries.forge_watches import is_followed
from orchestra.queries.spending.unattended import busy_threads_of, posts_by_turn
from orchestra.schemas.automation import IncomingSpec, Received
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, IncomingWebhook, Input, Message, Turn


class TooFast(Throttled):
    def __init__(self, wait_s: float) -> None:
        self.wait_s = math.ceil(wait_s)
        most = limits.WEBHOOK_POSTS_PER_MINUTE
        super().__init__(f"a webhook takes at most {most} posts a minute; try again in {self.wait_s} s")


def create_incoming(
    ctx: ActionContext, caller: Caller, channel: str, spec: IncomingSpec, secret: str | None = None
) -> tuple[IncomingWebhook, str]:
    """Creates an incoming webhook, and returns it with its secret, of which only a hash is stored."""
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        automation.require_wakeable(locked, "wakes", spec.wakes)
        secret = _secret(ctx, secret)
        columns = columns_of(ctx, spec, None)
        return automation.add(locked, caller, IncomingWebhook, **columns, digest=digest(secret)), secret


def replace_incoming_secret(
    ctx: ActionContext, caller: Caller, channel: str, name: str, secret: str | None = None
) -> tuple[IncomingWebhook, str]:
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        old, secret = named(locked.db, IncomingWebhook, locked.channel, name), _secret(ctx, secret)
        return automation.update(locked, caller, IncomingWebhook, old, {"digest": digest(secret)})[0], secret


def webhook_with(db: Reader, secret: str) -> IncomingWebhook:
    if (webhook := db.first(IncomingWebhook, digest=digest(secret))) is None:
        raise Unauthenticated("no webhook has this secret; it may have been replaced or revoked")
    return webhook


def earlier_post(
    db: Reader, webhook: IncomingWebhook, text: str | None, key: str | None, now: datetime
) -> Received | None:
    """Returns the earlier answer if a post repeats an idempotency key, or None if the post may go ahead.

    Raises if the webhook is paused or over its rate limit. It is called first without a lock, and with no `text`
    before the body is parsed, so a flood costs only reads.
    """
    sent = {"channel_id": webhook.channel_id, "author": "system", "client_id": _client_id(webhook, key)}
    if key and (first := db.first(Message, **sent)):
        if text not in (None, first.text) and not first.redacted_by:
            raise Conflict(f"the idempotency key {key!r} was already used for other text")
        return _received(first, db.one(Channel, id=first.channel_id), repeated=True)
    if webhook.paused:
        raise Conflict("the webhook is paused")
    if wait_s := _bucket(webhook, now)[1]:
        raise TooFast(wait_s)
    return None


def receive(
    ctx: ActionContext,
    secret: str,
    text: str,
    key: str | None = None,
    body: BodyFile | None = None,
    *,
    matched: bool = True,
    polled: frozenset[str] = frozenset(),
) -> Received:
    """Posts a webhook's text to its channel, with its `body` attached.

    Mentions in the text have no effect: it wakes only the agent that the webhook names, and notifies nobody. A post
    that has not `matched` the webhook's conditions is only for humans to see. So is one whose `polled` commit or pull
    request is followed here, since the poll that it brings forward wakes the agent that published.
    """
    with lock_channel(ctx, webhook_with(ctx.db, secret).channel_id) as locked:
        webhook = webhook_with(locked.db, secret)
        if earlier := earlier_post(locked.db, webhook, text, key, locked.now):
            return earlier
        open_for_message(locked, "system")
        if matched and polled and webhook.wakes:
            matched = not is_followed(locked.db, ctx.vault, locked.id, polled, locked.now)
        agent = target_of(locked.db, locked.channel, webhook, webhook.wakes)[0] if webhook.wakes and matched else None
        in_new_thread = bool(agent) and _opens_thread(locked, webhook)
        full_turn_id = _last_of_full_backlog(locked, webhook, agent) if agent and not in_new_thread else None
        agent = None if full_turn_id else agent
        file = store_body(locked, webhook, body) if body else None
        message = locked.post(
            "system",
            "system",
            text,
            source=webhook.name,
            is_unmatched=not matched,
            client_id=_client_id(webhook, key),
            attachments=[summary(file)] if file else None,
            woke=[agent] if agent else [],
        )
        if file:
            locked.db.update(file, message_id=message.id)
        take_in_outside_text(locked, "webhook", webhook.name)
        with automation.place_of_work(locked, message if in_new_thread else None) as place:
            turn_id = _wake(place, webhook, agent, message) if agent else full_turn_id
        if full_turn_id:
            _announce_full_backlog(locked, webhook, full_turn_id, message)
        is_light = not matched and not (file and file.size > limits.UNMATCHED_POST_BYTES)
        locked.db.update(
            webhook,
            last_post_at=locked.now,
            owed_s=_bucket(webhook, locked.now, is_light=is_light)[0],
            turn_id=webhook.turn_id if in_new_thread or not matched else turn_id,
        )
        return _received(locked.db.one(Message, id=message.id), locked.channel, repeated=False)


def _opens_thread(locked: LockedChannel, webhook: IncomingWebhook) -> bool:
    """Returns whether a post gets a thread. In a flood it does not, so that the threads and workspaces stay few."""
    wants_one = webhook.thread or opens_threads(locked.channel)
    return wants_one and busy_threads_of(locked.db, webhook) < BUSY_WEBHOOK_THREADS


def _wake(locked: LockedChannel, webhook: IncomingWebhook, agent: str, message: Message) -> int:
    """Wakes an agent with a webhook's post, and returns the turn's id.

    Posts share a turn that has not started. A held turn takes only its own chain's inputs, so they reuse that chain
    until the turn is full.
    """
    owner = locked.channel.owner
    last = next((turn for turn in _unstarted(locked, agent) if turn.id == webhook.turn_id), None)
    if last and posts_by_turn(locked.db, [last.id]).get(last.id, 0) < limits.POSTS_PER_TURN:
        chain_id = last.chain_id
    else:
        chain_id = open_chain(locked, owner, unattended=True).id
    about = "a post to the channel" + ("" if agent == webhook.wakes else f", meant for {webhook.wakes}")
    content = InputContent(webhook.name, message.id, webhook.prompt, about)
    return wake(locked, Wake(agent, "webhook", ReplyPath((owner,))), chain_id, content).id


def _unstarted(locked: LockedChannel, agent: str) -> list[Turn]:
    return locked.unfinished(agent=agent, started_at=None, unattended=True)


def _last_of_full_backlog(locked: LockedChannel, webhook: IncomingWebhook, agent: str) -> int | None:
    """Returns the id of the last turn that has a webhook's posts, if no more of them may wait for the agent."""
    posts = posts_by_turn(locked.db, [turn.id for turn in _unstarted(locked, agent)], webhook.name)
    return max(posts) if sum(posts.values()) >= limits.WAITING_POSTS else None


def _announce_full_backlog(locked: LockedChannel, webhook: IncomingWebhook, turn_id: int, first: Message) -> None:
    """Tells the channel, and the agent in its last waiting turn, that posts no longer wake it. It does so only once."""
    if locked.db.first(Input, turn_id=turn_id, kind="notice", sender=webhook.name):
        return
    agent, waiting = locked.db.one(Turn, id=turn_id).agent, f"{limits.WAITING_POSTS:,} posts of {webhook.name}"
    locked.note(
        f"{waiting} are waiting for @{agent}. Until it catches up, further ones are kept here but do not wake it."
    )
    text = f"{waiting} were waiting, so those from seq {first.seq} on did not wake you. read_transcript has them."
    notice = vars(InputContent(webhook.name, text=text, about="further posts"))
    locked.db.insert(
        Input, channel_id=locked.id, agent=agent, turn_id=turn_id, kind="notice", created_at=locked.now, **notice
    )


def _bucket(webhook: IncomingWebhook, now: datetime, *, is_light: bool = False) -> tuple[float, float]:
    weight = limits.UNMATCHED_POST_WEIGHT if is_light else 1
    return admit_post(webhook.owed_s, (now - (webhook.last_post_at or now)).total_seconds(), weight)


def _client_id(webhook: IncomingWebhook, key: str | None) -> str | None:
    return f"webhook/{webhook.id}/{key}" if key else None


def _received(message: Message, channel: Channel, *, repeated: bool) -> Received:
    woke, thread = message.routing.get("woke", []), thread_name(channel.name, message.id) if message.thread_id else None
    matched = not message.is_unmatched
    return Received(id=message.id, seq=message.seq, woke=woke, matched=matched, repeated=repeated, thread=thread)


def _secret(ctx: ActionContext, chosen: str | None) -> str:
    """Returns a new secret, or the one that a crew file chose."""
    if chosen and ctx.db.first(IncomingWebhook, digest=digest(chosen)):
        raise Invalid.at("secret", "another webhook has the same one. Give each its own")
    return chosen or f"orc_hook_{secrets.token_urlsafe(32)}"
