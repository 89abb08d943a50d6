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
from orchestra.protocol.tool_calls import READ_TRANSCRIPT, TranscriptLine, TranscriptQuery
from orchestra.protocol.turns import StartGeneration

log = logging.getLogger(__name__)

LANES: tuple[Lane, ...] = ("front", "backstage")


class ContextFolder:
    """Keeps a transcript file for each lane that the agent may read. It fetches nothing until it is opened."""

    def __init__(self, path: Path, order: StartGeneration, link: ServerLink) -> None:
        self.path = path
        self._generation = order.generation
        self._link = link
        self._written: dict[Lane, int] = dict.fromkeys(order.lanes, 0)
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
                query = TranscriptQuery(generation=self._generation, lane=lane, after=self._written[lane], wait=follow)
                lines = (await self._link.deliver(READ_TRANSCRIPT, query)).lines
                if not (lines or follow):
                    return
                # A refresh and the follower may both have fetched these lines.
                if new := [line for line in lines if line.seq > self._written[lane]]:
                    with self._file(lane).open("a", encoding="utf-8", errors="replace") as file:
                        file.write("".join(map(entry, new)))
                    self._written[lane] = new[-1].seq
        except RpcError as refusal:
            log.debug("The server gives no more of %s: %s", self._file(lane), refusal)
        except OSError as error:
            log.warning("Cannot write %s: %s.", self._file(lane), error)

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
