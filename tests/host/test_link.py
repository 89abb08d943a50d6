"""Dialling, reconnecting, and reports that outlast a connection."""

import asyncio

import pytest

from orchestra.core.errors import Invalid
from orchestra.host import data_folder, program
from orchestra.host.network import is_loopback, link_url
from orchestra.protocol.rpc import INTERNAL_ERROR, INVALID_PARAMS, REFUSED, RpcError
from orchestra.protocol.turns import CALL, DELTA, END, HEARTBEAT, HELLO, LOST, STEP, VERSION
from support.fakes.fake_server import TOKEN, FakeServer, hosting, script, until

pytestmark = pytest.mark.anyio


async def never(_):
    await asyncio.Event().wait()


def failing(code, times):
    errors = [RpcError(code, "not now") for _ in range(times)]

    async def answer(_):
        if errors:
            raise errors.pop()

    return answer


@pytest.mark.parametrize(
    ("server_url", "dialled"),
    [
        ("http://127.0.0.1:8000", "ws://127.0.0.1:8000/api/v1/host"),
        (" HTTPS://example.org/chat/ ", "wss://example.org/chat/api/v1/host"),
        ("http://[::1]:8000/", "ws://[::1]:8000/api/v1/host"),
    ],
)
def test_the_link_is_found_under_the_servers_address(server_url, dialled):
    assert link_url(server_url) == dialled


@pytest.mark.parametrize(
    "url", ["", "localhost:8000", "ftp://a", "http://", "http://a:x", "http://u:p@a", "http://a..b"]
)
def test_a_bad_address_is_refused(url):
    with pytest.raises(Invalid, match="address"):
        link_url(url)


def test_only_this_machines_addresses_count_as_loopback():
    assert all(is_loopback(f"http://{name}:1") for name in ("localhost", "127.0.0.2", "[::1]", "a.localhost"))
    assert not any(is_loopback(f"http://{name}:1") for name in ("example.org", "192.0.2.1", "localhost.example.org"))


async def test_a_host_says_hello_with_its_token_and_then_beats(server, tmp_path):
    async with hosting(tmp_path, f"{server.url}/prefix"):
        await server.nth(HEARTBEAT, 3)
    [hello], [handshake] = server.all(HELLO), server.handshakes
    assert (hello.protocol, hello.host_id, hello.generations) == (VERSION, "test-host", [])
    assert handshake.path == "/prefix/api/v1/host"
    assert handshake.headers["Authorization"] == f"Bearer {TOKEN}"
    assert "Sec-WebSocket-Extensions" not in handshake.headers


async def test_a_proxy_is_not_used_for_loopback(server, tmp_path, monkeypatch):
    async with FakeServer().listening() as proxy:
        for name in ("http_proxy", "https_proxy", "ws_proxy"):
            monkeypatch.setenv(name, proxy.url)
        async with hosting(tmp_path, server.url):
            assert (await server.nth(HELLO)).host_id == "test-host"


async def test_a_refused_token_is_logged_once_and_tried_again(server, tmp_path, caplog):
    server.token = "another"
    async with hosting(tmp_path, server.url):
        await until(lambda: len(server.handshakes) >= 3)
        server.token = TOKEN
        await server.nth(HELLO)
    assert caplog.text.count("refused the host's token (HTTP 401)") == 1
    assert TOKEN not in caplog.text


async def test_a_refused_hello_is_logged_once_and_tried_again(server, tmp_path, caplog):
    server.answers[HELLO.name] = failing(REFUSED, times=3)
    async with hosting(tmp_path, server.url):
        await server.nth(HEARTBEAT)
    assert caplog.text.count("refused this host: not now") == 1


async def test_orders_ahead_of_the_welcome_are_obeyed_and_reported_after_it(server, tmp_path):
    async def order_first(_):
        await server.start(script("Early."))
        await server.wake()
        await until((tmp_path / "runners/dev/coder/1/inbox.jsonl").exists)
        assert server.all(END) == []

    server.answers[HELLO.name] = order_first
    async with hosting(tmp_path, server.url):
        assert (await server.nth(END)).response.text == "Early."
    assert len(server.all(HELLO)) == 1


async def test_a_reconnecting_host_lists_what_it_holds_under_the_same_boot_id(link):
    for generation, agent in enumerate(["coder", "ops"], 1):
        await link.start(script("Hi."), generation, agent=agent)
    await link.retire(1)
    await link.take(generation=2)
    hello = await link.drop()
    assert (hello.generations, hello.boot_id) == ([2], link.all(HELLO)[0].boot_id)


async def test_an_unanswered_report_is_sent_again_and_holds_back_the_next(link):
    link.answers[STEP.name] = never
    await link.start(script({"tool": "set_status"}, "Done."))
    await link.wake()
    await link.nth(STEP)
    link.answers.clear()
    await link.drop()
    await link.nth(END)
    assert link.reports() == [(STEP.name, 1), (STEP.name, 1), (CALL.name, 2), (END.name, 3)]


async def test_a_report_that_met_an_internal_error_is_sent_again(link):
    link.answers[END.name] = failing(INTERNAL_ERROR, times=2)
    await link.start(script("Done."))
    await link.wake()
    await link.nth(END, 3)
    assert link.reports() == [(END.name, 1)] * 3


async def test_a_report_that_the_server_rejects_loses_the_generation(link):
    link.answers[END.name] = failing(INVALID_PARAMS, times=1)
    await link.start(script("Done."))
    await link.wake()
    assert (await link.nth(LOST)).cause == "the server rejected a report: not now"


async def test_a_restated_turn_sends_its_text_so_far_again(link):
    await link.start(script({"text": "One two", "wait_s": 3600}))
    await link.wake()
    await link.nth(DELTA)
    await link.drop()
    await link.wake()
    assert await link.nth(DELTA, 2) == link.all(DELTA)[0]
    assert (link.text(), link.reports()) == ("One ", [])


async def test_an_order_of_many_megabytes_is_accepted(link):
    await link.start(script("Read it."))
    assert (await link.take(prompt="x" * 20_000_000, history=[])).outcome == "done"


async def test_a_supervised_host_follows_its_server_to_a_new_port(tmp_path):
    async with FakeServer().listening() as new:
        old = FakeServer()
        listening = old.listening()
        await listening.__aenter__()
        async with hosting(tmp_path, old.url, supervised=True):
            first = await old.nth(HELLO)
            data_folder.write_server_url(tmp_path, new.url)
            await listening.__aexit__(None, None, None)
            assert (await new.nth(HELLO)).boot_id == first.boot_id


async def test_only_a_supervised_host_gives_up_on_its_server(server, tmp_path, monkeypatch):
    monkeypatch.setattr(program, "SUPERVISED_TIMEOUT_S", 0.1)
    server.token = "another"
    async with hosting(tmp_path, server.url) as remote, hosting(tmp_path, server.url, supervised=True) as supervised:
        await until(supervised.done)
        tries = len(server.handshakes)
        await until(lambda: len(server.handshakes) > tries)
        assert not remote.done()
