"""A host that sends anything at all, beside one that behaves. Both talk to the real server's socket."""

import asyncio
import json
import logging
from contextlib import ExitStack
from itertools import count
from queue import SimpleQueue

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

from orchestra.actions.channels.close import reopen_channel
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.hosts import connections
from orchestra.actions.people import accounts
from orchestra.api.authentication import SESSION_COOKIE
from orchestra.app import build_app
from orchestra.core.turns.states import IN_FLIGHT
from orchestra.orchestrator.cluster.node import Node
from orchestra.protocol import rpc
from orchestra.protocol.turns import LEAVING, LINK_PATH, VERSION
from orchestra.schemas.specs import ChannelSpec
from orchestra.settings import Settings
from orchestra.store.tables import Channel, Generation, Job, Table, Turn
from support.action_harness import ADA, CHANNEL, HOST
from support.fuzzing.link_fuzzing import JSON, LONG, METHODS, REAL, params_of
from support.installation import TIMEOUT_S
from support.samples.full_channel import BACKSTAGE, FRONT, fill

# These may rightly never be answered.
WAITS = {"card.wait", "job.wait", "steering.wait", "transcript.read"}
COMINGS_AND_GOINGS = {"hello", "goodbye", LEAVING.name}
ON_ONE_DATABASE = pytest.mark.parametrize("new_settings", ["sqlite"], indirect=True)
SHORT_AND_LONG = pytest.mark.parametrize("times", [1, pytest.param(30, marks=pytest.mark.thorough)])


class Host:
    """Starlette's own client would wait for ever, and cancels the server's end when it leaves."""

    def __init__(self, http, token):
        self._portal, self._to_server, self._from_server = http.portal, asyncio.Queue(), SimpleQueue()
        self._ids, self.heard = count(1), []
        scope = {"type": "websocket", "path": LINK_PATH, "headers": [(b"authorization", f"Bearer {token}".encode())]}
        scope |= {"scheme": "ws", "query_string": b"", "root_path": ""}
        self._serving = self._portal.start_task_soon(http.app, scope, self._to_server.get, self._take)
        self._serving.add_done_callback(lambda done: self._from_server.put({"type": done.exception()}))
        self._put(type="websocket.connect")
        assert self._from_server.get(timeout=TIMEOUT_S)["type"] == "websocket.accept"

    def close(self):
        self._put(type="websocket.disconnect", code=1000)
        self._serving.result(TIMEOUT_S)

    def send(self, frame):
        self._put(type="websocket.receive", **{"bytes" if isinstance(frame, bytes) else "text": frame})

    def _put(self, **message):
        self._portal.call(self._to_server.put, message)

    async def _take(self, message):
        self._from_server.put(message)

    def ask(self, method, /, **params):
        """The answer; or for what gets none, the answer to a request that follows it."""
        frame, number = {"method": method, "params": params}, next(self._ids)
        if isinstance(METHODS.get(method), rpc.RpcNotification) or method in WAITS:
            self.send(json.dumps(frame | ({"id": "waits"} if method in WAITS else {})))
            return self.ask("rpc.discover")
        self.send(json.dumps(frame | {"id": f"#{number}"}))
        while not self.heard or self.heard[-1].get("id") != f"#{number}":
            self.heard.append(json.loads(self._from_server.get(timeout=TIMEOUT_S)["text"]))
            assert self.heard[-1].get("error", {}).get("code") != rpc.INTERNAL_ERROR
        return self.heard[-1]


class World:
    """The host `local/one` works in the full channel, and `far/one` in another."""

    def __init__(self, harness, http, stack):
        self.harness, self.http, self._stack = harness, http, stack
        self.things = fill(harness, "http://127.0.0.1:9/x")
        harness.do(connections.host_arrived, "far", "one", "boot", ())
        harness.agent("b", host="far")
        harness.do(create_channel, ADA, ChannelSpec(name="next", agents=["b"]))
        harness.say("Go.", channel="next")
        http.cookies[SESSION_COOKIE] = harness.do(accounts.issue, "session", "ada")
        self.far = self.dial("far/one")

    def dial(self, key, *, greets=True):
        name, _, host_id = key.partition("/")
        host = Host(self.http, self.harness.do(accounts.create_host_token, name))
        self._stack.callback(host.close)
        if greets:
            held = [each.id for each in self.harness.rows(Generation, host=key, retired_at=None)]
            hello = {"host_id": host_id, "boot_id": "boot", "generations": held, "sandbox": "on"}
            assert "result" in host.ask("hello", protocol=VERSION, **hello)
        return host

    def reports(self):
        offered = {each["name"] for each in self.far.ask("rpc.discover")["result"]["methods"]}
        names = sorted(offered - COMINGS_AND_GOINGS - {"rpc.discover"})
        # Twice more, since these lead to all the tools.
        names += ["turn.call", "turn.step"] * 2
        params = {name: params_of(name) for name in names}
        return st.sampled_from(names).flatmap(lambda name: st.tuples(st.just(name), params[name]))

    def real(self, params, turn):
        known = self.harness.about(turn) | {"project": "site"}
        known |= {"card": self.things["approvals"], "attachment": self.things["attachments"]}
        if REAL in (params.get("key"), params.get("job")):
            known |= {"key": (job := self.harness.rows(Job)[-1]).key, "job": job.id}
        return {name: known[name] if value is REAL else value for name, value in params.items()}

    def rows(self, channel=None):
        """Everything that is stored, or everything of one channel."""

        def read(db):
            for table in Table.metadata.sorted_tables:
                if channel is None or "channel_id" in table.c:
                    rows = table.select().where(table.c.channel_id == channel) if channel else table.select()
                    yield table.name, sorted(map(repr, db.connection.execute(rows)))

        return self.harness.actions.database.read_now(lambda db: dict(read(db)))

    def end_all_turns(self):
        """With their generations, since a report with a number from the future makes all later ones repeats."""
        self.harness.stop()
        for agent in ("a", "sam"):
            self.harness.restart(agent)

    def assert_the_other_host_goes_on(self):
        report = self.harness.about(self.harness.turn("b")) | {"outcome": "done", "response": {"text": "Unharmed."}}
        assert "result" in self.far.ask("turn.end", **report)
        assert self.http.get("/api/v1/channels/next/messages").json()["items"][-1]["text"] == "Unharmed."


@pytest.fixture
def world(harness, tmp_path, caplog, monkeypatch):
    # A node of several would have to be running to accept a host.
    monkeypatch.setattr("orchestra.app._node", lambda *_: Node())
    with start_blocking_portal() as portal, ExitStack() as stack:
        http = TestClient(build_app(Settings(data=tmp_path), harness.actions))
        # One event loop for all sockets, without the server's own loops.
        http.portal = portal
        yield (world := World(harness, http, stack))
        world.assert_the_other_host_goes_on()
    assert [record.exc_info for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


def fuzz(examples):
    """A history goes on from the one before, so it cannot be shrunk."""
    return settings(
        max_examples=examples, phases=[Phase.explicit, Phase.generate], suppress_health_check=list(HealthCheck)
    )


@SHORT_AND_LONG
@ON_ONE_DATABASE
def test_garbage_writes_nothing_and_leaves_the_link_working(world, times):
    strangers = [world.dial("local/two"), world.dial("local/three", greets=False)]
    names = st.sampled_from(sorted(METHODS.keys() - COMINGS_AND_GOINGS))
    parts = {"id": JSON, "method": names | JSON, "params": JSON, "result": JSON, "error": JSON}
    frames = (st.fixed_dictionaries({}, optional=parts) | JSON).map(json.dumps)
    before = world.rows()

    @fuzz(100 * times)
    @given(frames | frames.map(lambda frame: frame[: len(frame) // 2]) | st.text() | st.binary())
    @example("[" * 100_000)
    @example('{"id": ' + "9" * 5_000 + "}")
    @example('{"id": "\\ud800", "method": "\\udc00"}')
    def run(frame):
        for host in strangers:
            host.send(frame)
            assert "result" in host.ask("rpc.discover")

    run()
    assert world.rows() == before


@SHORT_AND_LONG
@ON_ONE_DATABASE
def test_a_host_can_neither_write_nor_read_through_the_generations_of_another(world, times):
    turn = world.harness.turn("a")
    world.dial(HOST).ask("turn.delta", **world.harness.about(turn), offset=0, text="")
    strangers = [world.dial("local/two"), world.dial("other/one"), world.dial("local/one", greets=False)]
    before = world.rows()

    @fuzz(60 * times)
    @given(world.reports())
    def run(report):
        for host in strangers:
            host.ask(report[0], **world.real(report[1], turn))

    run()
    assert world.rows() == before
    assert world.harness.actions.drafts.text(turn.id, turn.attempt) == ""
    heard = json.dumps([host.heard for host in strangers])
    assert FRONT not in heard and BACKSTAGE not in heard and "base64" not in heard


@SHORT_AND_LONG
def test_no_order_or_content_of_reports_breaks_a_promise_a_page_or_another_channel(world, times):
    harness, host = world.harness, world.dial(HOST)
    [other] = harness.rows(Channel, name="next")
    before = world.rows(other.id)

    def working(agent):
        """Its turn, after whatever it takes to give it one."""
        if not harness.rows(Turn, agent=agent, state=IN_FLIGHT):
            if harness.rows(Channel, name=CHANNEL)[0].status != "open":
                harness.do(reopen_channel, ADA, CHANNEL)
            if agent == "a":
                working("sam")
                harness.call("sam", "dispatch", agents=["a"], instruction=str(harness.about(harness.turn("sam"))))
            harness.say("Go on.")
        return harness.turn(agent)

    @fuzz(12 * times)
    @given(st.sampled_from(["a", "sam"]), st.lists(world.reports(), min_size=10, max_size=10), st.integers(0, 30))
    def run(agent, reports, stop_at):
        turn = working(agent)
        for place, (name, params) in enumerate(reports):
            if place == stop_at:
                harness.stop(turn_id=turn.id)
            host.ask(name, **(params := world.real(params, turn)))
            if place % 3 == 0:
                host.ask(name, **params)
        harness.check_invariants()
        for path in (f"/channels/{CHANNEL}/turns/{turn.id}", f"/api/v1/channels/{CHANNEL}/turns/{turn.id}"):
            assert world.http.get(path).status_code == 200
        world.end_all_turns()

    run()
    for path in (f"/channels/{CHANNEL}", "/spending", "/transcripts", "/inbox", f"/api/v1/channels/{CHANNEL}/events"):
        assert world.http.get(path).status_code == 200
    assert world.rows(other.id) == before


def step(*ids, **fields):
    calls = [{"id": each, "name": "todo_list", "arguments": "{}"} for each in ids]
    return "turn.step", {"response": {"calls": calls}} | fields


def call(call_id):
    return "turn.call", {"call": {"id": call_id, "name": "todo_list", "arguments": "{}"}}


AWKWARD = {
    "one id twice in a step": [step("x", "x")],
    "one id in two steps": [step("x"), call("x"), step("x")],
    "an id too long for an index": [call(LONG), step(LONG + "2")],
    "a NUL in a result's id": [("turn.result", {"result": {"call_id": "\0", "name": "\0", "text": "\0"}})],
    "costs whose sum is infinite": [step("x", usage={"cost_usd": 1.7e308}), step("y", usage={"cost_usd": 1.7e308})],
    "an endless delay": [("turn.retry", {"cause": "", "delay_s": 1.7e308})],
    "a reply that ends within a character": [("turn.end", {"outcome": "done", "response": {"text": "Hi \ud83d"}})],
    "a provider's own NaN": [("turn.step", {"response": {"native": [float("nan"), float("inf"), "\0"]}})],
}


def test_reports_that_once_could_never_be_stored_are_answered(world):
    """After an internal error a host sends its report again, for ever."""
    harness, host = world.harness, world.dial(HOST)
    for reports in AWKWARD.values():
        world.end_all_turns()
        harness.say("Go on.")
        turn = harness.turn("sam")
        for name, params in reports:
            host.ask(name, **world.real(dict.fromkeys(harness.about(turn), REAL) | params, turn))
        assert world.http.get(f"/channels/{CHANNEL}/turns/{turn.id}").status_code == 200
    assert world.http.get("/spending").status_code == 200


@ON_ONE_DATABASE
def test_no_hello_breaks_the_server(world):
    @fuzz(20)
    @given(params_of("hello"))
    @example({"host_id": "two", "boot_id": "b", "generations": list(range(70_000))})
    def run(hello):
        world.dial("other/one", greets=False).ask("hello", **hello | {"protocol": VERSION})

    run()


@ON_ONE_DATABASE
@pytest.mark.parametrize("protocol", ["1.0", "1.2", f"{VERSION}.1", "99"])
def test_a_host_of_another_protocol_is_told_to_upgrade(world, protocol):
    host = world.dial("other/one", greets=False)
    answer = host.ask("hello", protocol=protocol, host_id="stale", boot_id="b", generations=[], runs_jobs=True)
    assert (
        f"speaks protocol {protocol}, and this server speaks {VERSION}. Upgrade the host" in answer["error"]["message"]
    )
    assert "stale" not in world.http.get("/hosts").text
