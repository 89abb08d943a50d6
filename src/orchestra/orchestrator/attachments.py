"""Serves attached files to hosts, and deletes those that were discarded or never sent."""

import asyncio
import logging
from base64 import b64encode

from orchestra.actions.channels.attachments import sweep
from orchestra.actions.context import Actions
from orchestra.protocol.attachments import Chunk, ChunkQuery
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.queries.channels.attachments import chunk_for_host
from orchestra.store.tables.attachments import SCALED_IMAGE_CHUNK

log = logging.getLogger(__name__)

_EVERY_S = 60.0


async def read_attachment(actions: Actions, host: str, query: ChunkQuery) -> Chunk:
    number = SCALED_IMAGE_CHUNK if query.picture else query.number
    data = await actions.database.read(chunk_for_host, host, query.generation, query.attachment, number)
    if data is None:
        raise RpcError(REFUSED, "it has been removed from the channel")
    return Chunk(base64=b64encode(data).decode())


async def keep_sweeping(actions: Actions) -> None:
    while True:
        await asyncio.sleep(_EVERY_S)
        try:
            while await actions.do(sweep):
                pass
        except Exception:
            log.exception("Could not sweep attachments")
