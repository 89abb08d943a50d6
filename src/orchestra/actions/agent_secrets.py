"""Keeps the values of an agent's `env` and `headers` encrypted."""

from collections.abc import Mapping
from typing import Any

from orchestra.core.errors import Invalid
from orchestra.protocol.programs import SECRET_FIELDS
from orchestra.store.directory import Agent
from orchestra.store.vault import Vault

_DESTINATION = ("preset", "command", "url")


def sealed(vault: Vault, new: Mapping[str, Any], old: Mapping[str, Any], place: str) -> dict[str, Any]:
    """A null keeps the stored value, but only for the program or address that it was given to."""
    result = dict(new)
    is_moved = any(new.get(name) != old.get(name) for name in _DESTINATION)
    for field in SECRET_FIELDS & new.keys():
        result[field] = {}
        for name, value in new[field].items():
            stored = old.get(field, {}).get(name)
            if value is None and (stored is None or is_moved):
                why = "the program or address has changed" if stored else "none is stored"
                raise Invalid(f"{place}.{field}.{name}: needs a value, because {why}".lstrip("."))
            result[field][name] = stored if value is None else vault.reseal(value, stored)
    return result


def credentials_of(agent: Agent, vault: Vault) -> dict[str, Any]:
    """Its runner and MCP servers with their secrets, as its host gets them."""
    key = {"api_key": vault.unseal(agent.sealed_api_key)} if agent.sealed_api_key else {}
    servers = {name: vault.unseal_settings(server) for name, server in agent.mcp_servers.items()}
    return {"runner": vault.unseal_settings(agent.runner) | key, "mcp_servers": servers}
