"""Reads jobs and monitors."""

from datetime import datetime

import sqlalchemy as sa

from orchestra.core.errors import NotFound
from orchestra.queries.access import ChannelAccess
from orchestra.queries.paging import page_of, rows_after
from orchestra.schemas.jobs import JobView
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Host, Job, table_of

_JOBS = table_of(Job)
_LOST = (
    sa.select(_JOBS)
    .filter_by(host=sa.bindparam("host"), state="lost")
    .where(_JOBS.c.ended_at >= sa.bindparam("since"))
    .order_by(_JOBS.c.id)
)
_TEXTS = ("description", "command", "url", "until", "result")


def job_in(db: Reader, access: ChannelAccess, job_id: int) -> Job:
    if job := db.first(Job, id=job_id, channel_id=access.channel.id):
        return job
    raise NotFound(f"there is no job {job_id} in this channel")


def readable_job(db: Reader, access: ChannelAccess, job_id: int) -> Job:
    access.require_lane((job := job_in(db, access, job_id)).lane)
    return job


def newest_jobs(db: Reader, channel_id: int, count: int, **equal: object) -> list[Job]:
    """Returns a channel's last `count` jobs and all that are still running, oldest first."""
    statement = sa.select(_JOBS).filter_by(channel_id=channel_id, **equal).order_by(_JOBS.c.id.desc()).limit(count)
    found = [*db.select(Job, statement), *db.find(Job, ended_at=None, channel_id=channel_id, **equal)]
    return sorted({job.id: job for job in found}.values(), key=lambda job: job.id)


def ending_with_host(db: Reader, host: str, lost_since: datetime | None) -> list[tuple[str, Job]]:
    """Returns the jobs and monitors that run on the host with this key, and those that it has lost since a time.

    Each comes with its channel's name.
    """
    jobs = db.find(Job, ended_at=None, host=host)
    if lost_since:
        jobs += db.select(Job, _LOST, host=host, since=lost_since)
    return [(db.one(Channel, id=job.channel_id).name, job) for job in jobs]


def job_views(db: Reader, access: ChannelAccess, jobs: list[Job]) -> list[JobView]:
    online = {host.key for host in db.find(Host, connected=True)} if jobs else set()
    return [
        JobView.model_validate(
            {name: getattr(job, name, None) for name in JobView.model_fields}
            | {"host_online": job.host in online}
            | ({} if access.reads(job.lane) else dict.fromkeys(_TEXTS))
        )
        for job in jobs
    ]


def jobs_after(db: Reader, access: ChannelAccess, after: int, limit: int) -> Page[JobView]:
    rows = rows_after(db, Job, "id", after, limit, channel_id=access.channel.id)
    views = {view.id: view for view in job_views(db, access, rows)}
    return page_of(rows, "id", limit, lambda job: views[job.id])


def job_view(db: Reader, access: ChannelAccess, job_id: int) -> JobView:
    return job_views(db, access, [job_in(db, access, job_id)])[0]
