"""Tables of agents' work: generations, chains, dispatches, turns, inputs, tool calls and history."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field
from typing_extensions import TypedDict

from orchestra.core.erasure.copies import StoredCopies
from orchestra.core.turns.states import State
from orchestra.core.types import DispatchState, InputKind, Role, RunnerKind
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
    # PROVIDER:NAME, a coding agent's preset or program, or `script`. Null in rows from before it was recorded.
    model: str | None = None
    runner_kind: RunnerKind | None = word(default=None)


class Chain(Table, table=True):
    __tablename__ = "chains"

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    opener: str = Field(foreign_key="humans.handle")
    # Turns created since it opened or was last continued.
    spent: int = 0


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
    # Since when the Secretary has not been given an interim reply, and the messages that are such replies.
    interim_since: datetime | None = None
    interim: list[int] | None = json(default=None)


class Turn(Table, table=True):
    __tablename__ = "turns"
    __table_args__ = (
        Index(None, "channel_id", "id"),
        partial_index("unfinished_turns", "ended_at", "channel_id", where="ended_at IS NULL"),
        partial_index(
            "one_turn_in_flight", "channel_id", "agent", where="state IN ('active', 'interrupted')", unique=True
        ),
    )

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    # As it was then: a later change of mode must not uncover what was backstage.
    role: Role = word()
    state: State = state()
    chain_id: int = big(foreign_key="chains.id")
    dispatch_id: int | None = big(default=None, foreign_key="dispatches.id")
    # The return path.
    humans: list[str] = json()
    askers: list[str] = json()
    human_woken: bool
    awaits_host: bool = False
    attempt: int = 1
    losses: int = 0
    generation_id: int | None = big(default=None, foreign_key="generations.id")
    generation: int | None = None
    # The history entry that this attempt started with.
    prompt_id: int | None = big(default=None)
    requests: int = 0
    narration: list[str] = json(default=[])
    plan: list[dict[str, str]] = json(default=[])
    partial_text: str = ""
    error: str | None = None
    usage: dict[str, Any] = json(default={})
    created_at: datetime
    started_at: datetime | None = None
    interrupted_at: datetime | None = None
    ended_at: datetime | None = None
    # It is held by a budget, and not by its chain's allowance.
    over_budget: bool = False
    # For a failed turn: the one that a human had take its inputs again.
    retried_as: int | None = big(default=None)
    # How many attempts a budget ended, and the last of them. The one after each resumes the turn, and is no replay.
    holds: int = 0
    held_attempt: int | None = None


class DeferredWake(TypedDict):
    """How an input is to wake its agent, should the running turn end without taking it."""

    chain: int
    dispatch: int | None
    # The return path.
    humans: list[str]
    askers: list[str]


class Input(Table, table=True):
    """Something for an agent to hear. One with no turn wakes nobody, and rides on the agent's next turn."""

    __tablename__ = "inputs"
    __table_args__ = (Index(None, "turn_id", "channel_id", "agent"),)

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    turn_id: int | None = big(foreign_key="turns.id")
    kind: InputKind = word()
    sender: str
    # Its text is that of the message, if it has one.
    message_id: int | None = big(default=None, foreign_key="messages.id")
    text: str = ""
    # What it is about, for an envelope's header.
    about: str = ""
    # The turn whose work it is. A stop follows these.
    cause_turn_id: int | None = big(default=None, foreign_key="turns.id", index=True)
    stopped: bool = False
    created_at: datetime
    # Set for an input that arrived in the middle of a turn, and waits for that turn to take it.
    deferred_wake: DeferredWake | None = json(default=None)
    # GENERATION/NUMBER of the report that took it in the middle of its turn.
    handover: str | None = None
    job_id: int | None = big(default=None)
    # For an answer that came too late for the turn that asked.
    card_id: int | None = big(default=None)


class ToolUse(Table, table=True):
    __tablename__ = "tool_uses"
    __table_args__ = (UniqueConstraint("turn_id", "attempt", "call_id"),)

    id: int = big(primary_key=True)
    turn_id: int = big(foreign_key="turns.id")
    attempt: int
    call_id: str
    name: str
    arguments: str
    # A coding agent's calls are in its own session instead.
    in_history: bool = True
    # Null for a call that never ran or, if it has started, whose outcome is unknown.
    result: str | None = None
    # Where its result copies messages, as `core/erasure/copies.py` records that.
    copies: StoredCopies = json(default=None)
    is_error: bool = False
    created_at: datetime
    # Only for a call that runs on a host.
    started_at: datetime | None = None
    ended_at: datetime | None = None


class HistoryEntry(Table, table=True):
    """An agent's memory of a channel. Only an erasure changes or deletes a row."""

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
    # Where its text copies messages, as `core/erasure/copies.py` records that.
    copies: StoredCopies = json(default=None)
    tokens: int


class HistorySummary(Table, table=True):
    """An agent's newest is the one in use. The others are what earlier turns saw."""

    __tablename__ = "summaries"
    __table_args__ = (Index(None, "channel_id", "agent", "prompt_id"),)

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    # History entries: the prompt of the attempt that wrote it, and the last one that it stands for.
    prompt_id: int = big()
    up_to: int = big()
    # In its frame, as the model gets it. Empty once it is erased.
    text: str
    # When the oldest turn ended that it draws on, itself or through the summaries before it.
    since: datetime
    created_at: datetime
