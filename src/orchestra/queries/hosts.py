"""Reads hosts: their pools by name, which lack a sandbox, and whether they predate a restore."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from orchestra.core.types import Sandboxing
from orchestra.queries.directory import hosts
from orchestra.schemas.views import HostView
from orchestra.store.rows import Reader
from orchestra.store.tables.audit import AuditEntry
from orchestra.store.tables.directory import Agent, Host, Token
from orchestra.store.tables.turns import Generation

_LACKS: tuple[Sandboxing, ...] = ("off", "missing")

RESTORED = "installation.restored"


@dataclass(frozen=True)
class Pool:
    name: str
    # Those that an admin made, and can revoke.
    tokens: int
    # `serve` starts a host of this name.
    is_built_in: bool
    agents: list[str]
    hosts: list[HostView]


def pools(db: Reader) -> list[Pool]:
    """A name whose tokens were revoked is left out once no agent and no workspace depends on it."""
    tokens = Counter(token.subject for token in db.find(Token, kind="host"))
    built_in = {token.subject for token in db.find(Token, kind="local-host")}
    agents = db.find(Agent, deleted_at=None)
    known = sorted(hosts(db), key=lambda host: (not host.online, host.id))
    needed = {agent.host for agent in agents} | {host.name for host in known if host.workspaces or host.online}
    return [
        Pool(
            name,
            tokens[name],
            name in built_in,
            sorted(agent.handle for agent in agents if agent.host == name),
            [host for host in known if host.name == name],
        )
        for name in sorted({*tokens, *built_in, *needed}, key=lambda name: (name not in built_in, name))
    ]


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


def restore_mark(db: Reader) -> str:
    """Empty until the first restore, and new after each. A coding agent's session must not outlast one."""
    return "".join(f"/{entry.at.timestamp()}" for entry in db.find(AuditEntry, what=RESTORED)[-1:])


def unknown_generations(db: Reader, held: Collection[int]) -> set[int]:
    """Those of a host's that began after the backup. Their ids will be given out again."""
    return set(held) - {generation.id for generation in db.find(Generation, id=tuple(held))}
