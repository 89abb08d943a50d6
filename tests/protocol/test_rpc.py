import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from pydantic import BaseModel, ConfigDict

from orchestra.protocol import rpc
from orchestra.protocol.rpc import LinkClosed, Peer, RpcError, RpcNotification, RpcRequest

pytestmark = pytest.mark.anyio


class Word(BaseModel):
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)
    text: str


ECHO = RpcRequest("echo", Word, Word)
TELL = RpcNotification("tell", Word)


class Wire:
    """A peer whose other end is the test."""

    def __init__(self):
        self.incoming, self.outgoing = asyncio.Queue(), asyncio.Queue()
        self.peer = Peer(self.outgoing.put)

    def say(self, **frame):
        self.incoming.put_nowait(json.dumps({"jsonrpc": "2.0"} | frame))

    async def hear(self):
        return json.loads(await asyncio.wait_for(self.outgoing.get(), 30))

    async def _frames(self):
        while (frame := await self.incoming.get()) is not None:
            yield frame

    @asynccontextmanager
    async def serving(self):
        task = asyncio.create_task(self.peer.serve(self._frames()))
        yield self
        self.incoming.put_nowait(None)
        await task


@pytest.fixture
async def wire():
    async with Wire().serving() as wire:
        yield wire


async def echo(word):
    match word.text:
        case "refuse":
            raise RpcError(rpc.REFUSED, "no")
        case "break":
            raise KeyError("a private detail")
    return word


async def test_a_request_is_answered_under_its_id_and_unknown_fields_are_ignored(wire):
    wire.peer.answer(ECHO, echo)
    wire.say(id="a", method="echo", params={"text": "hi", "newer": 1})
    assert await wire.hear() == {"jsonrpc": "2.0", "id": "a", "result": {"text": "hi"}}


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("missing", {}, rpc.METHOD_NOT_FOUND),
        ("echo", {"text": ["a private detail"]}, rpc.INVALID_PARAMS),
        ("echo", None, rpc.INVALID_PARAMS),
        ("echo", {"text": "refuse"}, rpc.REFUSED),
        ("echo", {"text": "break"}, rpc.INTERNAL_ERROR),
    ],
)
async def test_each_failure_has_its_code_and_gives_nothing_away(wire, method, params, code):
    wire.peer.answer(ECHO, echo)
    wire.say(id=1, method=method, params=params)
    answer = await wire.hear()
    assert (answer["id"], answer["error"]["code"]) == (1, code)
    assert "private" not in answer["error"]["message"]


@pytest.mark.parametrize(
    ("frame", "code"),
    [("{", rpc.PARSE_ERROR), (b"\xff", rpc.PARSE_ERROR), ("[" * 100_000, rpc.PARSE_ERROR), ("[]", rpc.INVALID_REQUEST)],
    ids=["torn", "not text", "too deep", "not a message"],
)
async def test_a_bad_frame_is_refused_and_the_link_goes_on(wire, frame, code):
    wire.incoming.put_nowait(frame)
    assert (await wire.hear())["error"]["code"] == code
    wire.say(id=1, method="rpc.discover")
    assert "result" in await wire.hear()


async def test_notifications_come_in_order_and_those_not_understood_get_no_answer(wire):
    told = []
    wire.peer.observe(TELL, lambda word: told.append(word.text))
    wire.say(method="tell", params={"text": "one"})
    wire.say(method="tell", params={})
    wire.say(method="newer", params={})
    wire.say(id=None, error={"code": rpc.PARSE_ERROR, "message": "no"})
    wire.say(method="tell", params={"text": "two"})
    wire.say(id=1, method="rpc.discover")
    assert (await wire.hear())["result"] == {"methods": [{"name": "rpc.discover"}, {"name": "tell"}]}
    assert told == ["one", "two"]


async def test_answers_find_their_calls_in_any_order(wire):
    first, second = (asyncio.create_task(wire.peer.call(ECHO, Word(text=text))) for text in "ab")
    ids = [(await wire.hear())["id"] for _ in range(2)]
    wire.say(id=ids[1], result={"text": "B", "newer": 1})
    wire.say(id=ids[0], error={"code": rpc.REFUSED, "message": "no"})
    assert await second == Word(text="B")
    with pytest.raises(RpcError, match="no") as raised:
        await first
    assert raised.value.code == rpc.REFUSED


async def test_a_call_that_was_given_up_is_forgotten(wire):
    abandoned = asyncio.create_task(wire.peer.call(ECHO, Word(text="a")))
    late_id = (await wire.hear())["id"]
    abandoned.cancel()
    call = asyncio.create_task(wire.peer.call(ECHO, Word(text="b")))
    call_id = (await wire.hear())["id"]
    wire.say(id=late_id, result={"text": "late"})
    wire.say(id=call_id, result={"text": "B"})
    assert await call == Word(text="B")


async def test_a_slow_request_holds_up_nothing_and_the_end_of_the_link_ends_everything():
    cancelled = []

    async def hang(_):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    async with Wire().serving() as wire:
        wire.peer.answer(ECHO, hang)
        wire.say(id=1, method="echo", params={"text": "a"})
        wire.say(id=2, method="rpc.discover")
        assert (await wire.hear())["id"] == 2
        call = asyncio.create_task(wire.peer.call(ECHO, Word(text="b")))
        await wire.hear()
    assert cancelled == [True]
    with pytest.raises(LinkClosed):
        await call
    with pytest.raises(LinkClosed):
        await wire.peer.notify(TELL, Word(text="c"))


async def test_half_a_surrogate_pair_is_replaced_and_nothing_else_is(wire):
    wire.peer.answer(ECHO, echo)
    wire.say(id=1, method="echo", params={"text": "\ud83d 😀 \\ud83d \\\udc00"})
    assert (await wire.hear())["result"] == {"text": "\ufffd 😀 \\ud83d \\\ufffd"}


@pytest.mark.parametrize(("bound", "most"), [("UNANSWERED", 2), ("UNANSWERED_BYTES", 100)])
async def test_a_request_past_those_that_may_wait_is_told_to_come_again(wire, monkeypatch, bound, most):
    async def wait(word):
        await released.wait()
        return word

    monkeypatch.setattr(rpc, bound, most)
    released = asyncio.Event()
    wire.peer.answer(ECHO, wait)
    for number in (1, 2, 3):
        wire.say(id=number, method="echo", params={"text": "hi"})
    refusal = await wire.hear()
    assert (refusal["id"], refusal["error"]["code"]) == (3, rpc.INTERNAL_ERROR)
    released.set()
    assert {(await wire.hear())["id"], (await wire.hear())["id"]} == {1, 2}
    wire.say(id=3, method="echo", params={"text": "hi"})
    assert "result" in await wire.hear()


async def test_a_call_or_an_answer_that_is_too_large_for_a_frame_fails_alone():
    wire, long = Wire(), Word(text="x" * 200)
    wire.peer = Peer(wire.outgoing.put, frame_bytes=200)
    wire.peer.answer(ECHO, echo)
    async with wire.serving():
        with pytest.raises(RpcError, match="at most 200 bytes"):
            await wire.peer.call(ECHO, long)
        wire.say(id=1, method="echo", params=long.model_dump())
        assert (await wire.hear())["error"]["code"] == rpc.REFUSED
