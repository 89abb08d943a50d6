"""What reading a huge document costs the server, the host and another channel."""

import random
import statistics
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import psutil

from benchmarks.harness import Bench, Row, Server, resident_mb
from orchestra.core.limits import ATTACHMENT_BYTES
from support.samples.documents import sample

MOST_MB = 50
MOST_DELAY_MS = 250
_BLANK = b" " * 2**20


def with_part(name: str, part: str, pieces: Iterator[bytes], most_bytes: int) -> bytes:
    """A sample whose part is made of these pieces, up to a packed size. The first begins it and the second ends it."""
    start, end = next(pieces), next(pieces)
    with ZipFile(BytesIO(sample(name))) as original, ZipFile(data := BytesIO(), "w", ZIP_DEFLATED) as archive:
        for each in set(original.namelist()) - {part}:
            archive.writestr(each, original.read(each))
        with archive.open(part, "w", force_zip64=True) as written:
            written.write(start)
            for piece in pieces:
                if data.tell() > most_bytes - 200_000:
                    break
                written.write(piece)
            written.write(end)
    return data.getvalue()


def sheet_of_numbers() -> Iterator[bytes]:
    yield b'<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"><sheetData>'
    yield b"</sheetData></worksheet>"
    numbers = random.Random(1)
    for row in range(1, 2**20):
        cells = "".join(f'<c r="{column}{row}"><v>{numbers.random() * 1000}</v></c>' for column in "ABCDEFGH")
        yield f'<row r="{row}">{cells}</row>'.encode()


def blank_document(mebibytes: int) -> Iterator[bytes]:
    yield b'<document xmlns="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><body>'
    yield b"</body></document>"
    yield from [_BLANK] * mebibytes


def blank_pdf(mebibytes: int) -> bytes:
    """A PDF whose one page unpacks to this much. Unlike a ZIP, it does not state that size."""
    packer = zlib.compressobj()
    content = b"".join(packer.compress(_BLANK) for _ in range(mebibytes)) + packer.flush()
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R>>",
        b"<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream" % (len(content), content),
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % each for each in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"


def files(bench: Bench) -> Iterator[tuple[str, str, bytes]]:
    size, mebibytes = min(bench.size(ATTACHMENT_BYTES, 400_000), ATTACHMENT_BYTES), bench.size(4096)
    yield "A CSV", "a.csv", b"Leeds,2026-03-04,7341.50\n" * (size // 25)
    yield "A workbook", "a.xlsx", with_part("sales.xlsx", "xl/worksheets/sheet1.xml", sheet_of_numbers(), size)
    bomb = with_part("report.docx", "word/document.xml", blank_document(mebibytes), ATTACHMENT_BYTES)
    yield f"A Word file that unpacks to {mebibytes:,} MiB", "a.docx", bomb
    yield f"A PDF that unpacks to {mebibytes:,} MiB", "a.pdf", blank_pdf(mebibytes)


def answered(server: Server, channel: str, every_s: float, **message: object) -> float:
    """Posts a message, and returns the seconds until an agent's reply can be read."""
    began, path = time.perf_counter(), f"/channels/{channel}/messages"
    sent = server.post(path, text="Go.", **message)
    while not any(each["author_kind"] == "agent" for each in server.items(path, sent["seq"])):
        assert time.perf_counter() - began < 300, f"no reply came in #{channel}"
        time.sleep(every_s)
    return time.perf_counter() - began


def upload_and_read(server: Server, name: str, data: bytes) -> tuple[float, str]:
    """Returns the seconds that an agent's turn took to read a file's first page, and whether it was read or refused."""
    server.post("/channels", name="reading", agents=[])
    file = server.api.post("/channels/reading/attachments", params={"name": name}, content=data).json()
    replies = [{"tool": "read_attachment", "arguments": {"id": file["id"]}}, "Read."]
    server.post("/agents", handle="reader", runner={"kind": "script", "replies": replies})
    server.api.patch("/channels/reading", json={"agents": ["reader"]}).raise_for_status()
    seconds = answered(server, "reading", 0.1, attachments=[file["id"]])
    [call] = (each for each in server.items("/channels/reading/events") if each["kind"] == "agent.tool_called")
    return seconds, "refused" if call["is_error"] else "read"


def readers_mb(host: psutil.Process) -> float:
    with suppress(psutil.Error):
        return sum(map(resident_mb, host.children(recursive=True)))
    return 0


def measure(bench: Bench) -> Iterator[Row]:
    for label, name, data in files(bench):
        with bench.site() as site, site.serve() as server, ThreadPoolExecutor(1) as thread:
            server.post("/agents", handle="echo", runner={"kind": "script", "replies": ["Here."]})
            server.post("/channels", name="other", agents=["echo"])
            alone = [answered(server, "other", 0.005) * 1000 for _ in range(bench.size(50, 5))]
            host, beside = server.host, []
            peaks = before = (resident_mb(server.process), resident_mb(host), 0.0)
            reading = thread.submit(upload_and_read, server, name, data)
            while not (beside and reading.done()):
                beside.append(answered(server, "other", 0.005) * 1000)
                for _ in range(5):
                    now = (resident_mb(server.process), resident_mb(host), readers_mb(host))
                    peaks = tuple(map(max, peaks, now))
                    time.sleep(0.02)
        (seconds, outcome), (grown, on_host, in_reader) = reading.result(), map(float.__sub__, peaks, before)
        yield Row(
            f"{label} ({len(data) / 2**20:.1f} MiB), {outcome} in {seconds:.1f} s",
            f"the server grew by {grown:.0f} MB",
            f"the host by {on_host:.0f} MB, and its reader took {in_reader:.0f} MB",
            f"{MOST_MB} MB",
            grown < MOST_MB,
        )
        during, usual = (f"median {statistics.median(it):.0f} ms, slowest {max(it):.0f} ms" for it in (beside, alone))
        is_met = max(beside) < max(alone) + MOST_DELAY_MS
        yield Row("A reply in another channel meanwhile", during, f"alone: {usual}", f"+{MOST_DELAY_MS} ms", is_met)
