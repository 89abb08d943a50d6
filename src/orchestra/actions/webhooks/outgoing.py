"""What an owner does with outgoing webhooks. The caller has checked the address, which takes a name server."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from orchestra.actions.automation import add, amend, managed, record, respecified
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.webhooks.deliveries import Attempt, begin, queue
from orchestra.core.errors import Conflict, Throttled
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.live.notifier import DIRECTORY, Ring
from orchestra.queries.automation import lapse_of, named
from orchestra.schemas.automation import OutgoingSpec
from orchestra.store.tables.automation import Delivery, OutgoingWebhook
from orchestra.store.vault import Vault
from orchestra.text.webhook_requests import new_secret


def create_outgoing(
    act: Act, caller: Caller, channel: str, spec: OutgoingSpec, *, is_internal: bool
) -> tuple[OutgoingWebhook, str]:
    """Returns its secret too. It reports what happens from now on."""
    with managed(act, caller, channel) as room:
        secret, columns = _secret(act), _columns(act.vault, spec, None) | {"is_internal": is_internal}
        sealed_secret = act.vault.seal(secret)
        return add(room, caller, OutgoingWebhook, **columns, sealed_secret=sealed_secret, cursor=room.seq), secret


def changed_outgoing(vault: Vault, old: OutgoingWebhook, changes: Mapping[str, Any]) -> OutgoingSpec:
    url = vault.unseal(old.sealed_url) if changes.get("url") is None else changes["url"]
    return respecified(OutgoingSpec, old, changes, url=url)


def update_outgoing(
    act: Act, caller: Caller, channel: str, name: str, changes: Mapping[str, Any], *, is_internal: bool | None = None
) -> OutgoingWebhook:
    """`is_internal` comes with a new address. What happened during a pause is not sent; what already waited is."""
    with managed(act, caller, channel) as room:
        old = _locked(room, name)
        columns = _columns(act.vault, changed_outgoing(act.vault, old, changes), old.sealed_url)
        columns["is_internal"] = old.is_internal if is_internal is None else is_internal
        webhook, changed = amend(room, caller, OutgoingWebhook, old, columns)
        if webhook.is_internal and changed - {"paused"}:
            require_admin(caller, "change a webhook that has an internal address")
        return room.db.update(webhook, cursor=room.seq) if old.paused else webhook


def replace_outgoing_secret(act: Act, caller: Caller, channel: str, name: str) -> tuple[OutgoingWebhook, str]:
    with managed(act, caller, channel) as room:
        webhook, secret = _locked(room, name), _secret(act)
        record(room, caller, OutgoingWebhook, webhook, "updated", changed=["secret"])
        return room.db.update(webhook, sealed_secret=act.vault.seal(secret)), secret


def begin_test(act: Act, caller: Caller, channel: str, name: str, base_url: str) -> Attempt:
    with managed(act, caller, channel) as room:
        webhook = _locked(room, name)
        if lapse := lapse_of(room.db, room.channel, webhook):
            raise Conflict(lapse)
        tests = room.db.find(Delivery, outgoing_id=webhook.id, event="test", state="pending")
        if any(test.next_attempt_at and room.now < test.next_attempt_at for test in tests):
            raise Throttled("the last test is still waiting for its answer")
        return begin(act, webhook, queue(act, webhook, "test", room.channel.front_seq), base_url)


def _secret(act: Act) -> str:
    """The ring has the masks read again."""
    act.rings.add(Ring(DIRECTORY))
    return new_secret()


def _locked(room: Room, name: str) -> OutgoingWebhook:
    """Deliveries take this lock, and not the channel's."""
    webhook = room.db.lock(OutgoingWebhook, id=named(room.db, OutgoingWebhook, room.channel, name).id)
    assert webhook, "deleting one takes the channel's lock"
    return webhook


def _columns(vault: Vault, spec: OutgoingSpec, sealed_url: str | None) -> dict[str, Any]:
    address = {"sealed_url": vault.reseal(spec.url, sealed_url), "host": urlsplit(spec.url).netloc}
    return spec.model_dump(exclude={"url"}) | address
