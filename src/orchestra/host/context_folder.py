"""Maintains the folder in which an agent's programs read the channel's transcripts. It is the generation's folder."""

import asyncio
import logging
from contextlib import suppress
from pathlib import Path

from orchestra.core.text.sizes import one_line
from orchestra.core.types import Lane
from orchestra.host.concurrency import cancel_and_wait
from orchestra.host.link import ServerLink
from orchestra.protocol.rpc import RpcError
from orchestra.protocol.tool_calls import READ_TRANSCRIPT, TranscriptLine, TranscriptPage, TranscriptQuery
from orchestra.protocol.turns import StartGeneration

log = logging.getLogger(__name__)

LANES: tuple[Lane, ...] = ("front", "backstage")


class ContextFolder:
    """Keeps a transcript file for each lane that the agent may read. It fetches nothing until it is opened."""

    def __init__(self, path: Path, order: StartGeneration, link: ServerLink) -> None:
        self.path = path
        self._generation = order.generation
        self._link = link
        # By lane: the seq of each line that is written, with the size of the file up to its end.
        self._written: dict[Lane, list[tuple[int, int]]] = {lane: [(0, 0)] for lane in order.lanes}
        self._edited_seq: dict[Lane, int] = dict.fromkeys(order.lanes, 0)
        self._followers: list[asyncio.Task[None]] | None = None

    async def open(self) -> bool:
        """Writes the transcripts and keeps them up to date.

        Returns False if it cannot, and programs then run without them.
        """
        if self._followers is None:
            try:
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._remove_transcripts()
                for lane in self._written:
                    self._file(lane).touch()
            except OSError as error:
                log.warning("Cannot write %s: %s. Programs run without it.", self.path, error)
                return False
            self._followers = []
        await self.refresh()
        if not self._followers:
            self._followers = [asyncio.create_task(self._copy(lane, follow=True)) for lane in self._written]
        return self.path.is_dir()

    async def refresh(self) -> None:
        if self._followers is not None:
            for lane in self._written:
                await self._copy(lane, follow=False)

    async def aclose(self) -> None:
        if self._followers is not None:
            await cancel_and_wait(*self._followers)
            with suppress(OSError):
                self._remove_transcripts()

    async def _copy(self, lane: Lane, *, follow: bool) -> None:
        try:
            while True:
                query = self._next_query(lane, follow)
                page = await self._link.deliver(READ_TRANSCRIPT, query)
                if not (page.lines or follow):
                    return
                # A refresh and the follower may both have asked for this page.
                if page.lines and query == self._next_query(lane, follow):
                    self._write(lane, page)
        except RpcError as refusal:
            log.debug("The server gives no more of %s: %s", self._file(lane), refusal)
        except OSError as error:
            log.warning("Cannot write %s: %s.", self._file(lane), error)

    def _next_query(self, lane: Lane, wait: bool) -> TranscriptQuery:
        after, edited_seq = self._written[lane][-1][0], self._edited_seq[lane]
        return TranscriptQuery(generation=self._generation, lane=lane, after=after, edited_seq=edited_seq, wait=wait)

    def _write(self, lane: Lane, page: TranscriptPage) -> None:
        """Appends a page's lines. After an edit they begin further back, and replace what was written from there."""
        written = self._written[lane]
        while written[-1][0] >= page.lines[0].seq:
            written.pop()
        with self._file(lane).open("ab") as file:
            file.truncate(written[-1][1])
            for line in page.lines:
                written.append((line.seq, written[-1][1] + file.write(entry(line).encode(errors="replace"))))
        self._edited_seq[lane] = page.edited_seq

    def _file(self, lane: Lane) -> Path:
        return self.path / f"{lane}.md"

    def _remove_transcripts(self) -> None:
        for lane in LANES:
            self._file(lane).unlink(missing_ok=True)


def entry(line: TranscriptLine) -> str:
    """Formats a message for a transcript. Every line of its text is quoted, so only a real header starts with `##`."""
    header = one_line(f"## {line.seq} @{line.author} ({line.author_kind}) {line.at}")
    quoted = "".join(f"> {part}\n" for part in line.text.splitlines())
    return f"{header}\n{quoted}\n"
