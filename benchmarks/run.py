"""Measures a real server and host on SQLite: `.venv/bin/python benchmarks/run.py`. Exits 1 if a target is missed."""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import psutil

HAND_OFF_MS = 10
IDLE_MB = 150
HOST_MB = 200
AGENTS = 50
TEXT_CHARS = 200


@contextmanager
def serving(data: Path) -> Iterator[tuple[psutil.Process, httpx2.Client]]:
    command, environment = [sys.executable, "-m", "orchestra", "--data", str(data)], {"HOME": str(data)}
    subprocess.check_output([*command, "user", "add", "bench", "--admin"], env=environment)
    token = subprocess.check_output([*command, "token", "create", "bench"], env=environment, text=True).strip()
    with subprocess.Popen(
        [*command, "serve", "--port=0"], env=environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout
            url = server.stdout.readline().split()[3].rstrip(",")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx2.Client(base_url=f"{url}/api/v1", headers=headers, trust_env=False) as api:
                while not api.get("/hosts").json()["items"]:
                    time.sleep(0.1)
                yield psutil.Process(server.pid), api
        finally:
            server.terminate()


def hand_off_ms(api: httpx2.Client, channel: str, count: int) -> float:
    """From the commit of the first reply to that of the last, by the server's clock, divided by the hand-offs."""
    body = {"name": channel, "agents": ["ping", "pong"], "max_chain_turns": count + 1}
    api.post("/channels", json=body).raise_for_status()
    api.post(f"/channels/{channel}/messages", json={"text": "@ping go"}).raise_for_status()
    while not any(seat["state"] == "held" for seat in api.get(f"/channels/{channel}/agents").json()["items"]):
        time.sleep(0.25)
    replies: list[datetime] = []
    after = 0
    while after is not None:
        page = api.get(f"/channels/{channel}/messages", params={"after": after, "limit": 500}).json()
        replies += [datetime.fromisoformat(m["created_at"]) for m in page["items"] if m["author_kind"] == "agent"]
        after = page["next"]
    assert len(replies) == count + 1
    return (replies[-1] - replies[0]).total_seconds() * 1000 / count


class Model(BaseHTTPRequestHandler):
    """Answers every Chat Completions request with the same short reply."""

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "delta": {"role": "assistant", "content": "x" * TEXT_CHARS}, "finish_reason": "stop"}
        chunk = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_: object) -> None:
        """Keeps the figures alone on the terminal."""


class ModelServer(ThreadingHTTPServer):
    request_queue_size = AGENTS


def wake_model_agents(api: httpx2.Client) -> None:
    """Returns once each has answered. Their generations stay on the host, idle."""
    handles = [f"model{number}" for number in range(AGENTS)]
    with ModelServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        runner = {"kind": "model", "model": "openai-compatible:m", "base_url": f"http://127.0.0.1:{model.server_port}"}
        for handle in handles:
            api.post("/agents", json={"handle": handle, "runner": runner, "permissions": ["shell"]}).raise_for_status()
        api.post("/channels", json={"name": "crowd", "agents": handles}).raise_for_status()
        api.post("/channels/crowd/messages", json={"text": "@all go"}).raise_for_status()
        states = ["queued"]
        while {"queued", "active"} & set(states):
            time.sleep(0.25)
            states = [turn["state"] for turn in api.get("/channels/crowd/turns").json()["items"]]
        model.shutdown()
    assert states == ["completed"] * AGENTS, states


def resident_mb(process: psutil.Process) -> float:
    return process.memory_info().rss / 1e6


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hand-offs", type=int, default=200)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--disk", type=Path, default=Path.cwd(), help="a folder on the disk to measure; not tmpfs")
    options = parser.parse_args()
    with TemporaryDirectory(dir=options.disk) as data, serving(Path(data)) as (server, api):
        time.sleep(2)
        idle, host = resident_mb(server), resident_mb(server.children()[0])
        for handle, peer in (("ping", "pong"), ("pong", "ping")):
            runner = {"kind": "script", "replies": [f"@{peer} ".ljust(TEXT_CHARS, "x")]}
            api.post("/agents", json={"handle": handle, "runner": runner}).raise_for_status()
        times = sorted(hand_off_ms(api, f"run{run}", options.hand_offs) for run in range(options.runs))
        rested = resident_mb(server)
        wake_model_agents(api)
        time.sleep(2)
        crowded = resident_mb(server.children()[0])
    median = statistics.median(times)
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"Hand-off: {median:.1f} ms, runs from {times[0]:.1f} to {times[-1]:.1f} (target {HAND_OFF_MS})")
    print(f"Idle server: {idle:.0f} MB, and {rested:.0f} MB after the hand-offs (target {IDLE_MB})")
    print(f"Idle host, before any model has run: {host:.0f} MB")
    print(f"Host with {AGENTS} idle model agents: {crowded:.0f} MB (target {HOST_MB})")
    return median <= HAND_OFF_MS and max(idle, rested) <= IDLE_MB and crowded <= HOST_MB


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
