"""The tools that read documents and images: `read_attachment`, `view_image`, and `read_file` for a document."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from hashlib import sha256

from orchestra.core.images import image_type
from orchestra.git.missing_content import is_pointer
from orchestra.host.attachments import Attachments
from orchestra.host.documents.convert import Unreadable, bytes_to_text, is_document, page_of
from orchestra.host.tools.files import Files, lines_of
from orchestra.host.tools.results import ToolFailed, ToolOutcome
from orchestra.protocol.history import Attached
from orchestra.protocol.host_tools import AttachmentArguments, ReadArguments
from orchestra.protocol.rpc import RpcError

# The texts that are kept while more are read. The newest is kept whatever its size.
KEPT_CHARS = 20_000_000
_POINTER = "is only a Git LFS pointer. The file that it stands for is not here."


class Reader:
    """Reads files for one generation, and converts each once in a turn.

    The texts are only in memory, and only until the turn ends, so there is no copy for an erasure to reach.
    """

    def __init__(self, attachments: Attachments) -> None:
        self._attachments = attachments
        # For each file: its text, or else why it has none.
        self._texts: dict[Hashable, tuple[str, str]] = {}
        self._converting = asyncio.Lock()

    def forget(self) -> None:
        self._texts.clear()

    async def read_attachment(self, file: Attached, arguments: AttachmentArguments) -> ToolOutcome:
        encoding = arguments.encoding or ""

        async def convert() -> str:
            data = await self._attachments.content(file)
            return await bytes_to_text(data, name=file.name, media_type=file.media_type, encoding=encoding)

        try:
            if file.image_tokens:
                return ToolOutcome("", images=[await self._attachments.scaled_copy(file)])
            text = await self._once((file.id, encoding), convert)
            return ToolOutcome(await asyncio.to_thread(page_of, text, arguments.offset))
        except Unreadable as cause:
            return ToolOutcome(str(cause), is_error=True)
        except RpcError as refusal:
            return ToolOutcome(f"Attachment {file.id} could not be fetched: {refusal}.", is_error=True)

    async def read_file(self, files: Files, arguments: ReadArguments) -> str:
        path = arguments.path
        head = await asyncio.to_thread(files.head, path)
        if image_type(head) and b"\0" in head:
            raise ToolFailed(f"{path} is an image, so use `view_image`.")
        if is_pointer(head):
            return f"[{path} {_POINTER}]\n{await asyncio.to_thread(files.read, arguments)}"
        if not is_document(head, path):
            return await asyncio.to_thread(files.read, arguments)
        data = await asyncio.to_thread(files.content, path)
        digest = (await asyncio.to_thread(sha256, data)).digest()
        try:
            text = await self._once(digest, lambda: bytes_to_text(data, name=path))
        except Unreadable as cause:
            raise ToolFailed(f"{path}: {cause}") from None
        return await asyncio.to_thread(lines_of, text, arguments)

    async def _once(self, key: Hashable, convert: Callable[[], Awaitable[str]]) -> str:
        async with self._converting:
            if key not in self._texts:
                try:
                    outcome = await convert(), ""
                except Unreadable as refusal:
                    outcome = "", str(refusal)
                while sum(len(text) for text, _ in self._texts.values()) > KEPT_CHARS:
                    del self._texts[next(iter(self._texts))]
                self._texts[key] = outcome
            text, cause = self._texts[key]
        if cause:
            raise Unreadable(cause)
        return text


async def view_image(files: Files, path: str) -> ToolOutcome:
    if is_pointer(data := await asyncio.to_thread(files.content, path)):
        raise ToolFailed(f"{path} {_POINTER}")
    if not image_type(data):
        raise ToolFailed(f"{path} is not a PNG, JPEG, GIF, WebP or HEIC image. Save or convert it as PNG.")
    return ToolOutcome("", images=[data])
