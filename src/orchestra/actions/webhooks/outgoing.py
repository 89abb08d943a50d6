"""Creates, changes and tests outgoing webhooks.

Callers check the address first, because that needs a DNS lookup, which is too slow for a transaction.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from orchestra.actions import automation
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.webhooks.deliveries import DeliveryAttempt, begin, queue
from orchestra.core.errors import Conflict, Throttled
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.live.notifier import DIRECTORY, Notification
from orchestra.queries.automation import lapse_of, named
from orchestra.schemas.automation import OutgoingSpec
from orchestra.store.tables import Delivery, OutgoingWebhook, ThreadActivity
from orchestra.store.vault import Vault
from orchestra.text.webhook_requests import new_secret


def create_outgoing(
    ctx: ActionContext,
    caller: Caller,
    channel: str,
    spec: OutgoingSpec,
    secret: str | None = None,
    *,
    is_internal: bool,
) -> tuple[OutgoingWebhook, str]:
    """Creates an outgoing webhook that reports events from now on, and returns it with its secret."""
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        secret = _secret(ctx, secret)
        columns = _columns(ctx.vault, spec, None) | {"sealed_secret": ctx.vault.seal(secret), "cursor": locked.seq}
        return automation.add(locked, caller, OutgoingWebhook, **columns, is_internal=is_internal), secret


def changed_outgoing(vault: Vault, old: OutgoingWebhook, changes: Mapping[str, Any]) -> OutgoingSpec:
    url = vault.unseal(old.sealed_url) if changes.get("url") is None else changes["url"]
    return automation.changed_spec(OutgoingSpec, old, changes, url=url)


def update_outgoing(
    ctx: ActionContext,
    caller: Caller,
    channel: str,
    name: str,
    changes: Mapping[str, Any],
    *,
    is_internal: bool | None = None,
) -> OutgoingWebhook:
    """Changes an outgoing webhook. Pass `is_internal` together with a new address.

    Events from during a pause are never sent, but deliveries that were already queued are.
    """
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        old = _locked(locked, name)
        columns = _columns(ctx.vault, changed_outgoing(ctx.vault, old, changes), old.sealed_url)
        columns["is_internal"] = old.is_internal if is_internal is None else is_internal
        webhook, changed = automation.update(locked, caller, OutgoingWebhook, old, columns)
        if webhook.is_internal and changed - {"paused"}:
            require_admin(caller, "change a webhook that has an internal address")
        if not old.paused:
            return webhook
        locked.db.delete(ThreadActivity, outgoing_id=webhook.id)
        return locked.db.update(webhook, cursor=locked.seq)


def replace_outgoing_secret(
    ctx: ActionContext, caller: Caller, channel: str, name: str, secret: str | None = None
) -> tuple[OutgoingWebhook, str]:
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        webhook, secret = _locked(locked, name), _secret(ctx, secret)
        automation.record(locked, caller, OutgoingWebhook, webhook, "updated", changed=["secret"])
        return locked.db.update(webhook, sealed_secret=ctx.vault.seal(secret)), secret


def begin_test(ctx: ActionContext, caller: Caller, channel: str, name: str, base_url: str) -> DeliveryAttempt:
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        webhook = _locked(locked, name)
        if lapse := lapse_of(locked.db, locked.channel, webhook):
            raise Conflict(lapse)
        tests = locked.db.find(Delivery, outgoing_id=webhook.id, event="test", state="pending")
        if any(test.next_attempt_at and locked.now < test.next_attempt_at for test in tests):
            raise Throttled("the last test is still waiting for its answer")
        return begin(ctx, webhook, queue(ctx, webhook, "test", locked.id, locked.channel.front_seq), base_url)


def _secret(ctx: ActionContext, chosen: str | None) -> str:
    """Returns a new signing secret or the one that a crew file chose, and has the secret masks reloaded."""
    ctx.notifications.add(Notification(DIRECTORY))
    return chosen or new_secret()


def _locked(locked: LockedChannel, name: str) -> OutgoingWebhook:
    """Locks and returns an outgoing webhook. Deliveries take this lock, and not the channel's."""
    webhook = locked.db.lock(OutgoingWebhook, id=named(locked.db, OutgoingWebhook, locked.channel, name).id)
    assert webhook, "deleting one takes the channel's lock"
    return webhook


def _columns(vault: Vault, spec: OutgoingSpec, sealed_url: str | None) -> dict[str, Any]:
    address = {"sealed_url": vault.reseal(spec.url, sealed_url), "host": urlsplit(spec.url).netloc}
    return spec.model_dump(exclude={"url", "secret"}) | address
