"""Records each job's state and reads its output, in a folder that no sandbox shows."""

import logging
import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from orchestra.core import limits
from orchestra.core.erasure.occurrences import Occurrences
from orchestra.host.jobs import spool
from orchestra.host.sandbox.orphans import ProcessIdentity
from orchestra.host.state_files import read_model, write_whole
from orchestra.host.tools.results import ToolOutcome
from orchestra.protocol.jobs import JobEnd, JobOrder, Output, OutputQuery, Stream, Tail
from orchestra.protocol.rpc import REFUSED, RpcError

log = logging.getLogger(__name__)

ROOT = "jobs"
KEEP_S = 7 * 24 * 3600.0
KEEP_BYTES = 512 * 1024 * 1024
KEEP_JOURNALS = 1_000

_ORDER, _PROCESS, _RESULT = "order.json", "process.json", "result.json"


class Journal:
    """The folder that holds one job's order, process id, output and result."""

    def __init__(self, data: Path, key: str) -> None:
        self.key = key
        self.folder = data / ROOT / key

    def begin(self, order: JobOrder) -> None:
        """Creates the journal before anything runs.

        Raises if it cannot, since a job without one could not be traced.
        """
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)
        write_whole(self.folder / _ORDER, order.model_dump_json())

    def note_process(self, process: ProcessIdentity | None) -> None:
        if process is not None:
            self._try_to_write(_PROCESS, process)

    def conclude(self, result: JobEnd) -> None:
        self._try_to_write(_RESULT, result)

    def note_delivery(self) -> None:
        """Marks the job's result as delivered. The journal's retention period counts from now."""
        with suppress(OSError):
            os.utime(self.folder)

    def erase(self, texts: Occurrences) -> None:
        """Masks these texts in the job's output, its command and its result."""
        spool.overwrite(self.folder, "stdout", texts)
        spool.overwrite(self.folder, "stderr", texts)
        order = JobOrder.model_validate_json((self.folder / _ORDER).read_bytes(), extra="ignore")
        masked = {name: texts.masked_data(getattr(order, name)) for name in ("command", "url", "until")}
        write_whole(self.folder / _ORDER, order.model_copy(update=masked).model_dump_json())
        if result := self.result():
            streams = {"stdout": result.stdout, "stderr": result.stderr}
            masked = {name: Tail(text=texts.masked(tail.text), size=tail.size) for name, tail in streams.items()}
            result = result.model_copy(update=masked | {"detail": texts.masked(result.detail)})
            write_whole(self.folder / _RESULT, result.model_dump_json())

    def process(self) -> ProcessIdentity | None:
        return read_model(self.folder / _PROCESS, ProcessIdentity)

    def result(self) -> JobEnd | None:
        return read_model(self.folder / _RESULT, JobEnd)

    def as_lost(self, why: str) -> JobEnd:
        return JobEnd(key=self.key, ending="lost", detail=why, stdout=self._tail("stdout"), stderr=self._tail("stderr"))

    def _tail(self, stream: Stream) -> Tail:
        with suppress(OSError):
            end = spool.read(self.folder, stream, None, limits.JOB_TAIL_BYTES)
            return Tail(text=end.text, size=end.size)
        return Tail()

    def _try_to_write(self, name: str, record: BaseModel) -> None:
        try:
            write_whole(self.folder / name, record.model_dump_json())
        except OSError as error:
            log.warning("Cannot write %s: %s.", self.folder / name, error)


def unfinished(data: Path) -> list[Journal]:
    """Returns the journals that have no result. At boot, these are the jobs of a host that was killed."""
    return [Journal(data, folder.name) for folder in _folders(data) if not (folder / _RESULT).exists()]


def folders_of(data: Path, channel: str) -> list[Path]:
    orders = {folder: read_model(folder / _ORDER, JobOrder) for folder in _folders(data)}
    return [folder for folder, order in orders.items() if order and order.channel == channel]


def has_unfinished(data: Path, channel: str) -> bool:
    return any(not (folder / _RESULT).exists() for folder in folders_of(data, channel))


def sweep(data: Path, owed: Collection[str]) -> None:
    """Deletes the journals beyond the limits of age, size and number, except those `owed` to the server.

    This blocks.
    """
    found = []
    for folder in _folders(data):
        with suppress(OSError):
            if folder.name not in owed:
                found.append((folder.stat().st_mtime, sum(file.stat().st_size for file in folder.iterdir()), folder))
    total = 0
    for rank, (written, size, folder) in enumerate(sorted(found, reverse=True)):
        total += size
        if rank >= KEEP_JOURNALS or total > KEEP_BYTES or time.time() - written > KEEP_S:
            shutil.rmtree(folder, ignore_errors=True)


def _folders(data: Path) -> list[Path]:
    try:
        return list((data / ROOT).glob("[0-9a-f]" * 32))
    except OSError:
        return []


def read_output(data: Path, query: OutputQuery) -> Output:
    folder = Journal(data, query.key).folder
    try:
        folder.stat()
        return spool.read(folder, query.stream, query.offset)
    except FileNotFoundError:
        raise RpcError(REFUSED, "this job's output is no longer kept") from None
    except OSError as error:
        raise RpcError(REFUSED, f"the host cannot read this job's output: {error.strerror}") from None


def read_for_agent(data: Path, query: OutputQuery) -> ToolOutcome:
    try:
        output = read_output(data, query)
    except RpcError as refusal:
        return ToolOutcome(f"Nothing was read: {refusal}.", is_error=True)
    if not output.text:
        return ToolOutcome(f"Nothing to read there: {query.stream} has {output.size} bytes so far.")
    facts = [f"{query.stream}, bytes {output.start} to {output.next} of {output.size}."]
    # Up to three bytes are skipped to reach the start of a character.
    if query.offset is not None and output.start > query.offset + 3:
        facts.append(f"Bytes {query.offset} to {output.start} are no longer kept.")
    if output.next < output.size:
        facts.append(f"Read on with offset={output.next}.")
    return ToolOutcome(f"{' '.join(facts)}\n{output.text}")
