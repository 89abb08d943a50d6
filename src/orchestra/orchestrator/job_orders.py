"""Keeps a host told of the jobs that it should be running."""

from orchestra.actions.act import Actions
from orchestra.feed.bell import jobs_for
from orchestra.protocol.jobs import SET_JOBS, JobOrder, JobSet
from orchestra.protocol.rpc import Peer
from orchestra.store.directory import Channel
from orchestra.store.jobs import Job
from orchestra.store.rows import Reader

# Of the longest commands, this many fit a frame.
_ORDERS = 50


async def send_jobs(actions: Actions, host: str, peer: Peer) -> None:
    told: set[str] | None = None
    with actions.bell.listen(jobs_for(host)) as listener:
        while True:
            wanted = await actions.database.read(_job_set, host, told or set())
            if told != set(wanted.running):
                await peer.notify(SET_JOBS, wanted)
            told = (told or set()).intersection(wanted.running) | {order.key for order in wanted.orders}
            if told == set(wanted.running):
                await listener.wait()


def _job_set(db: Reader, host: str, told: set[str]) -> JobSet:
    running = db.find(Job, ended_at=None, host=host)
    orders = [
        JobOrder(
            **{name: getattr(job, name) for name in ("key", "id", "agent", "kind", "command", "url", "until")},
            timeout_s=job.timeout_s,
            generation=job.generation_id,
            channel=db.one(Channel, id=job.channel_id).name,
        )
        for job in [job for job in running if job.key not in told][:_ORDERS]
    ]
    return JobSet(orders=orders, running=[job.key for job in running])
