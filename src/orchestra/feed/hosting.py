"""Reads which agents start programs on a host that has no sandbox."""

from collections.abc import Iterable
from dataclasses import dataclass

from orchestra.core.words import Sandboxing
from orchestra.store.directory import Agent, Host
from orchestra.store.rows import Reader

_LACKS: tuple[Sandboxing, ...] = ("off", "missing")


@dataclass(frozen=True)
class Unsandboxed:
    host: str
    sandbox: Sandboxing
    agents: list[str]


def unsandboxed(db: Reader, agents: Iterable[Agent] | None = None) -> list[Unsandboxed]:
    """Of these agents, or of all. Several machines may share a host's name, and any of them may get the turn."""
    by_host: dict[str, list[str]] = {}
    for agent in filter(_starts_programs, db.find(Agent, deleted_at=None) if agents is None else agents):
        by_host.setdefault(agent.host, []).append(agent.handle)
    found = []
    for name, handles in by_host.items():
        known = db.find(Host, name=name)
        # A command may still be running on a host whose link is down.
        states = {host.sandbox for host in [host for host in known if host.connected] or known}
        found += [Unsandboxed(name, state, sorted(handles)) for state in _LACKS if state in states]
    return found


def _starts_programs(agent: Agent) -> bool:
    has_mcp_command = any(server.get("command") for server in agent.mcp_servers.values())
    return "shell" in agent.permissions or agent.runner["kind"] == "acp" or has_mcp_command
