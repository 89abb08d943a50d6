"""Routes that load one job's state and output for a channel's page."""

import asyncio

from starlette.responses import PlainTextResponse, Response

from orchestra.api.operations import ApiCall
from orchestra.api.routes.turns import read_output
from orchestra.core.errors import NotFound, Unavailable
from orchestra.protocol.jobs import Output, Stream
from orchestra.queries.access import ChannelAccess
from orchestra.queries.jobs import job_views, readable_job
from orchestra.schemas.jobs import JobView, WhichOutput
from orchestra.store.rows import Reader
from orchestra.web.shell import RenderedHtml, Routes
from orchestra.web.templating import render

_STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
# The most reads for one download, which is enough for all that a host keeps of a stream.
_READS = 300

route = Routes()


class RenderedJob(RenderedHtml):
    is_final: bool


@route.private("GET", "/channels/{name}/jobs/{id}")
async def glance(call: ApiCall, name: str, id: int) -> RenderedJob:
    """Renders a job's state and the end of its output.

    The state is read first, so a job that is shown as ended is shown with its last output.
    """
    job = await call.read_in(name, _view, id)
    outputs: dict[Stream, Output] = {}
    trouble = None
    try:
        for stream in _STREAMS:
            outputs[stream] = await read_output(call, name, id, WhichOutput(stream=stream))
    except Unavailable as error:
        trouble = error
    values = {"job": job, "outputs": outputs, "trouble": trouble, "channel": name}
    html = await asyncio.to_thread(render, "channel/job.html", **values)
    return RenderedJob(html=html, is_final=job.state != "running" and job.host_online)


@route.page("/channels/{name}/jobs/{id}/{stream}.txt")
async def all_output(call: ApiCall, name: str, id: str, stream: str) -> Response:
    """Returns as plain text all that the host keeps of a job's stream, up to its size at the first read."""
    if stream not in _STREAMS or not (id.isascii() and id.isdecimal() and len(id) < 19):
        raise NotFound("there is no such output")
    parts, offset, size = [], 0, None
    for _ in range(_READS):
        output = await read_output(call, name, int(id), WhichOutput(stream=stream, offset=offset))
        if output.start > offset:
            parts.append(f"[… {output.start - offset:,} bytes are no longer kept …]\n")
        parts.append(output.text)
        if (offset := output.next) >= (size := size or output.size):
            break
    return PlainTextResponse("".join(parts))


def _view(db: Reader, access: ChannelAccess, job_id: int) -> JobView:
    return job_views(db, access, [readable_job(db, access, job_id)])[0]
