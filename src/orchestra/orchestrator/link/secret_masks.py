"""Keeps the masks up to date with the secrets that the installation holds."""

import os
from collections.abc import Iterator
from contextlib import suppress

from orchestra.actions.agents.secret_values import credentials_of
from orchestra.actions.context import Actions
from orchestra.core.errors import Unavailable
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.core.secrets.secret_values import secrets_of_project
from orchestra.git.credentials import spellings
from orchestra.protocol.remotes import Remote
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, OutgoingWebhook, Project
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


def _held(db: Reader, vault: Vault) -> Iterator[str | None]:
    """Yields every secret that the installation holds.

    It takes only the variables that are plainly secrets, or one agent's setting would be masked in everyone's text.
    """
    yield vault.secret
    yield from secrets_of_project({name: value for name, value in os.environ.items() if _is_ours(name)})
    for agent in db.find(Agent):
        # What was sealed under another key can reach no agent.
        with suppress(Unavailable):
            yield from _of_agent(agent, vault)
    for project in db.find(Project):
        with suppress(Unavailable):
            credential = project.sealed_credential and vault.unseal(project.sealed_credential)
            yield from spellings(Remote(source=project.source, base=project.base, credential=credential))
            yield from secrets_of_project({name: vault.unseal(sealed) for name, sealed in project.env.items()})
    for webhook in db.find(OutgoingWebhook):
        with suppress(Unavailable):
            yield vault.unseal(webhook.sealed_secret)


def _of_agent(agent: Agent, vault: Vault) -> Iterator[str | None]:
    """Yields an agent's secrets, including those in this process's environment, which the local host inherits."""
    credentials = credentials_of(agent, vault)
    runner = credentials["runner"]
    yield runner.get("api_key")
    yield os.environ.get(runner.get("api_key_env") or "", "").strip()
    for program in (runner, *credentials["mcp_servers"].values()):
        passed = {name: os.environ.get(name, "") for name in program.get("pass_env", ())}
        yield from secrets_of_project(passed | program.get("env", {}) | program.get("headers", {}))


def _is_ours(variable: str) -> bool:
    return variable in ("ORCHESTRA_DATABASE_URL", "ORCHESTRA_OIDC_CLIENT_SECRET") or variable.endswith("_API_KEY")
