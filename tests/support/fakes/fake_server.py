"""The server's end of the link, on loopback. It records what a host says, and gives the orders that a test asks for."""

import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from orchestra.host.program import HostProgram
from orchestra.protocol import checks, models, network, tool_calls, turns, web_search
from orchestra.protocol import jobs as j
from orchestra.protocol import projects as p
from orchestra.protocol.history import Entry, Prompt, ToolResult
from orchestra.protocol.host_tools import HOST_TOOLS
from orchestra.protocol.mcp import MCP_ACCESS, Access
from orchestra.protocol.rpc import LinkClosed, Peer

TOKEN = "host-token"
PREAMBLE = "You are coder."
TOOLS = [
    turns.ToolOffer(
        name=name,
        description=f"The tool {name}.",
        parameters={"type": "object", "properties": {"status": {"type": "string"}}},
    )
    for name in ("set_status", "read_transcript")
]


async def until(condition):
    """Waits for the condition's first true value."""
    async with asyncio.timeout(45):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.002)
    return value


class FakeServer:
    def __init__(self):
        self.url = ""
        self.token = TOKEN
        self.handshakes = []
        self.heard = []
        self.peer = None
        # A test puts a coroutine function here, under a method's name, to answer in its own way.
        self.answers = {}
        self.lanes = {"front": [], "backstage": []}
        self._socket = None

    @asynccontextmanager
    async def listening(self):
        async with serve(self._converse, "127.0.0.1", 0, process_request=self._admit, max_size=None) as server:
            self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield self

    def all(self, method):
        return [params for name, params in self.heard if name == method.name]

    async def nth(self, method, count=1):
        """Waits until the host has sent that many, and returns the last of them."""
        return (await until(lambda: self.all(method)[count - 1 :]))[0]

    def reports(self):
        return [(name, params.number) for name, params in self.heard if isinstance(params, turns.Report)]

    def text(self):
        """The text in progress, as the deltas so far leave it."""
        text = ""
        for delta in self.all(turns.DELTA):
            assert delta.offset <= len(text), "a delta left a gap"
            text = text[: delta.offset] + delta.text
        return text

    async def start(self, runner, generation=1, number=1, agent="coder", channel="dev", **more):
        order = turns.StartGeneration(
            generation=generation,
            channel=channel,
            agent=agent,
            number=number,
            runner=runner,
            preamble=PREAMBLE,
            **{"tools": TOOLS} | more,
        )
        await self.peer.notify(turns.START_GENERATION, order)

    async def wake(
        self, turn=1, attempt=1, generation=1, prompt="go", history=None, history_after=0, responses=0, **more
    ):
        if history is None:
            history = [Entry(id=turn * 100, turn=turn, content=Prompt(text=prompt))]
        order = turns.StartTurn(
            generation=generation,
            turn=turn,
            attempt=attempt,
            prompt=prompt,
            history_after=history_after,
            history=history,
            responses=responses,
            **more,
        )
        await self.peer.notify(turns.START_TURN, order)

    async def take(self, *args, **kwargs):
        """Starts a turn and waits for its end."""
        ended = len(self.all(turns.END))
        await self.wake(*args, **kwargs)
        await until(lambda: self.all(turns.END)[ended:] or self.all(turns.LOST))
        assert self.all(turns.LOST) == []
        return self.all(turns.END)[ended]

    async def stop(self, turn=1, attempt=1, generation=1):
        await self.peer.notify(turns.STOP_TURN, turns.Attempt(generation=generation, turn=turn, attempt=attempt))

    async def retire(self, generation=1):
        await self.peer.notify(turns.RETIRE_GENERATION, turns.RetireGeneration(generation=generation))

    def post(self, text, lane="front", author="ada"):
        seq = sum(map(len, self.lanes.values())) + 1
        self.lanes[lane].append(
            tool_calls.TranscriptLine(seq=seq, at="2030-01-02T03:04:05Z", author=author, author_kind="human", text=text)
        )

    async def drop(self):
        """Cuts the connection, and waits for the `hello` of the next."""
        count = len(self.all(turns.HELLO))
        self._socket.transport.abort()
        return await self.nth(turns.HELLO, count + 1)

    def _admit(self, connection, request):
        self.handshakes.append(request)
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return connection.respond(401, "no")
        return None

    async def _converse(self, socket):
        async def send(frame):
            try:
                await socket.send(frame)
            except ConnectionClosed:
                raise LinkClosed from None

        self.peer, self._socket = Peer(send), socket
        work = (
            tool_calls.RESULT,
            tool_calls.ASK,
            tool_calls.ACTIVITY,
            tool_calls.NOTE,
            tool_calls.TOLD,
            tool_calls.PLACE,
            tool_calls.AWAIT_CARD,
            tool_calls.READ_TRANSCRIPT,
            network.CHECK_HOST,
            network.VISIT,
            models.WINDOW,
            MCP_ACCESS,
            web_search.SEARCH,
            p.SETUP,
            p.PUBLISHED,
            checks.READ_SECRET_VARIABLES,
            checks.SEARCH_SECRETS,
        )
        for method in (
            turns.HELLO,
            turns.STEP,
            turns.CALL,
            turns.RETRY,
            turns.END,
            turns.LOST,
            turns.GOODBYE,
            j.BATCH,
            j.END_JOB,
            *work,
        ):
            self.peer.answer(method, lambda params, method=method: self._answer(method, params))
        for method in (turns.HEARTBEAT, turns.DELTA):
            self.peer.observe(method, lambda params, method=method: self.heard.append((method.name, params)))
        with suppress(ConnectionClosed):
            await self.peer.serve(socket)

    async def _answer(self, method, params):
        self.heard.append((method.name, params))
        if method.name in self.answers and (answer := await self.answers[method.name](params)):
            return answer
        match method:
            case turns.HELLO:
                return turns.Welcome(protocol=turns.VERSION, name="local", heartbeat_s=0.05)
            case turns.CALL if params.call.name in HOST_TOOLS or params.mcp_tool:
                return turns.CallAnswer(go_on=True)
            case tool_calls.RESULT:
                return turns.CallAnswer(go_on=True, result=params.result)
            case _ if method is MCP_ACCESS:
                return Access()
            case checks.READ_SECRET_VARIABLES:
                return checks.SecretVariables()
            case checks.SEARCH_SECRETS:
                return checks.FoundSecrets()
            case tool_calls.ASK:
                return tool_calls.AskAnswer(go_on=True, accepted=True)
            case network.CHECK_HOST:
                return network.HostCheckAnswer(card=f"Connect to {params.host}" if params.is_unlisted else "")
            case tool_calls.READ_TRANSCRIPT:
                lane = self.lanes[params.lane]
                await until(lambda: not params.wait or (lane and lane[-1].seq > params.after))
                return tool_calls.TranscriptPage(lines=[line for line in lane if line.seq > params.after][:2])
            case turns.CALL:
                result = ToolResult(call_id=params.call.id, name=params.call.name, text=f"ran {params.call.name}")
                return turns.CallAnswer(go_on=True, result=result)
            case turns.GOODBYE | tool_calls.AWAIT_CARD | j.BATCH | j.END_JOB | network.VISIT | models.WINDOW:
                return turns.Empty()
            case _:
                return turns.Ack(go_on=method not in (turns.END, turns.LOST))


@asynccontextmanager
async def hosting(data: Path, url: str, **options):
    """Runs a host in this process, and yields its task. It shuts down as it does on a signal."""
    host = HostProgram(data, "test-host", url, TOKEN, **options)
    task = asyncio.create_task(host.serve())
    try:
        yield task
    finally:
        host.stopping.set()
        await asyncio.wait_for(task, 30)


def script(*replies):
    return {"kind": "script", "replies": list(replies)}


def model(url, name="openai-compatible:m", **settings):
    return {"kind": "model", "model": name, "provider_kind": name.partition(":")[0], "base_url": url} | settings
