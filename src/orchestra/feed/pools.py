"""Reads hosts by name, since that is what tokens are made for and what agents ask for."""

from collections import Counter
from dataclasses import dataclass

from orchestra.feed.directory import hosts
from orchestra.schemas.views import HostView
from orchestra.store.directory import Agent, Token
from orchestra.store.rows import Reader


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
