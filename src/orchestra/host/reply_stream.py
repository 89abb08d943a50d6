"""Streams the text of a reply in progress to the server, as deltas."""

import asyncio
from contextlib import suppress

from orchestra.core import limits
from orchestra.core.model_output.reasoning import without_reasoning
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.turns.states import could_become_pass, is_pass
from orchestra.host.link import ServerLink
from orchestra.protocol.rpc import LinkClosed, Peer
from orchestra.protocol.turns import DELTA, Attempt, Delta

BATCH_S = 0.025


async def _next_batch() -> None:
    """Waits for the next multiple of `BATCH_S`, so that all agents send together and a tab gets one frame."""
    await asyncio.sleep(BATCH_S - asyncio.get_running_loop().time() % BATCH_S)


class ReplyStream:
    """Holds a reply in progress, and sends its changes to the server.

    Writing never blocks. Each delta is computed when it can be sent, so nothing piles up.
    """

    def __init__(self, attempt: Attempt, link: ServerLink, masker: SecretMasker) -> None:
        self._attempt = attempt
        self._link = link
        self._masker = masker
        self._text = ""
        # What the server shows, or None when the next delta must replace whatever that is.
        self._shown: str | None = ""
        self._shown_by: Peer | None = None
        self._changed = asyncio.Event()
        self._sender: asyncio.Task[None] | None = None

    @property
    def has_begun(self) -> bool:
        """Whether anything was written, so that `close` has work to do."""
        return self._sender is not None

    def write(self, text: str) -> None:
        self._text += text
        self._changed.set()
        if self._sender is None:
            self._sender = asyncio.create_task(self._send())

    def discard(self) -> None:
        """Clears the text without telling the server, for when a report is about to carry all of it."""
        self._text = ""
        self._changed.clear()

    def take(self) -> str:
        """Returns the masked text so far, and clears it."""
        text, self._text = self.so_far(), ""
        if self._shown:
            self._shown = None
        return text

    def restart(self) -> None:
        self._text = ""
        self.resend()

    def resend(self) -> None:
        if self._shown != "":
            self._shown = None
            self._changed.set()

    def so_far(self) -> str:
        """Returns the masked text so far, as for a turn that ends without a reply. PASS and reasoning are no text."""
        text = without_reasoning(self._text, is_partial=True)
        return "" if is_pass(text) else self._masker.mask_truncated_end(text)[: limits.MESSAGE_CHARS]

    async def close(self) -> None:
        if self._sender is not None:
            self._sender.cancel()
            await asyncio.wait([self._sender])
            if not self._sender.cancelled():
                self._sender.result()

    async def _send(self) -> None:
        while True:
            await self._changed.wait()
            await _next_batch()
            peer = await self._link.connected()
            # The text may have been discarded meanwhile.
            if not self._changed.is_set():
                continue
            self._changed.clear()
            if delta := self._owed(peer):
                with suppress(LinkClosed):
                    await peer.notify(DELTA, delta)

    def _owed(self, peer: Peer) -> Delta | None:
        visible = self._masker.mask_streaming(without_reasoning(self._text, is_partial=True))
        if could_become_pass(visible):
            visible = ""
        shown = self._shown if peer is self._shown_by or not self._shown else None
        if visible == shown:
            return None
        offset = len(shown) if shown and visible.startswith(shown) else 0
        self._shown, self._shown_by = visible, peer
        return Delta(**dict(self._attempt), offset=offset, text=visible[offset:])
