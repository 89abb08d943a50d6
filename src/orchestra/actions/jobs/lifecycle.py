"""Starts and ends jobs and monitors.

A job ends once, and the commit that ends it creates the one input that tells its agent.
"""

from uuid import uuid4

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.dispatches import path_of
from orchestra.actions.turns.midturn_inputs import defer_or_wake
from orchestra.actions.turns.wake import InputContent
from orchestra.core.messages.routing import Wake
from orchestra.core.text.sizes import one_line
from orchestra.core.turns.states import StopReason
from orchestra.core.types import JobEnding, JobKind, tool_lane_of
from orchestra.live.notifier import Notification, jobs_for
from orchestra.schemas import events
from orchestra.store.tables import Generation, Job, Turn


def running(locked: LockedChannel, **filters: object) -> list[Job]:
    return locked.db.find(Job, ended_at=None, channel_id=locked.id, **filters)


def start_job(
    locked: LockedChannel,
    turn: Turn,
    kind: JobKind,
    description: str,
    *,
    command: str | None,
    timeout_s: float | None,
    url: str | None = None,
    until: str | None = None,
) -> Job:
    generation = locked.db.one(Generation, id=turn.generation_id)
    job = locked.db.insert(
        Job,
        key=uuid4().hex,
        channel_id=locked.id,
        agent=turn.agent,
        turn_id=turn.id,
        dispatch_id=turn.dispatch_id,
        generation_id=generation.id,
        host=generation.host,
        lane=tool_lane_of(turn.role),
        kind=kind,
        description=one_line(description),
        command=command,
        url=url,
        until=until,
        timeout_s=timeout_s,
        created_at=locked.now,
    )
    _announce(locked, job, events.JobStarted)
    return job


def end_job(
    locked: LockedChannel,
    job: Job,
    ending: JobEnding,
    result: str,
    *,
    exit_code: int | None = None,
    by: str | None = None,
    reason: StopReason | None = None,
) -> Job:
    """Marks a job as ended. The caller must see to it that the agent gets the result."""
    job = locked.db.update(
        job, state=ending, result=result, exit_code=exit_code, ended_by=by, end_reason=reason, ended_at=locked.now
    )
    _announce(locked, job, events.JobEnded)
    return job


def deliver(locked: LockedChannel, job: Job, content: InputContent) -> None:
    """Gives a job's output or result to its agent, mid-turn if it is in a turn and otherwise by waking it."""
    turn = locked.db.one(Turn, id=job.turn_id)
    defer_or_wake(locked, Wake(job.agent, "job", path_of(locked, turn)), turn.chain_id, content, job.dispatch_id)


def result_of(job: Job) -> InputContent:
    return InputContent("system", text=job.result, about=title_of(job), cause_turn_id=job.turn_id, job_id=job.id)


def title_of(job: Job) -> str:
    return one_line(f"{job.kind} {job.id}: {job.description}", 120)


def _announce(locked: LockedChannel, job: Job, kind: type[events.JobStarted | events.JobEnded]) -> None:
    """Emits a job's event, and notifies its host. Every member reads the event, so it omits what the job runs."""
    locked.emit(kind(job_id=job.id, agent=job.agent, turn_id=job.turn_id, state=job.state))
    locked.ctx.notifications.add(Notification(jobs_for(job.host)))
