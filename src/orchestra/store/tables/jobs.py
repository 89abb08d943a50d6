"""The table of jobs and monitors, which keep running after their turn has ended."""

from datetime import datetime

from sqlalchemy import Index
from sqlmodel import Field

from orchestra.core.turns.states import StopReason
from orchestra.core.types import JobKind, JobState, Lane
from orchestra.store.tables.columns import Table, big, partial_index, word


class Job(Table, table=True):
    """A background command or a monitor. Its output is on its host."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index(None, "channel_id", "id"),
        partial_index("running_jobs", "ended_at", "channel_id", where="ended_at IS NULL"),
    )

    id: int = big(primary_key=True)
    # The name of the job's journal on its host. The id would not do, because a restored database reuses ids.
    key: str = Field(unique=True)
    channel_id: int = big(foreign_key="channels.id")
    agent: str = Field(foreign_key="agents.handle")
    # The turn that started the job. The turns that the job wakes inherit its chain, return path and dispatch.
    turn_id: int = big(foreign_key="turns.id")
    dispatch_id: int | None = big(foreign_key="dispatches.id")
    generation_id: int = big(foreign_key="generations.id")
    host: str = Field(foreign_key="hosts.key")
    lane: Lane = word()
    kind: JobKind = word()
    description: str
    command: str | None
    url: str | None
    until: str | None
    timeout_s: float | None
    state: JobState = word(default="running")
    exit_code: int | None = None
    # The handle of who killed or stopped it, and the reason for a stop.
    ended_by: str | None = None
    end_reason: StopReason | None = word(default=None)
    # The text that tells the agent how the job ended, without its envelope.
    result: str = ""
    last_batch: int = big(default=0)
    created_at: datetime
    ended_at: datetime | None = None
