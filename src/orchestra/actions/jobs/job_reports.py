"""What ends a job from outside its agent's turn: its host's report, a human, or its host's long absence."""

from collections.abc import Iterator
from contextlib import contextmanager

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import entered, locked
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.jobs.lifecycle import deliver, end_job, result_of, running, title_of
from orchestra.actions.turns.wake import News
from orchestra.core.errors import Conflict
from orchestra.core.people.permissions import Caller
from orchestra.protocol.jobs import Batch, JobEnd
from orchestra.protocol.turns import Empty
from orchestra.queries.access import admit
from orchestra.queries.jobs import job_in
from orchestra.store.tables.jobs import Job
from orchestra.text import job_notices


def report_batch(act: Act, host: str, batch: Batch) -> Empty:
    with _running(act, host, batch.key) as found:
        if found and batch.number > found[1].last_batch:
            room, job = found
            room.db.update(job, last_batch=batch.number)
            text = job_notices.batch(batch)
            deliver(room, job, News("system", text=text, about=f"lines of {title_of(job)}", cause_turn_id=job.turn_id))
    return Empty()


def report_job_end(act: Act, host: str, end: JobEnd) -> Empty:
    with _running(act, host, end.key) as found:
        if found:
            room, job = found
            result = job_notices.ended(job.kind, job.id, end, has_pattern=job.until is not None)
            job = end_job(room, job, end.ending, result, exit_code=end.exit_code)
            deliver(room, job, result_of(job))
    return Empty()


def kill_job(act: Act, caller: Caller, channel: str, job_id: int) -> None:
    """Unlike a stop, it wakes the agent, which may owe someone an answer."""
    with entered(act, caller, channel) as room:
        job = job_in(room.db, admit(room.db, caller, room.channel, channel), job_id)
        if job.state != "running":
            raise Conflict(f"the {job.kind} has already ended")
        result = job_notices.cut_off(job.kind, job.id, "killed", f"@{caller.handle}")
        job = end_job(room, job, "killed", result, by=caller.handle)
        deliver(room, job, result_of(job))
        audit(act, caller.handle, "job.killed", channel=room.channel.name, subject=job.agent, job=job.id)


@contextmanager
def _running(act: Act, host: str, key: str) -> Iterator[tuple[Room, Job] | None]:
    """None for a job that has ended, so a late or repeated report changes nothing."""
    if (job := act.db.first(Job, key=key, host=host, ended_at=None)) is None:
        yield None
        return
    with locked(act, job.channel_id) as room:
        yield next(((room, each) for each in running(room, id=job.id)), None)
