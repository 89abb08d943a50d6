"""What large files cost a server's other users: `.venv/bin/python benchmarks/attachments.py [--files N]`."""

import argparse
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
from run import serving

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20, help="of 25 MiB each")
    files = parser.parse_args().files
    with TemporaryDirectory() as folder, serving(Path(folder)) as (server, api), ThreadPoolExecutor(1) as thread:
        api.post("/channels", json={"name": "bench", "agents": []}).raise_for_status()
        alone = [post_ms(api) for _ in range(50)]
        peak = before = server.memory_info().rss
        transfer, beside = thread.submit(there_and_back, api, os.urandom(ATTACHMENT_BYTES), files), []
        while not transfer.done():
            beside.append(post_ms(api))
            peak = max(peak, server.memory_info().rss)
    print(f"25 MiB up and down again: {transfer.result():.2f} s")
    for when, times in (("alone", alone), ("meanwhile", beside)):
        print(f"Posting a message, {when}: median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms")
    print(f"The server's memory grew by {(peak - before) / 1e6:.0f} MB at most")


if __name__ == "__main__":
    main()
