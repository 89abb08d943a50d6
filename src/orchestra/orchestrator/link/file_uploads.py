"""Receives the files that a host sends for replies."""

import asyncio
from base64 import b64decode
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from io import BytesIO

from orchestra.actions.context import Actions
from orchestra.actions.turns import file_uploads
from orchestra.core.errors import Invalid, Refusal, Unavailable
from orchestra.core.images import image_type
from orchestra.core.messages.attachments import HOLDS_A_SECRET
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.orchestrator.file_types import examine
from orchestra.protocol.reply_files import BegunFile, FileChunk, NewFile, TurnFile
from orchestra.protocol.rpc import REFUSED, RpcError
from orchestra.protocol.turns import Empty
from orchestra.queries.channels.attachments import chunk_of, file_of_attempt
from orchestra.store.tables.attachments import CHUNK_BYTES

# How much of the previous chunk is searched again, for a secret that lies across the two.
_OVERLAP_BYTES = 64 * 1024


class FileReceiver:
    """Serves one link. It holds two chunks of a file in memory, and the whole of one image at a time."""

    def __init__(self, actions: Actions, masks: Callable[[], Awaitable[InstallationMasks]]) -> None:
        self._actions, self._masks = actions, masks
        self._holding_an_image = asyncio.Lock()

    async def begin(self, host: str, new: NewFile) -> BegunFile:
        with _refusals():
            return await self._actions.do(file_uploads.begin_file, host, (await self._masks()).model(new))

    async def write(self, host: str, chunk: FileChunk) -> Empty:
        """Stores a chunk, or drops the file if it holds a secret. A mask would damage the file unseen."""
        read, which = self._actions.database.read, TurnFile.model_validate(dict(chunk))
        with _refusals():
            file = await read(file_of_attempt, host, which)
            try:
                data = b64decode(chunk.base64, validate=True)
            except ValueError:
                raise Invalid("the chunk is not in Base64") from None
            before = (await read(chunk_of, file.id, chunk.number - 1))[-_OVERLAP_BYTES:] if chunk.number else b""
            if await asyncio.to_thread((await self._masks()).finds_in_file, before + data):
                await self._actions.do(file_uploads.drop_file, host, which)
                raise Invalid(HOLDS_A_SECRET)
            await self._actions.do(file_uploads.write_chunk, host, which, chunk.number, data)
        return Empty()

    async def finish(self, host: str, which: TurnFile) -> Empty:
        read = self._actions.database.read
        with _refusals():
            file = await read(file_of_attempt, host, which)
            if not image_type(head := await read(chunk_of, file.id, 0)):
                found = await examine(BytesIO(head), file.name)
            else:
                async with self._holding_an_image:
                    with BytesIO() as whole:
                        for start in range(0, file.size, CHUNK_BYTES):
                            whole.write(await read(chunk_of, file.id, start // CHUNK_BYTES))
                        found = await examine(whole, file.name)
            await self._actions.do(file_uploads.finish_file, host, which, *found)
        return Empty()


@contextmanager
def _refusals() -> Iterator[None]:
    """Passes a refusal on to the host. If the database is away the host gets an internal error, and so tries again."""
    try:
        yield
    except Unavailable:
        raise
    except Refusal as refusal:
        raise RpcError(REFUSED, str(refusal)) from None
