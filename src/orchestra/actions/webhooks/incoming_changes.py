"""Changes the settings of an incoming webhook."""

from collections.abc import Mapping
from typing import Any

from orchestra.actions import automation
from orchestra.actions.context import ActionContext
from orchestra.core.people.permissions import Caller
from orchestra.live.notifier import DIRECTORY, Notification
from orchestra.queries.automation import named
from orchestra.schemas.automation import IncomingSpec
from orchestra.store.tables import IncomingWebhook


def update_incoming(
    ctx: ActionContext, caller: Caller, channel: str, name: str, changes: Mapping[str, Any]
) -> IncomingWebhook:
    with automation.lock_as_manager(ctx, caller, channel) as locked:
        old = named(locked.db, IncomingWebhook, locked.channel, name)
        spec = automation.changed_spec(IncomingSpec, old, changes, signing_secret=changes.get("signing_secret"))
        if spec.wakes != old.wakes:
            automation.require_wakeable(locked, "wakes", spec.wakes)
        return automation.update(locked, caller, IncomingWebhook, old, columns_of(ctx, spec, old))[0]


def columns_of(ctx: ActionContext, spec: IncomingSpec, old: IncomingWebhook | None) -> dict[str, Any]:
    """Returns a spec as a row's columns. With no signing secret it keeps the old one, and an empty one removes it."""
    sealed = old.sealed_signing_secret if old else None
    if spec.signing_secret is not None:
        sealed = ctx.vault.reseal(spec.signing_secret, sealed) if spec.signing_secret else None
        # So that the secret masks are reloaded.
        ctx.notifications.add(Notification(DIRECTORY))
    return spec.model_dump(exclude={"signing_secret", "secret"}) | {"sealed_signing_secret": sealed}
