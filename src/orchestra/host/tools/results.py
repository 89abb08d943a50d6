"""Types shared by the host's tools: results, errors and callers, and a bounded buffer for a program's output."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestra.core import limits
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.protocol.skills import CheckoutSkillRead
from orchestra.protocol.turns import ToolOffer

CHUNK_BYTES = 256 * 1024


@dataclass(frozen=True)
class ToolOutcome:
    text: str
    is_error: bool = False
    # Images for the agent to see, as the bytes of their files. `ToolImages` checks, scales and limits them.
    images: Sequence[bytes] = ()
    skill: CheckoutSkillRead | None = None


class ToolCaller(Protocol):
    """The generation that a token belongs to, as the MCP endpoint sees it."""

    @property
    def tools(self) -> Sequence[ToolOffer]: ...

    # The tools as a coding agent's process last listed them. None if it has not.
    listed: Sequence[ToolOffer] | None

    async def call(self, name: str, arguments: str) -> ToolOutcome: ...

    async def midturn_inputs(self) -> str: ...


class ToolFailed(Exception):
    """A tool call failed. The message is for the agent, and says what to do differently."""


def fitted(text: str, chars: int = limits.RESULT_CHARS) -> str:
    """Shortens a text to `chars` by cutting out its middle. Mask secrets first: half of one no longer matches."""
    if len(text) <= chars:
        return text
    each_end = (chars - 60) // 2
    return f"{text[:each_end]}\n[… {len(text) - 2 * each_end:,} characters left out …]\n{text[-each_end:]}"


class HeadAndTail:
    """Keeps the start and the end of a stream, however long it runs."""

    def __init__(self, each_end_bytes: int) -> None:
        self._size = each_end_bytes
        self._head = self._tail = b""
        self._total = 0

    async def drain(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(CHUNK_BYTES):
            room = self._size - len(self._head)
            self._head += chunk[:room]
            self._tail = (self._tail + chunk[room:][-self._size :])[-self._size :]
            self._total += len(chunk)

    def text(self, masker: SecretMasker) -> str:
        """Returns the kept output with secrets masked, including any that the cut has split."""
        left_out = self._total - len(self._head) - len(self._tail)
        if not left_out:
            return masker.whole((self._head + self._tail).decode(errors="replace"))
        head = masker.mask_truncated_end(self._head.decode(errors="replace"))
        tail = masker.mask_truncated_start(self._tail.decode(errors="replace"))
        return f"{head}\n[… {left_out:,} bytes left out …]\n{tail}"
