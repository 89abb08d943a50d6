"""The link's methods for jobs and monitors, which belong to a host and outlive generations.

The server commits a job and then orders it, as it does a turn. `jobs.set` restates the database: it comes after
every `hello` and whenever one of the host's jobs begins or ends. A host resends each report until it is answered.
"""

from typing import Annotated, Literal

from pydantic import Field

from orchestra.core import limits
from orchestra.core.types import JobKind
from orchestra.protocol.history import Text, Wire
from orchestra.protocol.rpc import RpcNotification, RpcRequest
from orchestra.protocol.turns import ChannelName, Empty, Id

Key = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$", description="Names the job's journal")]
Stream = Literal["stdout", "stderr"]
Ending = Literal["exited", "matched", "timed_out", "flooded", "failed", "lost"]


class JobOrder(Wire):
    key: Key
    id: Id = Field(description="The job's number, as agents and people see it")
    generation: Id = Field(description="The generation whose sandbox, projects and secrets the job starts with")
    channel: ChannelName
    agent: str = Field(pattern=r"^[a-z][a-z0-9_-]*$")
    kind: JobKind
    command: str | None = None
    url: str | None = Field(None, description="A monitor's WebSocket, in place of a command")
    until: str | None = Field(None, description="An RE2 pattern that ends a monitor, which then sends no batches")
    timeout_s: float | None = Field(None, description="Null for a job with no time limit")


class JobSet(Wire):
    """Tells a host which jobs it should be running.

    The host starts each order that has no journal yet, and answers one that has ended with its result. It kills every
    job that is not in `running`, and reports no more of it.
    """

    orders: list[JobOrder] = Field(description="The running jobs that the host has not been sent on this connection")
    running: list[Key]


class Batch(Wire):
    """A batch of a monitor's lines or frames. Batches arrive in order, and before the job's end."""

    key: Key
    number: Id = Field(description="Counts from 1. The server drops repeats")
    lines: list[Text] = Field(max_length=limits.MONITOR_BATCH_CHARS)
    dropped: Id = Field(0, description="Lines dropped since the last batch, by the size or rate limit")
    dropped_at: Id = Field(0, description="How many of `lines` came before the dropped ones")


class Tail(Wire):
    text: Text = ""
    size: Id = Field(0, description="The total bytes written to the stream")


class JobEnd(Wire):
    key: Key
    ending: Ending
    exit_code: int | None = Field(None, ge=-(2**31), lt=2**31, description="Null if it is unknown or there is none")
    detail: Text = Field("", description="The line that matched; or why it failed, closed or was lost")
    notices: list[Text] = Field([], max_length=50, description="The limits and network rules that it met")
    stdout: Tail = Tail()
    stderr: Tail = Tail()


class OutputQuery(Wire):
    key: Key
    stream: Stream = "stdout"
    offset: Id | None = Field(None, description="In bytes. Null reads the end")


class Output(Wire):
    """A piece of a job's output, of at most 32 KiB. It starts later than requested if that part is no longer kept."""

    text: Text
    start: Id
    next: Id = Field(description="The offset to read on from")
    size: Id


class AwaitedJob(Wire):
    generation: Id
    job: Id


# From server to host. Reading is refused once the job's journal has been deleted.
SET_JOBS = RpcNotification("jobs.set", JobSet)
READ_OUTPUT = RpcRequest("job.read", OutputQuery, Output)

# From host to server.
BATCH = RpcRequest("job.batch", Batch, Empty)
END_JOB = RpcRequest("job.end", JobEnd, Empty)
# Answered once the job has ended or the agent has a new input, and after a few seconds in any case.
AWAIT_JOB = RpcRequest("job.wait", AwaitedJob, Empty)
