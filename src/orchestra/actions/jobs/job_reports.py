"""Handles a job's output and its end when they come from outside a turn: from its host, a human or a timeout."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.jobs.lifecycle import deliver, end_job, result_of, running, title_of
from orchestra.actions.network import take_in_outside_text
from orchestra.actions.turns.wake import InputContent
from orchestra.core.errors import Conflict
from orchestra.core.network.policy import LOCALHOST
from orchestra.core.people.permissions import Caller
from orchestra.protocol.jobs import Batch, JobEnd
from orchestra.protocol.turns import Empty
from orchestra.queries.jobs import job_in
from orchestra.store.tables import Job
from orchestra.text import job_notices


def report_batch(ctx: ActionContext, host: str, batch: Batch) -> Empty:
    with _running(ctx, host, batch.key) as found:
        if found and batch.number > found[1].last_batch:
            locked, job = found
            locked.db.update(job, last_batch=batch.number)
            _mark_if_outside(locked, job)
            text, about = job_notices.batch(batch), f"lines of {title_of(job)}"
            deliver(locked, job, InputContent("system", text=text, about=about, cause_turn_id=job.turn_id))
    return Empty()


def report_job_end(ctx: ActionContext, host: str, end: JobEnd) -> Empty:
    with _running(ctx, host, end.key) as found:
        if found:
            locked, job = found
            if end.stdout.size:
                _mark_if_outside(locked, job)
            result = job_notices.ended(job.kind, job.id, end, has_pattern=job.until is not None)
            job = end_job(locked, job, end.ending, result, exit_code=end.exit_code)
            deliver(locked, job, result_of(job))
    return Empty()


def kill_job(ctx: ActionContext, caller: Caller, channel: str, job_id: int) -> None:
    """Kills a job at a human's request. Unlike a stop, this wakes the agent, which may owe someone an answer."""
    with lock_channel_as(ctx, caller, channel) as locked:
        job = job_in(locked.db, locked.access_of(caller), job_id)
        if job.state != "running":
            raise Conflict(f"the {job.kind} has already ended")
        result = job_notices.killed_notice(job.kind, job.id, "killed", f"@{caller.handle}")
        job = end_job(locked, job, "killed", result, by=caller.handle)
        deliver(locked, job, result_of(job))
        locked.audit(caller.handle, "job.killed", subject=job.agent, job=job.id)


def _mark_if_outside(locked: LockedChannel, job: Job) -> None:
    if job.url and urlsplit(job.url).hostname not in ("localhost", *map(str, LOCALHOST)):
        take_in_outside_text(locked, "monitor")


@contextmanager
def _running(ctx: ActionContext, host: str, key: str) -> Iterator[tuple[LockedChannel, Job] | None]:
    """Locks a job's channel and yields both. Yields None if the job has ended, so a late report changes nothing."""
    if (job := ctx.db.first(Job, key=key, host=host, ended_at=None)) is None:
        yield None
        return
    with lock_channel(ctx, job.channel_id) as locked:
        yield next(((locked, each) for each in running(locked, id=job.id)), None)
