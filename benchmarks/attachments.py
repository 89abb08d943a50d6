"""What files of 25 MiB cost a server's other users."""

import os
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx2

from benchmarks.harness import Bench, Row, resident_mb
from orchestra.core.limits import ATTACHMENT_BYTES


def post_ms(api: httpx2.Client) -> float:
    began = time.perf_counter()
    api.post("/channels/bench/messages", json={"text": "hello"}).raise_for_status()
    return (time.perf_counter() - began) * 1000


def there_and_back(api: httpx2.Client, data: bytes, files: int) -> float:
    """Seconds for each file."""
    began = time.perf_counter()
    for _ in range(files):
        file = api.post("/channels/bench/attachments?name=a.bin", content=data, timeout=60).raise_for_status().json()
        assert api.get(f"/channels/bench/attachments/{file['id']}").content == data
    return (time.perf_counter() - began) / files


def measure(bench: Bench) -> Iterator[Row]:
    with bench.site() as site, site.serve("--no-host") as server, ThreadPoolExecutor(1) as thread:
        server.post("/channels", name="bench", agents=[])
        alone = [post_ms(server.api) for _ in range(50)]
        peak = before = resident_mb(server.process)
        transfer, beside = thread.submit(there_and_back, server.api, os.urandom(ATTACHMENT_BYTES), bench.size(20)), []
        while not transfer.done():
            beside.append(post_ms(server.api))
            peak = max(peak, resident_mb(server.process))
    yield Row("25 MiB up and down again", f"{transfer.result():.2f} s, and {peak - before:.0f} MB more memory")
    during, before_it = (f"median {statistics.median(it):.1f} ms, slowest {max(it):.1f} ms" for it in (beside, alone))
    yield Row("Posting a message meanwhile", during, f"alone: {before_it}")
