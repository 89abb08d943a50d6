"""Changes the settings of an incoming webhook."""

from collections.abc import Mapping
from typing import Any

from orchestra.actions import automation
from orchestra.actions.context import ActionContext
from orchestra.actions.webhooks.incoming import columns_of
from orchestra.core.people.permissions import Caller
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
