"""Defines the small enumerations that every layer uses."""

from typing import Literal

Mode = Literal["open", "secretary"]
Lane = Literal["front", "backstage"]
Role = Literal["peer", "secretary", "crew"]
AuthorKind = Literal["human", "agent", "system"]
Closure = Literal["finished", "canceled"]
ChannelStatus = Literal["open", Closure]
Permission = Literal[
    "shell", "web", "memory.read", "memory.write", "publish", "tasks.create", "tasks.close", "skills.propose"
]
BackstageReaders = Literal["owner", "members"]
DispatchState = Literal["open", "completed", "failed", "stopped"]
# The kinds of item in a conversation: a message, what a card asks, or a human's response to a card.
ItemKind = Literal["message", "question", "answer", "approval", "decision"]
CardState = Literal["pending", "accepted", "declined", "expired", "withdrawn"]
Checkouts = Literal["shared", "per-agent"]
Threading = Literal["manual", "auto"]
CheckoutState = Literal["cloning", "installing", "ready", "failed"]
WorkspaceState = Literal[
    "in_use",
    "releasing",  # its channel is closed or is an idle thread, and its host has yet to look at what it holds
    "kept",  # it holds work that was not published
    "discarding",  # a human has said to delete it anyway
]
Sandboxing = Literal[
    "on",
    "off",  # the host has no sandbox, and its admin lets it run programs without one
    "missing",  # the host has no sandbox, so it runs no program
]

JobKind = Literal["job", "monitor"]
JobEnding = Literal[
    "exited",  # its command ended, or its WebSocket closed
    "matched",  # a monitor saw its `until`
    "timed_out",
    "flooded",  # a monitor sent too much for too long
    "failed",  # it could not start
    "lost",  # its host died, and nothing says how it ended
    "killed",  # by its agent or a human
    "stopped",  # by a stop, a change of roster or mode, or the closing of its channel
]
JobState = Literal["running", JobEnding]
# The notes from Orchestra that pages treat specially: a turn failed, or an agent pushed a commit.
NoteKind = Literal["failure", "published"]
RunnerKind = Literal["model", "acp", "script"]
# Why a runner cannot serve for now, which another runner might: its quota is spent, its key is refused, or it is down.
Unavailability = Literal["quota", "key", "outage"]
CardKind = Literal["approval", "question"]
AlertKind = Literal["mention", "approval", "question", "held", "unattended", "failure", "budget", "automation", "skill"]
InputKind = Literal[
    "human",  # a human's message
    "kickoff",  # the agent's first prompt in a channel
    "ask",  # a peer's reply that mentions the agent
    "dispatch",  # the Secretary's instruction
    "task",  # the prompt that an agent opened a task with
    "answer",  # a peer's reply that is handed back
    "report",  # a crew agent's reply
    "notice",  # from Orchestra: a failure, a stop, or a turn with no text
    "job",  # a job's or monitor's ending, or a monitor's lines
    "schedule",  # a schedule's prompt, or a check-in
    "webhook",  # what an outside program posted
]
# The kinds of input that open a chain, so their turns start whatever its allowance.
FROM_A_HUMAN: tuple[InputKind, ...] = ("human", "kickoff", "schedule", "webhook")
# The kinds of input that a stop cancels. The other kinds are results, which the agent still receives.
REQUESTS: tuple[InputKind, ...] = (*FROM_A_HUMAN, "ask", "dispatch", "task")


def role_of(agent: str, secretary: str | None) -> Role:
    """Returns an agent's role in a channel. `secretary` is None in open mode."""
    if secretary is None:
        return "peer"
    return "secretary" if agent == secretary else "crew"


def lane_of(role: Role) -> Lane:
    return "backstage" if role == "crew" else "front"


def tool_lane_of(role: Role) -> Lane:
    """Returns the lane of an agent's tool calls. A Secretary replies in front, but its tool calls go backstage."""
    return "front" if role == "peer" else "backstage"


# The text that replaces a secret or erased text.
MASK = "[redacted]"
