"""A real server, with clients that read nothing or send too much."""

import json
import re
import sqlite3
from contextlib import ExitStack, closing

import httpx2
import pytest

from orchestra.actions.people import accounts
from orchestra.api.authentication import SESSION_COOKIE
from orchestra.core import limits
from orchestra.protocol.turns import LINK_PATH, VERSION
from orchestra.store.engine import DATABASE_FILE
from support.fakes.manual_host import PATIENT, manual_host
from support.installation import Installation, eventually
from support.raw_client import UPGRADE, frame_header, head, narrow_connection, read_until

FEEDS, ROOM = 3, "/api/v1/channels/room"
TOO_BIG = (1009).to_bytes(2)


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    settings = PATIENT | {"ORCHESTRA_CLIENT_TIMEOUT": "600", "ORCHESTRA_FEEDS_PER_PERSON": str(FEEDS)}
    with closing(Installation(tmp_path_factory.mktemp("rough"), **settings)) as team:
        team.ada = team.start("--no-host").human("ada", admin=True)
        team.ada.channel("room", [])
        yield team
        assert "Traceback" not in team.log


class Rough:
    """A member of the room, with a token and a session."""

    def __init__(self, team, handle, stack):
        self._team, self._stack, self.api = team, stack, team.human(handle)
        team.ada.patch("/channels/room", members=[handle])
        with closing((actions := team._actions()).database):
            self.host_token = actions.run_from_command(accounts.create_host_token, handle)
            self._cookie = {"Cookie": f"{SESSION_COOKIE}={actions.run_from_command(accounts.issue, 'session', handle)}"}
        page = httpx2.get(f"{team.url}/channels/room", headers=self._cookie, trust_env=False).text
        position = dict(re.findall(r'data-(cursor|layout)="([\w-]+)"', page))
        self._tab = "/ui/live?assets={}&channel=room&cursor={cursor}&layout={layout}".format(
            re.search(r"/static/\w+", page)[0], **position
        )

    def send(self, line, headers=None, body=b""):
        client = self._stack.enter_context(narrow_connection(int(self._team.url.rpartition(":")[2])))
        client.sendall(head(line, {"Authorization": f"Bearer {self.api.token}"} | (headers or {})) + body)
        return client

    def stream(self):
        return self.send(f"GET {ROOM}/events", {"Accept": "text/event-stream"})

    def tab(self):
        return self.send(f"GET {self._tab}", UPGRADE | self._cookie | {"Origin": "http://test"})

    def host(self):
        link = self.send(f"GET {LINK_PATH}", UPGRADE | {"Authorization": f"Bearer {self.host_token}"})
        assert status_of(link) == 101
        return link


@pytest.fixture
def rough(team, request):
    with ExitStack() as stack:
        yield Rough(team, f"rough{request.function.__code__.co_firstlineno}", stack)


def status_of(client):
    return int(read_until(client, b"\r\n\r\n").split()[1])


def test_readers_that_read_nothing_hold_no_snapshot_and_hold_up_nobody(team, rough):
    ada, deaf_host = team.ada, rough.host()
    hello = {"protocol": VERSION, "host_id": "one", "boot_id": "b", "generations": []}
    frame = json.dumps({"id": 1, "method": "hello", "params": hello}).encode()
    deaf_host.sendall(frame_header(len(frame)) + frame)
    read_until(deaf_host, b"heartbeat_s")
    ada.script("deaf", *["word " * 20_000] * 8, host=rough.api.get("/me")["handle"])
    ada.script("keen", "unused", host="keen")
    ada.patch("/channels/room", agents=["deaf", "keen"], mention_only=True)
    file = ada.http.post("/channels/room/attachments?name=a", content=bytes(2_000_000)).json()["id"]
    ada.say("room", "@deaf", attachments=[file])
    stream, tab = rough.stream(), rough.tab()
    for _ in range(8):
        ada.say("room", "word " * 20_000)
    # More of each than the database has threads.
    files = [rough.send(f"GET {ROOM}/{path}") for path in ("export", f"attachments/{file}") for _ in range(6)]
    assert {status_of(each) for each in (stream, *files)} == {200}

    with manual_host(team, "keen") as host:
        ada.say("room", "@keen")
        host.turn("keen").reply("Unhindered.")
    assert ada.http.get("/channels/room/export").text.count("Unhindered.") == 1
    assert rough.api.post("/channels/room/stop", agent="deaf")["stopped"]
    with closing(sqlite3.connect(team.data / DATABASE_FILE, timeout=0)) as database:
        # It cannot finish while any reader has a snapshot.
        eventually(lambda: not database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
    # Nothing was lost for being read late.
    for client, ending in ((stream, b"Unhindered."), (tab, b"Unhindered."), (files[0], b"\r\n0\r\n\r\n")):
        assert len(received := read_until(client, ending)) > 700_000 and ending in received


def test_one_feed_too_many_is_refused_until_another_has_closed(team, rough):
    streams = [rough.stream() for _ in range(FEEDS)]
    assert {status_of(each) for each in streams} == {200}
    assert re.search(rb"429.*retry-after: 1.*at most 3 live feeds", read_until(rough.stream(), b"}"), re.DOTALL)
    try_again_later = (1013).to_bytes(2)
    assert try_again_later in read_until(rough.tab(), try_again_later)
    rough.api.say("room", "Other requests are not feeds.")
    with team.ada.http.stream("GET", "/channels/room/events", headers={"Accept": "text/event-stream"}) as other:
        assert other.status_code == 200
    streams[0].close()
    eventually(lambda: status_of(rough.stream()) == 200)


def test_too_much_is_refused_before_it_has_all_been_sent(team, rough):
    hook = team.ada.post("/channels/room/incoming-webhooks", name="hook")["secret"]
    for path, most, named in (
        (f"{ROOM}/messages", limits.BODY_BYTES, b"1 MiB"),
        (f"{ROOM}/attachments?name=a", limits.ATTACHMENT_BYTES, b"25 MiB"),
        (f"/api/v1/hooks/{hook}", limits.WEBHOOK_BYTES, b"5 MiB"),
        ("/sign-in", limits.BODY_BYTES, b"1 MiB"),
    ):
        announced = rough.send(f"POST {path}", {"Content-Length": most + 1})
        endless = rough.send(f"POST {path}", {"Transfer-Encoding": "chunked"}, b"ffffffff\r\n" + bytes(most + 1))
        for client in (announced, endless):
            assert read_until(client, named).startswith(b"HTTP/1.1 413")

    assert b"at most 64 KiB" in read_until(rough.send("GET /", {"Padding": "x" * limits.HEAD_BYTES}), b"}")
    with narrow_connection(int(team.url.rpartition(":")[2])) as endless:
        endless.sendall(b"GET / HTTP/1.1\r\nPadding: " + b"x" * limits.HEAD_BYTES)
        assert status_of(endless) == 431

    tab = rough.tab()
    assert status_of(tab) == 101
    for socket, most in ((tab, limits.TAB_FRAME_BYTES), (rough.host(), limits.HOST_FRAME_BYTES)):
        socket.sendall(frame_header(most + 1))
        assert re.search(re.escape(TOO_BIG) + b".*%d bytes" % most, read_until(socket))
    assert team.ada.get("/me")["handle"] == "ada"
