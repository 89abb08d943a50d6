"""Creates, changes and deletes model providers.

Each action holds the directory lock, as those on agents do, so no agent can be given a provider that is being deleted.
"""

from collections.abc import Collection, Mapping
from typing import Any

from orchestra.actions.agents.settings import merged
from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import lock_channel, with_active_threads
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.generations import retire
from orchestra.core.errors import Conflict, Invalid
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.directory import channel_ids_of, runners_with_keys
from orchestra.queries.providers import columns_of, models_in_use, provider_fields, provider_name_of, provider_named
from orchestra.schemas.providers import ProviderSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import Agent, AppliedSettings, Generation, Provider
from orchestra.store.vault import Vault

_NO_SECRETS: dict[str, object] = {"api_key": "", "headers": {}}


def create_provider(ctx: ActionContext, caller: Caller, spec: ProviderSpec) -> Provider:
    """Adds a provider. If it is named like its kind, the runners that name that kind and hold no key now use it."""
    require_admin(caller, "add providers")
    ctx.lock_directory()
    if ctx.db.first(Provider, name=spec.name):
        raise Conflict.at("name", f"there is already a provider named {spec.name}")
    provider = ctx.db.insert(Provider, name=spec.name, **sealed_columns(ctx.vault, spec, None), created_at=ctx.now)
    audit(ctx, caller.handle, "provider.created", subject=provider.name, kind=provider.kind)
    _restart(ctx, provider.name)
    return provider


def change_provider(ctx: ActionContext, caller: Caller, name: str, changes: Mapping[str, Any]) -> Provider:
    """Changes a provider, and restarts the agents to which that matters."""
    require_admin(caller, "change providers")
    ctx.lock_directory()
    old = provider_named(ctx.db, name)
    fields = provider_fields(old)
    if str(changes.get("api_key") or "").strip():
        fields["api_key_env"] = None
    # A null removes these secrets. Validation would take it for no word on them, which keeps them.
    removals = {name: empty for name, empty in _NO_SECRETS.items() if changes.get(name, empty) is None}
    spec = validated(ProviderSpec, merged(fields, changes) | removals)
    if spec.name != old.name:
        raise Invalid.at("name", "cannot be changed")
    before, columns = columns_of(old), sealed_columns(ctx.vault, spec, old)
    changed = [column.removeprefix("sealed_") for column in columns if columns[column] != before[column]]
    if not changed:
        return old
    provider = ctx.db.update(old, **columns)
    audit(ctx, caller.handle, "provider.changed", subject=provider.name, changed=changed)
    # A host knows only whether there is a limit. The server applies its number.
    in_orders = set(changed) - ({"max_concurrent"} if old.max_concurrent else set())
    if in_orders == {"prices"}:
        models = old.prices | provider.prices
        _restart(ctx, provider.name, {each for each in models if old.prices.get(each) != provider.prices.get(each)})
    elif in_orders:
        _restart(ctx, provider.name)
    return provider


def delete_provider(ctx: ActionContext, caller: Caller, name: str) -> None:
    require_admin(caller, "delete providers")
    ctx.lock_directory()
    provider = provider_named(ctx.db, name)
    if users := models_in_use(ctx.db).get(provider.name):
        handles = ", ".join(f"@{handle}" for handle in sorted(users))
        raise Conflict(f"the provider {provider.name} is used by {handles}. Choose another provider there first")
    ctx.db.delete(Provider, name=provider.name)
    # What a crew file set was set in this provider, and not in a later one of the same name.
    if applied := ctx.db.first(AppliedSettings, kind="provider", name=provider.name):
        ctx.db.update(applied, base={})
    audit(ctx, caller.handle, "provider.deleted", subject=provider.name)


def sealed_columns(vault: Vault, spec: ProviderSpec, old: Provider | None) -> dict[str, Any]:
    """Returns the columns for a provider's settings, with its secrets encrypted.

    A secret that the settings leave out is kept from `old`, but only for the kind and address that it was given for.
    """
    stored_key, stored_headers = (old.sealed_api_key, old.headers) if old else (None, {})
    moved = old and ("kind" if spec.kind != old.kind else "base URL" if spec.base_url != old.base_url else None)
    key: str | None
    if spec.api_key:
        key = vault.reseal(spec.api_key, stored_key)
    else:
        key = None if "api_key" in spec.model_fields_set or spec.api_key_env else stored_key
        if key and moved:
            cause = f"the {moved} has changed, so give the key again or remove it"
            raise Invalid.at("api_key", cause, for_programs=' with ""')
    headers = {}
    given = spec.headers if "headers" in spec.model_fields_set else dict.fromkeys(stored_headers)
    for header, value in given.items():
        if value is None and (moved or header not in stored_headers):
            why = f"the {moved} has changed" if header in stored_headers else "none is stored"
            raise Invalid.at(f"headers.{header}", f"needs a value, because {why}")
        headers[header] = stored_headers[header] if value is None else vault.reseal(value, stored_headers.get(header))
    return spec.model_dump(include={"kind", "base_url", "api_key_env", "max_concurrent"}) | {
        "sealed_api_key": key,
        "headers": headers,
        "prices": {model: price.model_dump(exclude_none=True) for model, price in spec.prices.items()},
    }


def _restart(ctx: ActionContext, name: str, models: Collection[str] | None = None) -> None:
    """Retires the generations that run on a provider, or on these models of it, so that their hosts get its settings.

    An agent that only has it among its other runners is left alone, since a host holds one runner's settings.
    """
    for channel_id in with_active_threads(ctx, channel_ids_of(ctx.db, *models_in_use(ctx.db).get(name, ()))):
        with lock_channel(ctx, channel_id) as locked:
            for generation in locked.db.find(Generation, channel_id=channel_id, retired_at=None):
                runners = runners_with_keys(locked.db.one(Agent, handle=generation.agent))
                runner = runners[generation.fallback if generation.fallback < len(runners) else 0]
                if provider_name_of(runner) == name and (models is None or runner["model"].partition(":")[2] in models):
                    retire(locked, generation, "its provider's settings changed")
