"""Names the host's variables that hold secrets. One agent publishes what others wrote, so theirs count too."""

from orchestra.protocol.checks import SecretsQuery, SecretVariables
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.queries.directory import runners_with_keys
from orchestra.queries.providers import columns_of, provider_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Generation, Host


def require_generation(db: Reader, host: str, query: SecretsQuery) -> None:
    if db.first(Generation, id=query.generation, host=host) is None:
        raise RpcError(REFUSED, "there is no such generation")


def secret_variables(db: Reader, host: str, query: SecretsQuery) -> SecretVariables:
    """Returns the variables that the agents in a host's pool, their providers and their MCP servers name."""
    require_generation(db, host, query)
    agents = db.find(Agent, host=db.one(Host, key=host).name, deleted_at=None)
    runners = [runner for agent in agents for runner in runners_with_keys(agent)]
    providers = [columns_of(provider) for runner in runners if (provider := provider_of(db, runner))]
    settings = [*runners, *providers, *(server for agent in agents for server in agent.mcp_servers.values())]
    return SecretVariables(
        keys=sorted({name for each in settings if (name := each.get("api_key_env"))}),
        passed=sorted({name for each in settings for name in each.get("pass_env", ())}),
    )
