"""Keeps the masks up to date with the secrets that the installation holds, and searches commits for them."""

import asyncio
import os
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from orchestra.actions.context import Actions
from orchestra.core.errors import Unavailable
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.core.secrets.secret_search import SecretSearch
from orchestra.core.secrets.secret_values import secrets_among, secrets_of_project
from orchestra.git.credentials import spellings
from orchestra.protocol.checks import FoundSecrets, SearchQuery
from orchestra.protocol.providers import KINDS
from orchestra.protocol.remotes import Remote
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.queries.directory import runners_with_keys
from orchestra.queries.mcp_sign_ins import secrets_of_sign_ins
from orchestra.queries.secret_variables import require_generation
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, IncomingWebhook, OutgoingWebhook, Project, Provider
from orchestra.store.vault import Vault


class MaskCache:
    """Caches the masks for the installation's secrets, and reloads them after the directory has changed."""

    def __init__(self, actions: Actions) -> None:
        self._actions = actions
        self._read_at = -1
        # The masks last loaded, for a caller that cannot await. `current` is always awaited before an order is sent.
        self.latest = InstallationMasks()

    async def current(self) -> InstallationMasks:
        if (notified := self._actions.notifier.directory_changes) > self._read_at:
            masks = await self._actions.database.read(lambda db: InstallationMasks(_held(db, self._actions.vault)))
            if notified > self._read_at:
                self.latest, self._read_at = masks, notified
        return self.latest


async def search_for_secrets(actions: Actions, host: str, query: SearchQuery) -> FoundSecrets:
    """Searches a host's data for every secret that the installation holds, so that no host needs a copy of them.

    The answer only repeats parts of the data.
    """
    await actions.database.read(require_generation, host, query)
    try:
        data = b64decode(query.base64, validate=True)
    except ValueError:
        raise RpcError(REFUSED, "the data is not base64") from None
    search = await actions.database.read(lambda db: SecretSearch(filter(None, _held(db, actions.vault))))
    return FoundSecrets(spellings=sorted(await asyncio.to_thread(search.spellings_in, data)))


def _held(db: Reader, vault: Vault) -> Iterator[str | None]:
    """Yields every secret that the installation holds.

    It takes only the variables that are plainly secrets, or one agent's setting would be masked in everyone's text.
    """
    yield vault.secret
    yield from secrets_of_project({name: value for name, value in os.environ.items() if _is_ours(name)})
    for agent in db.find(Agent):
        for settings in (*runners_with_keys(agent), *agent.mcp_servers.values()):
            yield from _of_runner_or_server(settings, vault)
    for provider in db.find(Provider):
        yield from _keys(provider.sealed_api_key, provider.api_key_env, vault)
        yield from secrets_among(_readable(provider.headers, vault))
    for project in db.find(Project):
        with suppress(Unavailable):
            credential = project.sealed_credential and vault.unseal(project.sealed_credential)
            yield from spellings(Remote(source=project.source, base=project.base, credential=credential))
            yield from secrets_of_project({name: vault.unseal(sealed) for name, sealed in project.env.items()})
    for webhook in db.find(OutgoingWebhook):
        with suppress(Unavailable):
            yield vault.unseal(webhook.sealed_secret)
    for each in db.find(IncomingWebhook):
        yield from _keys(each.sealed_signing_secret, None, vault)
    yield from secrets_of_sign_ins(db, vault)


def _of_runner_or_server(settings: Mapping[str, Any], vault: Vault) -> Iterator[str]:
    """Yields its secrets, including those in this process's environment, which the local host inherits."""
    yield from _keys(settings.get("api_key"), settings.get("api_key_env"), vault)
    passed = {name: os.environ.get(name, "") for name in settings.get("pass_env", ())}
    yield from secrets_of_project(passed | _readable(settings.get("env", {}) | settings.get("headers", {}), vault))


def _keys(sealed: str | None, variable: str | None, vault: Vault) -> Iterator[str]:
    if sealed and vault.opens(sealed):
        yield vault.unseal(sealed)
    yield os.environ.get(variable or "", "").strip()


def _readable(sealed: Mapping[str, str], vault: Vault) -> dict[str, str]:
    """Decrypts the values that this key opens. What was sealed under another key can reach no agent."""
    return {name: vault.unseal(value) for name, value in sealed.items() if vault.opens(value)}


def _is_ours(variable: str) -> bool:
    is_a_key = variable.endswith("_API_KEY") or any(variable == kind.key_variable for kind in KINDS.values())
    return is_a_key or variable in ("ORCHESTRA_DATABASE_URL", "ORCHESTRA_OIDC_CLIENT_SECRET")
