"""Reads the secrets that a host searches commits for. One agent publishes what others wrote, so it needs theirs too."""

from orchestra.core.secrets.secret_values import secrets_among, secrets_of_project
from orchestra.protocol.checks import PoolSecrets, SecretsQuery
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.queries.directory import runners_with_keys
from orchestra.queries.providers import columns_of, provider_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Generation, Host
from orchestra.store.vault import Vault


def pool_secrets(db: Reader, vault: Vault, host: str, query: SecretsQuery) -> PoolSecrets:
    """Returns the secrets of the agents in a host's pool, and of their providers. Other pools' are not for it."""
    if db.first(Generation, id=query.generation, host=host) is None:
        raise RpcError(REFUSED, "there is no such generation")
    agents = db.find(Agent, host=db.one(Host, key=host).name, deleted_at=None)
    runners = [runner for agent in agents for runner in runners_with_keys(agent)]
    providers = [columns_of(provider) for runner in runners if (provider := provider_of(db, runner))]
    secrets: set[str] = set()
    keys: set[str] = set()
    passed: set[str] = set()
    for settings in (*runners, *providers, *(server for agent in agents for server in agent.mcp_servers.values())):
        key = settings.get("api_key") or settings.get("sealed_api_key")
        secrets.update(secrets_among(vault.readable({"api_key": key} if key else {})))
        secrets.update(secrets_of_project(vault.readable(settings.get("env", {}) | settings.get("headers", {}))))
        keys.update(filter(None, [settings.get("api_key_env")]))
        passed.update(settings.get("pass_env", ()))
    return PoolSecrets(secrets=sorted(secrets), key_variables=sorted(keys), passed_variables=sorted(passed))
