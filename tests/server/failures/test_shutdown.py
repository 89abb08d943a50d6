"""Every wait that a shutdown could run out is far longer than the tests' patience, so none passes by running out."""

import json
import os
import pty
import re
import signal
import socket
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed

from support.fakes.manual_host import PATIENT, manual_host
from support.installation import TIMEOUT_S, Installation, eventually
from support.raw_client import head, narrow_connection, read_until

LONG = "3600"
ENDLESS = {"text": "This takes a long time to say.", "wait_s": 3600}


def readiness(site):
    try:
        return httpx2.get(f"{site.url}/readyz", timeout=TIMEOUT_S, trust_env=False).json()["status"]
    except httpx2.TransportError:
        return "gone"


def states(client, channel):
    return [(turn["agent"], turn["state"], turn["attempt"]) for turn in client.turns(channel)]


def test_the_host_finishes_its_turn_and_the_one_that_it_wakes_waits_for_the_next_server(tmp_path):
    variables = {"ORCHESTRA_DRAIN_TIMEOUT": LONG, "ORCHESTRA_ALLOW_UNSANDBOXED": "1"}
    with closing(Installation(tmp_path, **variables)) as site:
        ada = site.start().human("ada", admin=True)
        gate = {"tool": "shell", "arguments": {"command": "touch here; until [ -e go ]; do sleep 0.05; done"}}
        ada.script("a", gate, "@b over to you", "Thanks.", permissions=["shell"], approvals="auto")
        ada.script("b", "Done.")
        ada.script("asker", {"tool": "ask_human", "arguments": {"question": "Which?"}})
        ada.channel("room", ["a", "b"])
        ada.channel("asking", ["asker"])
        ada.say("asking", "Ask")
        ada.say("room", "Go")
        here = eventually(lambda: next(site.data.glob("workspaces/room/**/here"), None))
        eventually(lambda: ada.items("/channels/asking/questions"))

        site.server.send_signal(signal.SIGTERM)
        eventually(lambda: readiness(site) == "draining")
        eventually(lambda: not any(host["online"] for host in ada.items("/hosts")))
        here.with_name("go").touch()
        assert (site.server.wait(TIMEOUT_S), site.host_pid, "Traceback" in site.log) == (0, None, False)

        site.start()
        ada.settled("room")
        assert states(ada, "room") == [("a", "completed", 1), ("b", "completed", 1), ("a", "completed", 1)]
        assert states(ada, "asking")[0][2] == 2


@pytest.mark.parametrize(("limit", "signals"), [("0.1", 1), (LONG, 2)], ids=["out of time", "hurried"])
def test_a_turn_that_cannot_finish_is_handed_back(tmp_path, limit, signals):
    delay = LONG if signals == 2 else "0"
    with closing(Installation(tmp_path, ORCHESTRA_DRAIN_TIMEOUT=limit, ORCHESTRA_SHUTDOWN_DELAY=delay)) as site:
        ada = site.start().human("ada", admin=True)
        ada.script("slow", ENDLESS)
        ada.channel("room", ["slow"])
        ada.say("room", "Go")
        eventually(lambda: ada.turns("room")[0]["partial_text"] or list(site.data.glob("runners/room/slow/current")))
        if signals == 2:
            site.server.send_signal(signal.SIGTERM)
            eventually(lambda: not any(host["online"] for host in ada.items("/hosts")))
        assert (site.stop(), site.host_pid, "Traceback" in site.log) == (0, None, False)
        site.start("--no-host")
        assert states(ada, "room") == [("slow", "queued", 2)]


def test_stopping_names_the_jobs_that_it_ends_and_logs_no_command(tmp_path):
    with closing(Installation(tmp_path, ORCHESTRA_ALLOW_UNSANDBOXED="1")) as site:
        ada = site.start().human("ada", admin=True)
        job = {"tool": "shell", "arguments": {"command": "sleep 3600 # hush", "background": True}}
        ada.script("builder", job, "Started.", permissions=["shell"], approvals="auto")
        ada.channel("room", ["builder"])
        ada.say("room", "Go")
        [job] = eventually(lambda: ada.items("/channels/room/jobs"))
        assert site.stop() == 0
        assert f"Stopping ends job {job['id']} of @builder in #room" in site.log
        assert "hush" not in site.log


def test_stopping_on_a_terminal_shows_each_jobs_command_under_its_name(tmp_path):
    with closing(Installation(tmp_path, ORCHESTRA_ALLOW_UNSANDBOXED="1")) as site, ExitStack() as stack:
        screen, terminal = pty.openpty()
        stack.callback(os.close, screen)
        site.server, shown = site.spawn("serve", "--port", 0, output=terminal), b""
        os.close(terminal)
        while not (greeting := re.search(rb"Orchestra is at (\S+),", shown)):
            shown += os.read(screen, 4096)
        site.url = greeting[1].decode()
        ada = site.human("ada", admin=True)
        job = {"tool": "shell", "arguments": {"command": "sleep 3600 # \x1b[2Jnightly", "background": True}}
        monitor = {"tool": "monitor", "arguments": {"description": "The deploy's log", "command": "sleep 3600"}}
        ada.script("builder", job, monitor, "Started.", permissions=["shell"], approvals="auto")
        ada.channel("room", ["builder"])
        ada.say("room", "Go")
        ada.settled("room")
        assert site.stop(signal.SIGINT) == 0
        # Linux ends a terminal's output with an error, and macOS with an empty read.
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        assert re.findall(r"Stopping ends (.*)\r\n +(.*)\r\n", shown.decode()) == [
            ("job 1 of @builder in #room", "sleep 3600 # [2Jnightly"),
            ("monitor 2 of @builder in #room", "The deploy's log"),
        ]


def test_stopping_also_names_a_job_that_a_turn_starts_while_it_finishes(tmp_path):
    variables = {"ORCHESTRA_DRAIN_TIMEOUT": LONG, "ORCHESTRA_ALLOW_UNSANDBOXED": "1", "ORCHESTRA_LOG_FORMAT": "json"}
    with closing(Installation(tmp_path, **variables)) as site:
        ada = site.start().human("ada", admin=True)
        gate = {"tool": "shell", "arguments": {"command": "touch here; until [ -e go ]; do sleep 0.05; done"}}
        job = {"tool": "shell", "arguments": {"command": "sleep 3600", "background": True}}
        ada.script("builder", job, gate, job, "Started.", permissions=["shell"], approvals="auto")
        ada.channel("room", ["builder"])
        ada.say("room", "Go")
        here = eventually(lambda: next(site.data.glob("workspaces/room/**/here"), None))
        site.server.send_signal(signal.SIGTERM)
        eventually(lambda: "Stopping ends job 1" in site.log)
        here.with_name("go").touch()
        assert site.server.wait(TIMEOUT_S) == 0
        named = [json.loads(line) for line in site.log.splitlines() if "Stopping ends" in line]
        assert [(each["job"], each["agent"], each["channel"]) for each in named] == [
            (1, "builder", "room"),
            (2, "builder", "room"),
        ]


def test_a_node_that_is_not_ready_serves_on_for_its_delay(tmp_path):
    with closing(Installation(tmp_path, ORCHESTRA_SHUTDOWN_DELAY=LONG)) as site:
        ada = site.start("--no-host").human("ada", admin=True)
        assert readiness(site) == "ready"
        site.server.send_signal(signal.SIGTERM)
        eventually(lambda: readiness(site) == "draining")
        eventually(lambda: ada.http.get("/me").headers.get("Connection") == "close")
        ada.channel("room", [])
        assert (site.stop(signal.SIGINT), "Traceback" in site.log) == (0, False)


def test_a_request_in_flight_finishes_while_sockets_and_streams_are_sent_elsewhere(tmp_path):
    with closing(Installation(tmp_path, **PATIENT)) as site:
        ada = site.start("--no-host").human("ada", admin=True)
        ada.channel("room", [])
        body = json.dumps({"text": "Just in time"}).encode()
        with (
            socket.create_connection(("127.0.0.1", urlsplit(site.url).port), TIMEOUT_S) as posting,
            ada.http.stream("GET", "/channels/room/events", headers={"Accept": "text/event-stream"}) as stream,
            manual_host(site, "puppet") as host,
        ):
            posting.sendall(
                f"POST /api/v1/channels/room/messages HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {ada.token}\r\n"
                f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            )
            assert posting.recv(100).startswith(b"HTTP/1.1 100")
            site.server.send_signal(signal.SIGTERM)
            # It raises if the stream is cut off and not ended.
            stream.read()
            with pytest.raises(ConnectionClosed, match="1012"):
                host.turn("nobody")
            assert readiness(site) == "gone"
            posting.sendall(body)
            assert posting.recv(100).startswith(b"HTTP/1.1 201")
        assert (site.server.wait(TIMEOUT_S), "Traceback" in site.log) == (0, False)
        site.start("--no-host")
        assert ada.transcript("room") == [("ada", "Just in time")]


@pytest.mark.parametrize("is_hurried", [True, pytest.param(False, marks=pytest.mark.thorough)])
def test_clients_that_stall_are_dropped_with_one_warning_and_no_error(tmp_path, is_hurried):
    with closing(Installation(tmp_path, ORCHESTRA_CLIENT_TIMEOUT=LONG)) as site, ExitStack() as clients:
        ada = site.start("--no-host").human("ada", admin=True)
        ada.channel("room", [])
        for _ in range(4):
            ada.say("room", "word " * 20_000)
        for line, headers, answer in (
            ("GET /api/v1/channels/room/events", {"Accept": "text/event-stream"}, b"word"),
            ("GET /api/v1/channels/room/export", {}, b"word"),
            ("POST /api/v1/channels/room/messages", {"Expect": "100-continue", "Content-Length": 9}, b"Continue"),
        ):
            client = clients.enter_context(narrow_connection(urlsplit(site.url).port))
            client.sendall(head(line, headers | {"Authorization": f"Bearer {ada.token}"}))
            assert answer in read_until(client, answer)
        if is_hurried:
            site.server.send_signal(signal.SIGINT)
            eventually(lambda: readiness(site) == "gone")
        assert site.stop() == 0
        assert "ERROR" not in site.log
        assert site.log.count("WARNING Dropped") == 1
