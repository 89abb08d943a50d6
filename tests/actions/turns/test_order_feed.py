"""Orders that an action reads ahead are as good as those read after its commit: none is stale, doubled or lost."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import pytest

from orchestra.actions.channels import messages
from orchestra.actions.turns import stop as turn_stop
from orchestra.live.notifier import Notification, orders_for
from orchestra.orchestrator.link.order_feed import follow_orders
from support.action_harness import ADA, CHANNEL, HOST
from support.installation import TIMEOUT_S

pytestmark = pytest.mark.anyio

MODEL = {"kind": "model", "model": "openai:m", "api_key": "dummy-key-of-the-test"}


class Line:
    """Takes orders as a link does. The test decides when, and in what order, notifications arrive."""

    def __init__(self, harness, monkeypatch):
        self.harness, self.actions, self.told = harness, harness.actions, {}
        self.feed = follow_orders(self.actions, HOST, set(), self.told)
        self.reads = 0
        read = self.actions.database.read

        async def counted(*arguments):
            self.reads += 1
            return await read(*arguments)

        monkeypatch.setattr(self.actions.database, "read", counted)

    async def commit(self, action, *arguments):
        """Returns its notifications, which no listener has had yet."""
        held = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(self.actions.notifier, "notify", held.extend)
            await self.actions.do(action, ADA, CHANNEL, *arguments)
        return [notification for notification in held if notification.topic == orders_for(HOST)]

    async def hear(self, *notifications):
        self.actions.notifier.notify(notifications)
        return await self.next()

    async def next(self):
        """What the host is told, in short."""
        orders = await asyncio.wait_for(anext(self.feed), TIMEOUT_S)
        if orders.told is None:
            self.told.pop(orders.generation, None)
            return ["retire"]
        self.told[orders.generation] = orders.told
        return [name for name in ("start_generation", "start_turn", "stop_turn") if getattr(orders, name)]


@asynccontextmanager
async def linked(harness, monkeypatch):
    async with aclosing((fake_link := Line(harness, monkeypatch)).feed):
        yield fake_link


@pytest.fixture
async def fake_link(harness, monkeypatch):
    """The host has the agent's generation, which is idle."""
    harness.open("a").say("one")
    async with linked(harness, monkeypatch) as fake_link:
        assert await fake_link.next() == ["start_generation", "start_turn"]
        harness.reply("a", "Done.")
        fake_link.reads = 0
        yield fake_link


async def test_a_turn_and_its_stop_are_ordered_with_no_read_after_their_commits(fake_link):
    assert await fake_link.hear(*await fake_link.commit(messages.post_message, "two")) == ["start_turn"]
    assert await fake_link.hear(*await fake_link.commit(turn_stop.stop)) == ["stop_turn"]
    assert fake_link.reads == 0


@pytest.mark.parametrize(
    ("arrivals", "told"),
    [
        ([["start"], ["stop"]], [["start_turn"], ["stop_turn"]]),
        ([["stop"], ["start"]], [["stop_turn"], []]),
        ([["start", "stop"]], [["stop_turn"]]),
    ],
)
async def test_a_stop_is_the_last_word_however_the_rings_arrive(fake_link, arrivals, told):
    [start], [stop] = await fake_link.commit(messages.post_message, "two"), await fake_link.commit(turn_stop.stop)
    notifications = {"start": start, "stop": stop}
    assert [await fake_link.hear(*map(notifications.get, together)) for together in arrivals] == told


async def test_a_start_is_not_used_beside_the_ring_of_a_stop_on_another_node(fake_link):
    [start] = await fake_link.commit(messages.post_message, "two")
    fake_link.harness.stop()
    assert await fake_link.hear(start, Notification(start.topic, start.detail)) == ["stop_turn"]


async def test_a_turn_that_a_full_read_has_found_is_not_ordered_again_by_its_late_ring(fake_link):
    [start] = await fake_link.commit(messages.post_message, "two")
    assert await fake_link.hear(Notification(start.topic)) == ["start_turn"]
    assert await fake_link.hear(start) == []


async def test_a_late_start_is_dropped_even_if_the_newer_read_had_nothing_to_tell(fake_link):
    [start] = await fake_link.commit(messages.post_message, "two")
    # Over another link.
    fake_link.harness.reply("a", "Done.")
    assert await fake_link.hear(Notification(start.topic)) == []
    assert await fake_link.hear(start) == []


async def test_a_generation_is_retired_before_its_successor_starts_and_a_late_start_does_not_revive_it(fake_link):
    [start] = await fake_link.commit(messages.post_message, "two")
    assert await fake_link.hear(*await fake_link.commit(messages.restart_agent, "a")) == ["retire"]
    assert await fake_link.next() == ["start_generation", "start_turn"]
    assert await fake_link.hear(start) == ["retire"]


async def test_an_action_that_fails_orders_nothing(fake_link):
    def post_and_fail(ctx, *arguments):
        messages.post_message(ctx, *arguments, "two")
        raise LookupError

    with pytest.raises(LookupError):
        await fake_link.actions.do(post_and_fail, ADA, CHANNEL)
    assert await fake_link.hear(Notification(orders_for(HOST))) == []


async def test_a_new_link_keeps_reading_ahead_when_the_old_one_ends_and_takes_nothing_read_for_that(
    fake_link, monkeypatch
):
    for_the_old = await fake_link.commit(messages.post_message, "two")
    async with linked(fake_link.harness, monkeypatch) as new:
        assert await new.next() == ["start_generation", "start_turn"]
        await fake_link.feed.aclose()
        assert await new.hear(*for_the_old) == []
        new.reads = 0
        assert (await new.hear(*await new.commit(turn_stop.stop)), new.reads) == (["stop_turn"], 0)
    assert not fake_link.actions.notifier._read_ahead


async def test_a_whole_history_is_not_read_while_other_writes_wait(harness, monkeypatch):
    harness.agent("a", runner=MODEL)
    harness.open("a", made=["a"]).say("one")
    harness.reply("a", "Done.")
    async with linked(harness, monkeypatch) as fake_link:
        assert await fake_link.next() == ["start_generation"]
        reads = []
        for text in ("two", "three"):
            fake_link.reads = 0
            assert await fake_link.hear(*await fake_link.commit(messages.post_message, text)) == ["start_turn"]
            harness.reply("a", "Done.")
            reads.append(fake_link.reads)
    assert reads == [1, 0]
