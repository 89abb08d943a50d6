"""One person's flood, with the database held still so that the order of what follows is certain."""

import asyncio
import threading
from collections import Counter
from contextlib import closing

import httpx2
import psycopg
import pytest

from orchestra.actions.people import accounts
from orchestra.api.authentication import SESSION_COOKIE
from orchestra.api.concurrency_limits import AT_ONCE, ConcurrencyLimits
from orchestra.api.routes import search
from orchestra.app import build_app
from orchestra.schemas.views import Page
from orchestra.settings import Settings
from orchestra.store.tables import Message
from support.action_harness import CHANNEL
from support.installation import TIMEOUT_S

pytestmark = pytest.mark.anyio
ON_SQLITE = pytest.mark.parametrize("new_settings", ["sqlite"], indirect=True)
ROOM, MOST = f"/api/v1/channels/{CHANNEL}", 20


@pytest.fixture
async def send(harness, tmp_path):
    """Starts a request as someone, in a task of its own as the server would."""
    harness.open("a").say("Work.")
    app = build_app(Settings(data=tmp_path, requests_per_person=MOST), harness.actions)
    tokens = {handle: harness.do(accounts.create_api_token, handle) for handle in ("ada", "bob")}
    tokens["bob again"] = harness.do(accounts.create_api_token, "bob")
    cookies = {SESSION_COOKIE: harness.do(accounts.issue, "session", "bob")}
    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://test", cookies=cookies) as http:

        def send(who, method, path, **body):
            headers = {"Authorization": f"Bearer {tokens[who]}"}
            return asyncio.create_task(http.request(method, path, headers=headers, json=body or None))

        yield send


@pytest.fixture
def arrived(monkeypatch):
    """Waits until so many requests have come to a kind of work."""
    counts, turn = Counter(), ConcurrencyLimits.turn
    monkeypatch.setattr(
        ConcurrencyLimits, "turn", lambda self, whose, work: counts.update([work]) or turn(self, whose, work)
    )

    async def arrived(work, number):
        async with asyncio.timeout(TIMEOUT_S):
            while counts[work] < number:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    return arrived


@pytest.fixture
def gate():
    yield (gate := threading.Event())
    gate.set()


@ON_SQLITE
async def test_a_flood_of_searches_is_refused_past_its_share_and_holds_up_no_other_read_and_no_stop(
    send, arrived, gate, monkeypatch
):
    monkeypatch.setattr(search, "search", lambda *_: gate.wait(TIMEOUT_S) and Page(items=[], next=None))
    flood = [send("bob", "GET", "/api/v1/search?q=a") for _ in range(MOST)]
    await arrived("reading", MOST)
    for path in ("/api/v1/me", "/inbox"):
        refusal = await send("bob again", "GET", path)
        assert (refusal.status_code, refusal.headers["Retry-After"]) == (429, "1")
        assert f"at most {MOST} requests" in refusal.text
    assert (await send("ada", "GET", f"{ROOM}/messages")).status_code == 200
    assert (await send("bob", "POST", f"{ROOM}/stop")).json()["stopped"]
    assert not any(request.done() for request in flood)
    gate.set()
    assert {answer.status_code for answer in await asyncio.gather(*flood)} == {200}
    assert (await send("bob", "GET", "/api/v1/me")).status_code == 200


@ON_SQLITE
@pytest.mark.parametrize(("text", "work"), [("Flood.", "writing"), ("Flood." * 1_000, "heavy")], ids=["short", "long"])
async def test_a_message_and_a_stop_overtake_a_flood_of_messages_and_none_is_lost(
    send, harness, arrived, gate, text, work
):
    harness.actions.database.write(lambda _: gate.wait(TIMEOUT_S))
    requests = [send("bob", "POST", f"{ROOM}/messages", text=text) for _ in range(MOST)]
    await arrived(work, MOST)
    requests += [send("ada", "POST", f"{ROOM}/messages", text="Mine."), send("bob", "POST", f"{ROOM}/stop")]
    await arrived("writing", MOST + 1 if work == "writing" else 1)
    await arrived("stopping", 1)
    gate.set()
    assert all(answer.is_success for answer in await asyncio.gather(*requests))
    ahead, is_of_the_flood = AT_ONCE[work], [message.text == text for message in harness.rows(Message)][1:]
    assert ahead < MOST
    assert is_of_the_flood == [True] * ahead + [False] * 2 + [True] * (MOST - ahead)


def assert_unavailable(answer, cause):
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "5")
    assert cause in answer.text


@ON_SQLITE
async def test_with_a_full_disk_a_write_gets_503_and_works_when_it_is_sent_again_later(send, harness):
    def allow(pages):
        harness.do(lambda ctx: ctx.db.connection.exec_driver_sql(f"PRAGMA max_page_count={pages}").all())

    def post(number):
        return send("bob", "POST", f"{ROOM}/messages", text="word " * 20_000, client_id=str(number))

    allow(1)
    try:
        # Earlier tests have left free pages in the file.
        for number in range(1_000):
            if not (answer := await post(number)).is_success:
                break
        assert_unavailable(answer, "disk is full")
        assert (await send("bob", "GET", ROOM)).status_code == 200
    finally:
        allow(2**30)
    assert (await post(number)).status_code == 201


@pytest.mark.parametrize("new_settings", ["postgresql"], indirect=True)
async def test_while_the_database_is_away_routes_and_pages_get_503(send, harness):
    url = harness.actions.database.engine.url
    with closing(psycopg.connect(str(url.set(drivername="postgresql", database="postgres")), autocommit=True)) as admin:
        admin.execute(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS false")
        try:
            everyone = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = %s"
            admin.execute(everyone, [url.database])
            for method, path in (("GET", ROOM), ("POST", "/api/v1/hooks"), ("GET", "/inbox")):
                assert_unavailable(await send("bob", method, path), "cannot reach its database")
        finally:
            admin.execute(f"ALTER DATABASE {url.database} ALLOW_CONNECTIONS true")
    assert (await send("bob", "POST", f"{ROOM}/messages", text="Back.")).status_code == 201


@ON_SQLITE
async def test_a_fault_in_a_query_is_not_taken_for_an_outage(send, monkeypatch):
    monkeypatch.setattr(search, "search", lambda db, *_: db.connection.exec_driver_sql("SELECT nothing"))
    with pytest.raises(Exception, match="syntax error"):
        await send("bob", "GET", "/api/v1/search?q=a")
