"""A commit's notice follows it. What the other nodes hear, and when, also if its node fails in between."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager, closing

import psycopg
import pytest

from orchestra.actions.context import Actions
from orchestra.live.notifier import DIRECTORY, Notification
from orchestra.orchestrator.cluster.postgres_node import PostgresNode
from orchestra.settings import Settings
from orchestra.store import nodes
from orchestra.store.postgres_presence import Presence
from support.installation import TIMEOUT_S

pytestmark = pytest.mark.anyio

TOPIC = "events/1"


def note(ctx, detail=1):
    ctx.notifications.add(Notification(TOPIC, detail))


def change_directory(ctx):
    ctx.lock_directory()
    note(ctx)


async def until(condition):
    async with asyncio.timeout(TIMEOUT_S):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def heard(listener):
    return {each.detail for each in await listener.wait(TIMEOUT_S)}


@pytest.fixture
def settings(postgres, tmp_path):
    return Settings(data=tmp_path, database_url=postgres.new_database(), secret_key="a test's secret")


@pytest.fixture
def url(settings):
    return settings.database_url.get_secret_value()


@asynccontextmanager
async def running_node(settings):
    with closing((actions := Actions.open(settings)).database):
        node = PostgresNode(actions, TIMEOUT_S)
        running = asyncio.create_task(node.run(lambda: asyncio.sleep(0)))
        try:
            await until(lambda: actions.outbox.is_open)
            yield actions, node
        finally:
            running.cancel()
            await asyncio.wait([running])


@pytest.fixture
def in_commits(monkeypatch):
    """The payloads that were sent from inside a writing transaction."""
    sent, notify_everyone = [], nodes.notify_everyone

    def noting(db, payloads):
        sent.extend(payloads)
        notify_everyone(db, payloads)

    monkeypatch.setattr(nodes, "notify_everyone", noting)
    return sent


async def test_commits_hold_no_notify_and_those_that_wait_share_one_notice(settings, url, in_commits, monkeypatch):
    send, is_free = Presence.send, asyncio.Event()

    async def held(presence, notices):
        await is_free.wait()
        await send(presence, notices)

    async with running_node(settings) as (actions, _), await psycopg.AsyncConnection.connect(url) as other:
        await other.execute(f"LISTEN {nodes.EVERYONE}")
        await other.commit()
        monkeypatch.setattr(Presence, "send", held)
        await asyncio.gather(*(actions.do(note, detail) for detail in range(50)))
        is_free.set()
        notices = []
        async with asyncio.timeout(TIMEOUT_S):
            while sum(map(len, notices)) < 50:
                notices += [json.loads(each.payload.split(" ", 2)[2]) async for each in other.notifies(stop_after=1)]
    assert sorted(detail for notice in notices for _, detail in notice) == list(range(50))
    assert (len(notices) <= 2, in_commits) == (True, [])


async def test_a_change_to_the_directory_is_announced_by_its_own_commit(settings, in_commits):
    async with running_node(settings) as (actions, _):
        await actions.do(change_directory)
    [payload] = in_commits
    assert sorted(json.loads(payload.split(" ", 2)[2])) == [[DIRECTORY, None], [TOPIC, 1]]


async def test_a_command_and_a_server_that_has_not_joined_announce_each_commit_in_it(settings):
    async with running_node(settings) as (actions, _):
        with closing((outside := Actions.open(settings)).database), actions.notifier.listen(TOPIC) as listener:
            changes = actions.notifier.directory_changes
            await asyncio.to_thread(outside.run_from_command, note, 7)
            assert (await heard(listener), actions.notifier.directory_changes) == ({7}, changes + 1)
            await outside.do(note, 8)
            assert await heard(listener) == {8}


@asynccontextmanager
async def silent_node(url):
    """The sessions of a node that holds its lock and sends no notice: the one with the lock, and one that writes."""
    async with AsyncExitStack() as stack:
        options = {"application_name": f"{nodes.SESSION_PREFIX}5", "autocommit": True}
        voice, writer = [
            await stack.enter_async_context(await psycopg.AsyncConnection.connect(url, **options)) for _ in "vw"
        ]
        await voice.execute(f"SELECT pg_advisory_lock({nodes.NODE_LOCKS}, 5)")
        yield voice, writer


async def test_a_node_reads_on_whenever_another_falls_silent_writes_in_silence_or_goes(settings, url):
    async def reads_on_after(deed):
        with actions.notifier.listen(TOPIC) as listener:
            await deed
            return await heard(listener) == {None}

    async with running_node(settings) as (actions, node), silent_node(url) as (voice, writer):
        while node._silences.get(5) != "":
            await voice.execute("SELECT 1")
            await asyncio.sleep(0.01)
        assert await reads_on_after(asyncio.sleep(0))
        assert await reads_on_after(writer.execute("UPDATE installation SET url = 'changed'"))
        # A dead node's lock can be gone while its last commit is still on its way to the disk.
        assert await reads_on_after(voice.close())
        await until(lambda: node.stuck == {5})
        assert await reads_on_after(writer.close())


async def test_a_silent_node_that_writes_nothing_causes_no_further_reads(settings, url):
    with closing((actions := Actions.open(settings)).database):
        async with (
            Presence.open(actions.database.engine, 1, 0, TIMEOUT_S, print) as presence,
            silent_node(url) as (voice, _),
        ):
            await voice.execute("SELECT pg_advisory_unlock_all()")
            first, second = [(await presence.beat()).silences for _ in range(2)]
    assert first == second
    assert first[5]
