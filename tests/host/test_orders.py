"""What the host makes of the server's orders, repeated and out of turn as they may be."""

import asyncio
from contextlib import suppress

import pytest

from orchestra.host import attempt
from orchestra.host.runners.interface import RunnerReply
from orchestra.protocol.history import Response, ToolResult
from orchestra.protocol.turns import CALL, DELTA, END, GOODBYE, HELLO, LOST, STEP, Ack, CallAnswer
from support.fakes.fake_server import hosting, script, until

pytestmark = pytest.mark.anyio

SLOW = {"text": "Working on it", "wait_s": 3600}


class Puppet:
    """A runner that does what its prompt says, and notes what befalls it."""

    secrets = ("a-secret-value",)

    def __init__(self, order, notes, may_die):
        self.name, self.notes, self.may_die = order.generation, notes, may_die

    async def take(self, turn):
        self.notes.append(f"{self.name} takes {turn.wake.turn}")
        match turn.wake.prompt:
            case "break":
                raise KeyError("a-secret-value")
            case "ignore a stop":
                with suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()
                await asyncio.Event().wait()
            case "hang":
                try:
                    await asyncio.Event().wait()
                finally:
                    self.notes.append(f"{self.name} is letting go")
                    await self.may_die.wait()
                    self.notes.append(f"{self.name} has let go")
        return RunnerReply(Response(text="Done."))

    async def aclose(self):
        self.notes.append(f"{self.name} is dead")


@pytest.fixture
async def puppets(server, tmp_path):
    server.notes, server.may_die = [], asyncio.Event()
    async with hosting(tmp_path, server.url, runner_for=lambda order, _: Puppet(order, server.notes, server.may_die)):
        await server.nth(HELLO)
        await server.start(script("unused"))
        yield server
        server.may_die.set()


async def settled(link):
    """Returns once the host has dealt with all earlier orders, by giving a bystander a turn."""
    await link.start(script("Here."), generation=99, agent="bystander")
    await link.wake(turn=99, generation=99)
    await until(lambda: [end for end in link.all(END) if end.generation == 99])


async def test_a_repeated_start_keeps_the_generation_and_its_numbering(link):
    for turn in (1, 2):
        await link.start(script("Hi."))
        await link.take(turn)
    assert link.reports() == [(END.name, 1), (END.name, 2)]


async def test_a_turn_for_an_unknown_generation_reports_it_lost(link):
    await link.wake(generation=7)
    assert (await link.nth(LOST)).generation == 7


async def test_a_retired_generation_is_not_revived_and_reports_no_ending(link):
    await link.start(script(SLOW))
    await link.wake()
    await link.nth(DELTA)
    await link.retire()
    await link.start(script("Again."))
    await link.wake(2)
    await link.nth(LOST)
    assert link.reports() == []


async def test_an_attempt_that_has_ended_is_not_run_again(link):
    await link.start(script("Hi."))
    await link.take(1)
    await link.wake(1)
    await link.take(2)
    await link.wake(1)
    await link.stop(1)
    await link.stop(2)
    await link.take(1, attempt=2)
    assert [(end.turn, end.attempt, end.outcome) for end in link.all(END)] == [
        (1, 1, "done"),
        (2, 1, "done"),
        (1, 2, "done"),
    ]


async def test_a_stop_ends_the_turn_once_with_its_text_so_far(link):
    await link.start(script(SLOW, "Next."))
    await link.wake()
    await link.nth(DELTA)
    await link.stop()
    await link.stop()
    await link.nth(END)
    await link.take(2, responses=1)
    assert [(end.outcome, end.response.text) for end in link.all(END)] == [("stopped", "Working "), ("done", "Next.")]


async def test_a_stop_for_an_unknown_attempt_is_answered_and_final(link):
    await link.stop(generation=7)
    await link.start(script("Hi."))
    await link.stop()
    await link.nth(END)
    await link.wake()
    await link.take(2)
    assert [(end.generation, end.turn, end.outcome) for end in link.all(END)] == [(1, 1, "stopped"), (1, 2, "done")]


@pytest.mark.parametrize(("method", "expected"), [(STEP, [STEP, END]), (CALL, [STEP, CALL, END])])
async def test_an_answer_that_says_not_to_go_on_stops_the_turn(link, method, expected):
    async def refuse(_):
        result = ToolResult(call_id="1", name="set_status", text="stopped", is_error=True)
        return CallAnswer(go_on=False, result=result) if method is CALL else Ack(go_on=False)

    link.answers[method.name] = refuse
    await link.start(script({"tool": "set_status"}, "Never said."))
    assert (await link.take()).outcome == "stopped"
    assert [name for name, _ in link.reports()] == [method.name for method in expected]


async def test_a_stop_during_a_call_is_reported_after_the_call_is_answered(link):
    async def stop_first(_):
        await link.stop()
        await settled(link)
        assert [end.generation for end in link.all(END)] == [99]

    link.answers[CALL.name] = stop_first
    await link.start(script({"tool": "set_status"}, "Never said."))
    await link.wake()
    end = await link.nth(END, 2)
    assert (end.generation, end.number, end.outcome) == (1, 3, "stopped")
    assert len(link.all(CALL)) == 1


async def test_a_new_turn_waits_for_the_one_that_it_replaces(puppets):
    await puppets.wake(1, prompt="hang")
    await until(lambda: puppets.notes)
    await puppets.wake(2)
    await settled(puppets)
    puppets.may_die.set()
    await puppets.nth(END, 2)
    notes = [note for note in puppets.notes if note.startswith("1")]
    assert notes == ["1 takes 1", "1 is letting go", "1 has let go", "1 takes 2"]
    assert [end.turn for end in puppets.all(END)] == [99, 2]


async def test_a_generation_starts_only_when_all_its_predecessors_are_dead(puppets):
    await puppets.wake(1, prompt="hang")
    await until(lambda: puppets.notes)
    await puppets.retire(1)
    await puppets.start(script("unused"), generation=2, number=2)
    await puppets.start(script("unused"), generation=3, number=3)
    await puppets.wake(1, attempt=2, generation=3)
    await settled(puppets)
    puppets.may_die.set()
    await puppets.nth(END, 2)
    assert puppets.notes[-3:] == ["1 has let go", "1 is dead", "3 takes 1"]


async def test_a_runner_that_swallows_a_stop_is_stopped_again(puppets, monkeypatch):
    monkeypatch.setattr(attempt, "CANCEL_AGAIN_S", 0.01)
    await puppets.wake(prompt="ignore a stop")
    await until(lambda: puppets.notes)
    await puppets.stop()
    assert (await puppets.nth(END)).outcome == "stopped"


async def test_a_broken_runner_costs_only_its_own_generation(puppets):
    await puppets.start(script("unused"), generation=2, agent="ops")
    await puppets.wake(prompt="break")
    lost = await puppets.nth(LOST)
    assert (lost.generation, lost.cause) == (1, "KeyError: '[redacted]'")
    assert "1 is dead" in puppets.notes
    await puppets.wake(2, generation=2)
    assert (await puppets.nth(END)).outcome == "done"
    assert (await puppets.drop()).generations == [2]


async def test_shutdown_flushes_reports_and_takes_no_more_turns_before_it_says_goodbye(server, tmp_path):
    async def answer_during_the_drain(_):
        await until(lambda: "1 is letting go" in notes)
        await server.wake(3, generation=2)
        assert server.all(GOODBYE) == []

    notes, may_die = [], asyncio.Event()
    may_die.set()
    server.answers[END.name] = answer_during_the_drain
    async with hosting(tmp_path, server.url, runner_for=lambda order, _: Puppet(order, notes, may_die)):
        await server.nth(HELLO)
        await server.start(script("unused"))
        await server.start(script("unused"), generation=2, agent="ops")
        await server.wake(1, prompt="hang")
        await server.take(2, generation=2)
    assert [name for name, _ in server.heard if name != "heartbeat"] == ["hello", "turn.end", "goodbye"]
    assert "2 takes 3" not in notes
    assert {"1 is dead", "2 is dead"} <= set(notes)
