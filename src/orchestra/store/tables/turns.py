"""Tables of agents' work: generations, chains, dispatches, turns, inputs, tool calls and history."""

from datetime import datetime
from typing import Any, Literal, NotRequired

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field
from typing_extensions import TypedDict

from orchestra.core.erasure.copies import StoredCopies
from orchestra.core.network.search import WebSource
from orchestra.core.turns.states import State
from orchestra.core.types import DispatchState, InputKind, Role, RunnerKind, Unavailability
from orchestra.store.tables.columns import Table, big, json, partial_index, state, word


class Generation(Table, table=True):
    __tablename__ = "generations"
    __table_args__ = (
        UniqueConstraint("channel_id", "agent", "number"),
        partial_index("one_live_generation", "channel_id", "agent", where="retired_at IS NULL", unique=True),
    )

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    number: int
    host: str = Field(foreign_key="hosts.key")
    boot_id: str
    role: Role = word()
    preamble: str
    session_key: str
    last_report: int = big(default=0)
    started_at: datetime
    used_at: datetime
    retired_at: datetime | None = None
    reason: str | None = None
    # The model as PROVIDER:NAME, a coding agent's preset or program, or `script`. Null if it was not recorded.
    model: str | None = None
    runner_kind: RunnerKind | None = word(default=None)
    # Which of the agent's runners it is: 0 for its own, and N for its Nth fallback.
    fallback: int = 0
    # The version of each stored skill that it has, by name.
    skills: dict[str, int] = json(default={})


class Chain(Table, table=True):
    __tablename__ = "chains"

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    opener: str = Field(foreign_key="humans.handle")
    # The number of turns that it has paid for since the chain opened or was last continued.
    spent: int = 0
    # Whether no human asked for it: a webhook opened it, or a schedule that fell due.
    unattended: bool = False


class Dispatch(Table, table=True):
    __tablename__ = "dispatches"
    __table_args__ = (
        Index(None, "channel_id", "id"),
        Index(None, "channel_id", "given_id"),
        partial_index("interim_dispatches", "interim_since", where="interim_since IS NOT NULL"),
    )

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    state: DispatchState = word(default="open")
    # The Secretary's turn that sent it. No foreign key, since turns refer to dispatches too.
    sent_in_turn: int = big(index=True)
    given_id: str | None
    instruction: str
    created_at: datetime
    ended_at: datetime | None = None
    # A turn that ends while its dispatch has work left gives an interim reply, which the Secretary gets only when the
    # dispatch ends. These hold when the first such turn ended, and the ids of those replies' messages.
    interim_since: datetime | None = None
    interim: list[int] | None = json(default=None)


class Turn(Table, table=True):
    __tablename__ = "turns"
    __table_args__ = (
        Index(None, "channel_id", "id"),
        partial_index("unfinished_turns", "ended_at", "channel_id", where="ended_at IS NULL"),
        partial_index("unavailable_turns", "ended_at", where="unavailable IS NOT NULL"),
        partial_index(
            "one_turn_in_flight", "channel_id", "agent", where="state IN ('active', 'interrupted')", unique=True
        ),
    )

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    # The agent's role at the time of the turn. A later change of mode must not reveal what was backstage.
    role: Role = word()
    state: State = state()
    chain_id: int = big(foreign_key="chains.id")
    dispatch_id: int | None = big(default=None, foreign_key="dispatches.id")
    # The return path: the humans at the root of the work, then the agents that wait for an answer.
    humans: list[str] = json()
    askers: list[str] = json()
    human_woken: bool
    # Whether a queued turn's host is offline, or an active turn waits for a place on its host or at its provider.
    awaits_host: bool = False
    attempt: int = 1
    losses: int = 0
    generation_id: int | None = big(default=None, foreign_key="generations.id")
    generation: int | None = None
    # The id of the history entry that holds the current attempt's first prompt.
    prompt_id: int | None = big(default=None)
    requests: int = 0
    narration: list[str] = json(default=[])
    plan: list[dict[str, str]] = json(default=[])
    # The pages that its web searches have cited, which go on its reply.
    sources: list[WebSource] | None = json(default=None)
    partial_text: str = ""
    error: str | None = None
    usage: dict[str, Any] = json(default={})
    created_at: datetime
    started_at: datetime | None = None
    interrupted_at: datetime | None = None
    ended_at: datetime | None = None
    # Whether the turn is held by a budget, rather than by its chain's allowance.
    over_budget: bool = False
    # For a failed turn that a human retried: the id of the new turn.
    retried_as: int | None = big(default=None)
    # How many attempts a budget has ended, and the number of the last such attempt. The attempt that follows one
    # resumes the turn, and is not a replay.
    holds: int = 0
    held_attempt: int | None = None
    # A copy of its chain's `unattended`, so that starting a turn need not read the chain.
    unattended: bool = False
    # Whether the turn is held by its channel's `max_unattended_turns`, rather than by its chain's allowance.
    held_unattended: bool = False
    # Which of the agent's runners takes the turn: 0 for its own, and N for its Nth fallback.
    fallback: int = 0
    # Set if the turn failed because none of the agent's runners could serve.
    unavailable: Unavailability | None = word(default=None)
    # While a request of the turn is queued for a provider with a `max_concurrent`, or is being answered: that provider,
    # and the request's number there. The requests with the smallest numbers are the ones that may be sent.
    provider: str | None = None
    request_number: int | None = big(default=None)


class DeferredWake(TypedDict):
    """Describes the turn that a deferred input is to start, if the running turn ends without taking the input."""

    chain: int
    dispatch: int | None
    # The return path: the humans at the root of the work, then the agents that wait for an answer.
    humans: list[str]
    askers: list[str]


class Input(Table, table=True):
    """Something to tell an agent in a prompt. An input with no turn waits for the agent's running or next turn."""

    __tablename__ = "inputs"
    __table_args__ = (Index(None, "turn_id", "channel_id", "agent"),)

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    turn_id: int | None = big(foreign_key="turns.id")
    kind: InputKind = word()
    sender: str
    # If the input has a message, its text is the message's. `text` is then empty, or a webhook's `prompt`.
    message_id: int | None = big(default=None, foreign_key="messages.id")
    text: str = ""
    # What the input is about, for an envelope's header.
    about: str = ""
    # The turn that caused this input. A stop follows these links to find the work that it must cancel.
    cause_turn_id: int | None = big(default=None, foreign_key="turns.id", index=True)
    stopped: bool = False
    created_at: datetime
    # Set for an input that arrived in the middle of a turn, and waits for that turn to take it.
    deferred_wake: DeferredWake | None = json(default=None)
    # Set if the input was delivered in the middle of its turn: GENERATION/NUMBER of the host's report that took it, or
    # call/ID of the tool call that returned it.
    handover: str | None = None
    job_id: int | None = big(default=None)
    # The question's card, if the input is an answer that came too late for the turn that asked.
    card_id: int | None = big(default=None)


class SkillRead(TypedDict):
    """What a call of `read_skill` read: a file of a stored skill's version, or a git blob from a checkout."""

    name: str
    version: NotRequired[int]
    # Empty for the instructions.
    path: NotRequired[str]
    blob: NotRequired[str]


class ToolUse(Table, table=True):
    __tablename__ = "tool_uses"
    __table_args__ = (UniqueConstraint("turn_id", "attempt", "call_id"),)

    id: int = big(primary_key=True)
    turn_id: int = big(foreign_key="turns.id")
    attempt: int
    call_id: str
    name: str
    arguments: str
    # Whether the call is in the agent's history. A coding agent's calls are in its own session instead.
    in_history: bool = True
    # Null if the call never ran, or if it started and its outcome is unknown.
    result: str | None = None
    # The positions in `result` that are copies of messages, as `core/erasure/copies.py` records them.
    copies: StoredCopies = json(default=None)
    is_error: bool = False
    skill: SkillRead | None = json(default=None)
    created_at: datetime
    # Set only for a call that runs on a host.
    started_at: datetime | None = None
    ended_at: datetime | None = None


class HistoryEntry(Table, table=True):
    """A prompt, response or tool result in an agent's history in a channel. Only an erasure changes or deletes one."""

    __tablename__ = "history"
    __table_args__ = (Index(None, "channel_id", "agent", "id"),)

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    turn_id: int = big(foreign_key="turns.id")
    attempt: int
    kind: Literal["prompt", "response", "tool_result"] = word()
    # A `Content` of `protocol/history.py`.
    content: dict[str, Any] = json()
    # The positions in the text that are copies of messages, as `core/erasure/copies.py` records them.
    copies: StoredCopies = json(default=None)
    tokens: int


class HistorySummary(Table, table=True):
    """A summary of an agent's older history. The newest is in use, and the others record what earlier turns saw."""

    __tablename__ = "summaries"
    __table_args__ = (Index(None, "channel_id", "agent", "prompt_id"),)

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    # The ids of two history entries: the prompt of the attempt that wrote the summary, and the last one that it covers.
    prompt_id: int = big()
    up_to: int = big()
    # The summary as the model gets it, with its surrounding tags. Empty once it is erased.
    text: str
    # The end time of the oldest turn that the summary draws on, directly or through earlier summaries.
    since: datetime
    created_at: datetime
