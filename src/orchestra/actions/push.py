"""Stores browsers' Web Push subscriptions, and the pushes that are still to be sent to them."""

import base64
from contextlib import suppress
from datetime import timedelta

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from orchestra.actions.context import ActionContext
from orchestra.core.errors import Unauthenticated, Unavailable
from orchestra.core.people.permissions import Caller
from orchestra.core.push import SUBSCRIPTIONS, wait_after
from orchestra.queries.access import digest
from orchestra.schemas.inbox import NewSubscription
from orchestra.store.tables import Push, PushKey, Subscription, Token


def server_key(ctx: ActionContext) -> str:
    """Returns the server's public Web Push key, which is created on first use and again if the secret key was lost.

    A subscription works only with the key that it was made for, so creating a key deletes all subscriptions.
    """
    if public := _usable_key(ctx):
        return public
    ctx.lock_directory()
    return _usable_key(ctx) or _new_key(ctx)


def _usable_key(ctx: ActionContext) -> str | None:
    with suppress(Unavailable):
        if (stored := ctx.db.first(PushKey, id=1)) and ctx.vault.unseal(stored.sealed):
            return stored.public
    return None


def _new_key(ctx: ActionContext) -> str:
    ctx.db.delete(PushKey)
    ctx.db.delete(Subscription)
    key = ec.generate_private_key(ec.SECP256R1())
    point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    sealed = ctx.vault.seal(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode())
    public = base64.urlsafe_b64encode(point).decode().rstrip("=")
    return ctx.db.insert(PushKey, id=1, public=public, sealed=sealed).public


def subscribe(ctx: ActionContext, caller: Caller, session: str, new: NewSubscription, contact: str) -> None:
    """Stores the push subscription of a signed-in browser.

    Past the limit the oldest subscription is dropped, since its browser may be lost, with no way to sign it out.
    """
    token = ctx.db.lock(Token, digest=digest(session), kind="session", subject=caller.handle)
    if token is None:
        raise Unauthenticated("a subscription belongs to a browser that is signed in")
    values = {"session": token.digest, "human": caller.handle, "endpoint": new.endpoint, **new.keys.model_dump()}
    if ctx.db.first(Subscription, **values):
        return
    ctx.db.delete(Subscription, session=token.digest)
    ctx.db.delete(Subscription, human=caller.handle, endpoint=new.endpoint)
    ctx.db.insert(Subscription, **values, contact=contact, created_at=ctx.now)
    for oldest in ctx.db.find(Subscription, human=caller.handle)[:-SUBSCRIPTIONS]:
        drop_subscription(ctx, oldest.id)


def unsubscribe(ctx: ActionContext, caller: Caller, session: str) -> None:
    ctx.db.delete(Subscription, session=digest(session), human=caller.handle)


def drop_subscription(ctx: ActionContext, subscription_id: int) -> None:
    ctx.db.delete(Subscription, id=subscription_id)
    ctx.db.delete(Push, subscription_id=subscription_id)


def finish(ctx: ActionContext, push: Push) -> None:
    """Removes a push from the queue, whether it was sent or given up."""
    ctx.db.delete(Push, subscription_id=push.subscription_id, alert_id=push.alert_id)


def postpone(ctx: ActionContext, push: Push, asked_s: float) -> None:
    """Postpones a failed push, and the subscription's other pushes, which would only fail in the same way."""
    failures = push.failures + 1
    due_at = ctx.now + timedelta(seconds=wait_after(failures, asked_s))
    for owed in ctx.db.find(Push, subscription_id=push.subscription_id):
        ctx.db.update(owed, failures=failures, due_at=due_at)
