"""Keeps browsers' subscriptions, and the pushes that they are still owed."""

import base64
from contextlib import suppress
from datetime import timedelta

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from orchestra.actions.context import Act
from orchestra.core.errors import Unauthenticated, Unavailable
from orchestra.core.people.permissions import Caller
from orchestra.core.push import SUBSCRIPTIONS, wait_after
from orchestra.queries.access import digest
from orchestra.schemas.inbox import NewSubscription
from orchestra.store.tables.directory import Token
from orchestra.store.tables.inbox import Push, PushKey, Subscription


def server_key(act: Act) -> str:
    """Made on first use, and again if the secret key was lost. A subscription works only with the key it was for."""
    if public := _usable_key(act):
        return public
    act.lock_directory()
    return _usable_key(act) or _new_key(act)


def _usable_key(act: Act) -> str | None:
    with suppress(Unavailable):
        if (stored := act.db.first(PushKey, id=1)) and act.vault.unseal(stored.sealed):
            return stored.public
    return None


def _new_key(act: Act) -> str:
    act.db.delete(PushKey)
    act.db.delete(Subscription)
    key = ec.generate_private_key(ec.SECP256R1())
    point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    sealed = act.vault.seal(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode())
    return act.db.insert(
        PushKey, id=1, public=base64.urlsafe_b64encode(point).decode().rstrip("="), sealed=sealed
    ).public


def subscribe(act: Act, caller: Caller, session: str, new: NewSubscription, contact: str) -> None:
    """Past the limit, the browser that subscribed longest ago gives way: it may be lost, with no way to sign it out."""
    token = act.db.lock(Token, digest=digest(session), kind="session", subject=caller.handle)
    if token is None:
        raise Unauthenticated("a subscription belongs to a browser that is signed in")
    values = {"session": token.digest, "human": caller.handle, "endpoint": new.endpoint, **new.keys.model_dump()}
    if act.db.first(Subscription, **values):
        return
    act.db.delete(Subscription, session=token.digest)
    act.db.delete(Subscription, human=caller.handle, endpoint=new.endpoint)
    act.db.insert(Subscription, **values, contact=contact, created_at=act.now)
    for oldest in act.db.find(Subscription, human=caller.handle)[:-SUBSCRIPTIONS]:
        drop_subscription(act, oldest.id)


def unsubscribe(act: Act, caller: Caller, session: str) -> None:
    act.db.delete(Subscription, session=digest(session), human=caller.handle)


def drop_subscription(act: Act, subscription_id: int) -> None:
    act.db.delete(Subscription, id=subscription_id)
    act.db.delete(Push, subscription_id=subscription_id)


def finish(act: Act, push: Push) -> None:
    act.db.delete(Push, subscription_id=push.subscription_id, alert_id=push.alert_id)


def postpone(act: Act, push: Push, asked_s: float) -> None:
    """With all that the subscription is owed, which would only fail in the same way."""
    failures = push.failures + 1
    due_at = act.now + timedelta(seconds=wait_after(failures, asked_s))
    for owed in act.db.find(Push, subscription_id=push.subscription_id):
        act.db.update(owed, failures=failures, due_at=due_at)
