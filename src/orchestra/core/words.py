"""The small closed sets that every layer names."""

from typing import Literal

Mode = Literal["open", "secretary"]
Lane = Literal["front", "backstage"]
Role = Literal["peer", "secretary", "crew"]
AuthorKind = Literal["human", "agent", "system"]
Closure = Literal["finished", "canceled"]
ChannelStatus = Literal["open", Closure]
Permission = Literal["shell", "memory.read", "memory.write", "publish", "tasks.create", "tasks.close"]
BackstageReaders = Literal["owner", "members"]
DispatchState = Literal["open", "completed", "failed", "stopped"]
CardState = Literal["pending", "accepted", "declined", "expired", "withdrawn"]
Checkouts = Literal["shared", "per-agent"]
CheckoutState = Literal["cloning", "installing", "ready", "failed"]
WorkspaceState = Literal[
    "in_use",
    "releasing",  # its channel is closed, and its host has yet to look at what it holds
    "kept",  # it holds work that was not published
    "discarding",  # a human has said to delete it all the same
]
Sandboxing = Literal[
    "on",
    "off",  # the host has none, and its admin lets it run programs without
    "missing",  # the host has none, so it runs no program
]

InputKind = Literal[
    "human",  # a human's message
    "kickoff",  # the agent's first prompt in a channel
    "ask",  # a peer's reply that mentions the agent
    "dispatch",  # the Secretary's instruction
    "task",  # the prompt that an agent opened a task with
    "answer",  # a peer's reply that is handed back
    "report",  # a crew agent's reply
    "notice",  # from Orchestra: a failure, a stop, or a turn with no text
]
FROM_A_HUMAN: tuple[InputKind, ...] = ("human", "kickoff")
# A stop cancels these. The other kinds are results, which the agent still hears.
REQUESTS: tuple[InputKind, ...] = ("human", "kickoff", "ask", "dispatch", "task")


def role_of(agent: str, secretary: str | None) -> Role:
    """`secretary` is None in open mode."""
    if secretary is None:
        return "peer"
    return "secretary" if agent == secretary else "crew"


def lane_of(role: Role) -> Lane:
    return "backstage" if role == "crew" else "front"


def tool_lane_of(role: Role) -> Lane:
    """A Secretary speaks in front, but works backstage."""
    return "front" if role == "peer" else "backstage"


# Stands where a host has taken a secret out.
MASK = "[redacted]"
