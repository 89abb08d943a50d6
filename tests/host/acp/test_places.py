import asyncio
import uuid
from contextlib import AsyncExitStack

import pytest

from orchestra.host.runners.acp import placed_agent, places
from orchestra.host.runners.acp.capacity import Capacity
from orchestra.protocol import tool_calls, turns
from support.agent_session import require_sandbox
from support.coding_link import CodingLink, processes_with
from support.fakes.fake_agent import do
from support.fakes.fake_server import hosting, until

pytestmark = pytest.mark.anyio


class Coder(CodingLink):
    """One of several coding agents on a host, in a channel of its own."""

    def __init__(self, server, data, number):
        super().__init__(server, data)
        self.generation, self.mark = number * 100, uuid.uuid4().hex
        self.channel = f"channel{number}"

    async def start(self, *flags, **runner):
        await super().start(self.mark, *flags, channel=self.channel, **runner)

    @property
    def has_process(self):
        return bool(processes_with(self.mark))

    @property
    def told(self):
        return [note.text for note in self.server.all(tool_calls.NOTE) if note.generation == self.generation]

    async def occupy(self):
        """Begins a turn that lasts until it is stopped."""
        await self.wake(do(["shell", "touch begun"], ["wait"]))
        await until((self.workspace / "begun").exists)

    async def join_the_line(self, *steps):
        await self.wake(do(*steps or [["say", "Done."]]))
        await until(lambda: self.told)


@pytest.fixture
async def coders(server, tmp_path):
    """Starts a host with this many places, and this many coding agents on it."""
    require_sandbox()
    async with AsyncExitStack() as stack:

        async def coders(count, *, places, starts=2):
            await stack.enter_async_context(hosting(tmp_path, server.url, capacity=Capacity(places, starts)))
            await server.nth(turns.HELLO)
            made = [Coder(server, tmp_path, number) for number in range(count)]
            for coder in made:
                await coder.start()
            return made

        yield coders


async def test_the_least_recently_used_idle_agent_makes_room_and_loads_its_session_later(coders):
    a, b, c = await coders(3, places=2)
    for coder in (a, b, a, c):
        await coder.session()
    assert [coder.has_process for coder in (a, b, c)] == [True, False, True]
    assert len((await b.session())["prompts"]) == 2
    assert (a.events, b.events, c.events) == (["new", "close"], ["new", "close", "load"], ["new"])
    assert a.told + b.told + c.told == []


async def test_turns_wait_in_order_and_each_says_so_once(coders, server):
    a, b, c = await coders(3, places=1)
    await a.occupy()
    await c.join_the_line()
    await b.join_the_line()
    assert (b.has_process, c.has_process) == (False, False)
    await a.stop()
    assert (await b.outcome()).response.text == "Done."
    assert [end.generation for end in server.all(turns.END)] == [a.generation, c.generation, b.generation]
    assert (["number 1 in line" in it for it in c.told], ["number 2 in line" in it for it in b.told]) == ([True],) * 2


async def test_an_agent_with_a_process_does_not_pass_a_turn_that_waits(coders):
    a, b = await coders(2, places=1)
    await a.wake(do(["shell", "touch begun; until [ -e go ]; do sleep 0.01; done; echo Done."]))
    await until((a.workspace / "begun").exists)
    await b.join_the_line(["wait"])
    (a.workspace / "go").touch()
    await a.outcome()
    await a.join_the_line()
    await until(lambda: b.events)
    assert not a.has_process


@pytest.mark.parametrize("how", ["stop", "retire"])
async def test_a_turn_that_ends_while_it_waits_starts_nothing_and_leaves_the_line(coders, server, how):
    a, b, c = await coders(3, places=1)
    await a.occupy()
    await b.join_the_line()
    await c.join_the_line()
    if how == "stop":
        await b.stop()
        assert (await b.outcome()).outcome == "stopped"
    else:
        await server.retire(b.generation)
    await a.stop()
    assert ((await c.outcome()).outcome, b.events) == ("done", [])


@pytest.mark.parametrize("step", [["die"], ["refuse", -32603, "Bad thing"], ["raw", "not ACP"]])
async def test_a_turn_that_goes_wrong_frees_its_place(coders, step):
    a, b = await coders(2, places=1)
    assert (await a.take(step)).cause
    assert (await b.reply(["say", "Done."]), b.told) == ("Done.", [])


async def test_a_program_that_cannot_start_frees_its_place(coders, tmp_path):
    a, b = await coders(2, places=1, starts=1)
    await a.start(command=[str(tmp_path / "absent")])
    assert (await a.take()).outcome == "failed"
    assert (await b.reply(["say", "Done."]), b.told) == ("Done.", [])


@pytest.mark.parametrize("is_working", [True, False])
async def test_a_retired_generation_frees_its_place(coders, server, is_working):
    a, b = await coders(2, places=1)
    await (a.occupy() if is_working else a.session())
    await server.retire(a.generation)
    assert (await b.reply(["say", "Done."]), a.has_process) == ("Done.", False)


async def test_an_idle_process_ends_by_itself_unless_it_would_forget_its_session(coders, monkeypatch):
    monkeypatch.setattr(placed_agent, "IDLE_S", 0)
    forgetful, usual = await coders(2, places=2)
    await forgetful.start("--no-load")
    await forgetful.session()
    await usual.session()
    await until(lambda: not usual.has_process)
    assert (len((await usual.session())["prompts"]), forgetful.events) == (2, ["new"])


async def test_a_turn_that_waits_long_for_a_human_lets_another_run(coders, server, monkeypatch):
    monkeypatch.setattr(placed_agent, "PAUSED_AFTER_S", 0)
    monkeypatch.setattr(placed_agent, "LOOK_EVERY_S", 0.01)
    decided = asyncio.Event()

    async def ask(_):
        return None if decided.is_set() else tool_calls.AskAnswer(go_on=True, card=1)

    async def await_card(_):
        await decided.wait()

    server.answers |= {tool_calls.ASK.name: ask, tool_calls.AWAIT_CARD.name: await_card}
    a, b = await coders(2, places=1)
    await a.wake(do(["run", "true"], ["say", "Ran."]))
    await server.nth(tool_calls.AWAIT_CARD)
    assert await b.reply(["say", "Done."]) == "Done."
    decided.set()
    assert ((await a.outcome()).response.text, a.events[0], "load" in a.events) == ("Ran.", "new", False)


async def test_a_program_that_hangs_while_starting_does_not_hold_up_the_others(coders, monkeypatch):
    monkeypatch.setattr(places, "START_S", 0.01)
    a, b = await coders(2, places=2, starts=1)
    await a.start(command=["/bin/sh", "-c", "touch begun; sleep 600"])
    await a.wake("go")
    await until((a.workspace / "begun").exists)
    assert await b.reply(["say", "Done."]) == "Done."


async def test_only_a_few_programs_start_at_the_same_time():
    host, starting, at_once = places.CodingPlaces(Capacity(places=9, starts=2)), set(), []

    async def start(number):
        async with host.starting():
            starting.add(number)
            await asyncio.sleep(0)
            at_once.append(len(starting))
            starting.remove(number)

    await asyncio.gather(*map(start, range(9)))
    assert (len(at_once), max(at_once)) == (9, 2)
