"""The `web_fetch` tool, which reads a page or a document as text, a part at a time."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from orchestra.core.images import image_type
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.text.encodings import encoding_of, known_encoding
from orchestra.host.concurrency import preload
from orchestra.host.documents.confinement import convert_confined
from orchestra.host.documents.convert import Unreadable, bytes_to_text, is_document, page_of
from orchestra.host.proxy.agent_network import AgentNetwork
from orchestra.host.proxy.approval_waits import ApprovalWaits
from orchestra.host.tools.results import ToolFailed, ToolOutcome
from orchestra.protocol.host_tools import WebFetchArguments

if TYPE_CHECKING:
    from orchestra.host.web.download import Download

DOWNLOAD_S = 60
# Older texts are dropped once those that are held have this many characters together. The newest always stays.
HELD_CHARS = 2_000_000
_HTML = ("text/html", "application/xhtml+xml")
# Servers call Windows' encoding Latin-1, in which its euro sign and quotation marks would be control characters.
_AS_BROWSERS_READ = {"iso8859-1": "cp1252"}
_FETCHED_AGAIN = "[The copy that you were reading is gone. This is a new one, which may differ.]"


@dataclass(frozen=True)
class _Copy:
    # The address after the last redirect.
    url: str
    text: str


class WebPages:
    """Fetches for one generation. It holds the texts in memory only, so an erasure has no copy of them to reach."""

    def __init__(self, network: AgentNetwork, masker: SecretMasker) -> None:
        self._network = network
        self._masker = masker
        # By the address that was asked for, with the last one read at the end.
        self._held: dict[str, _Copy] = {}

    async def read(self, arguments: WebFetchArguments) -> ToolOutcome:
        asked, offset = arguments.url.strip().partition("#")[0], arguments.offset
        held = self._copy_of(asked) if offset else None
        try:
            if (copy := held) is None:
                got = await self._download(asked)
                if image_type(got.data):
                    return ToolOutcome(f"URL: {got.url}", images=[got.data])
                # Mask the whole text, since a page could end in the middle of a secret.
                text = await _text_of(got, arguments.encoding or "")
                copy = _Copy(got.url, await asyncio.to_thread(self._masker.whole, text))
            self._hold(asked, copy)
            page = page_of(copy.text, offset)
        except Unreadable as failure:
            raise ToolFailed(str(failure)) from None
        warning = [_FETCHED_AGAIN] if offset and not held else []
        return ToolOutcome("\n".join([f"URL: {copy.url}", *warning, "", page]))

    def _copy_of(self, url: str) -> _Copy | None:
        """Finds a copy by either of its addresses, since a model may read on with the one that the result named."""
        return self._held.get(url) or next((each for each in reversed(self._held.values()) if each.url == url), None)

    def _hold(self, url: str, copy: _Copy) -> None:
        self._held.pop(url, None)
        self._held[url] = copy
        while len(self._held) > 1 and sum(len(each.text) for each in self._held.values()) > HELD_CHARS:
            del self._held[next(iter(self._held))]

    async def _download(self, url: str) -> "Download":
        await preload("orchestra.host.web.download")
        from orchestra.host.web.download import download

        waits, told = ApprovalWaits(), list[str]()
        try:
            async with waits.timeout(DOWNLOAD_S):
                return await download(url, self._network.router(waits, told.append))
        except TimeoutError:
            raise ToolFailed(f"The download took more than {DOWNLOAD_S} seconds.") from None
        except ToolFailed as failure:
            # What a human said in declining a host comes only this way.
            raise ToolFailed(told[-1]) if told else failure from None


async def _text_of(got: "Download", named: str) -> str:
    """Returns a download's text. `named` is the agent's choice of encoding, which overrides what the server says."""
    if _is_html(got):
        html = await asyncio.to_thread(_as_utf8, got.data, named) if named else got.data
        facts = json.dumps({"url": got.url, "charset": "utf-8" if named else got.charset})
        return await convert_confined("web_page", f"{facts}\n".encode() + html)
    # A browser too ignores a charset that it does not know.
    with suppress(ValueError):
        named = named or _AS_BROWSERS_READ.get(declared := known_encoding(got.charset), declared)
    return await bytes_to_text(got.data, name=got.name, media_type=got.media_type, encoding=named)


def _is_html(got: "Download") -> bool:
    if not got.media_type:
        return got.data[:100].lstrip().lower().startswith((b"<!doctype html", b"<html"))
    return got.media_type in _HTML and not is_document(got.data, "")


def _as_utf8(data: bytes, named: str) -> bytes:
    return encoding_of(data, named).decode(data, "replace").encode(errors="replace")
