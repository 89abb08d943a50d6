"""Writes the webhooks of a crew file, once their fields have been merged with the stored ones."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from orchestra.actions.context import ActionContext
from orchestra.actions.webhooks import incoming, incoming_changes, outgoing
from orchestra.core.people.permissions import OPERATOR
from orchestra.protocol import DEFAULT_URL
from orchestra.schemas.automation import IncomingTable, OutgoingTable
from orchestra.store.tables import IncomingWebhook, OutgoingWebhook
from orchestra.text.webhook_requests import incoming_url


@dataclass(frozen=True)
class WebhookAddresses:
    """What has to be known of addresses before a crew file's transaction begins."""

    # The server's, with which those of incoming webhooks begin.
    server: str = DEFAULT_URL
    # The URLs of the file's outgoing webhooks that were looked up and are not public.
    internal: Collection[str] = ()


def apply_incoming(
    ctx: ActionContext,
    channel: str,
    spec: IncomingTable,
    old: IncomingWebhook | None,
    changes: Mapping[str, Any],
    addresses: WebhookAddresses,
) -> tuple[IncomingWebhook, str]:
    """Creates or changes an incoming webhook. Returns it with a line that gives its address, if that is new."""
    chosen = f"address: {incoming_url(addresses.server, 'SECRET')}, with its secret in place of SECRET"
    if old is None:
        webhook, secret = incoming.create_incoming(ctx, OPERATOR, channel, spec, spec.secret)
        made = f"address, which is not shown again: {incoming_url(addresses.server, secret)}"
        return webhook, chosen if spec.secret else made
    webhook, fields = old, {name: value for name, value in changes.items() if name != "secret"}
    if "signing_secret" in fields:
        fields["signing_secret"] = fields["signing_secret"] or ""
    if fields:
        webhook = incoming_changes.update_incoming(ctx, OPERATOR, channel, spec.name, fields)
    if "secret" in changes:
        return incoming.replace_incoming_secret(ctx, OPERATOR, channel, spec.name, spec.secret)[0], chosen
    return webhook, ""


def apply_outgoing(
    ctx: ActionContext,
    channel: str,
    spec: OutgoingTable,
    old: OutgoingWebhook | None,
    changes: Mapping[str, Any],
    addresses: WebhookAddresses,
) -> tuple[OutgoingWebhook, str]:
    """Creates or changes an outgoing webhook. Returns it with a line that gives its secret, if one was made for it."""
    is_internal = spec.url in addresses.internal
    if old is None:
        webhook, secret = outgoing.create_outgoing(ctx, OPERATOR, channel, spec, spec.secret, is_internal=is_internal)
        # Slack checks no signature.
        is_needed = spec.format == "json" and not spec.secret
        return webhook, f"signing secret, which is not shown again: {secret}" if is_needed else ""
    webhook = old
    if fields := {name: value for name, value in changes.items() if name != "secret"}:
        moved = is_internal if "url" in fields else None
        webhook = outgoing.update_outgoing(ctx, OPERATOR, channel, spec.name, fields, is_internal=moved)
    if "secret" in changes:
        webhook = outgoing.replace_outgoing_secret(ctx, OPERATOR, channel, spec.name, spec.secret)[0]
    return webhook, ""
