"""Delivers a human's message to a coding agent in mid-turn, through the `_session/steering` extension."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestra.host.concurrency import cancel_and_wait
from orchestra.host.runners.acp.dialects.plain import Dialect
from orchestra.host.runners.acp.exchange import Exchange
from orchestra.host.runners.acp.program import AgentProgram
from orchestra.host.runners.interface import TurnContext

METHOD = "_session/steering"
# Without this, an agent that has just finished would start a turn that nobody listens to.
_ONLY_WHILE_WORKING = {"steering": {"idleBehavior": "promptRequired"}}
_ANSWER_S = 10.0
_AHEAD_OF_ITS_COPY = (
    "\n\nThis will reach you again after your reply. Act on it now and only once, and then give your whole reply again."
)


@asynccontextmanager
async def steering(
    turn: TurnContext, program: AgentProgram, session_id: str, exchange: Exchange, dialect: Dialect
) -> AsyncIterator[None]:
    """Forwards steering messages to the agent while the block runs.

    Each waits for a tool call's result, because Claude Code would move a running command into the background.
    """
    sending = asyncio.Lock()
    # The texts that the program has accepted, but will not read until its work is done.
    put_off: list[str] = []

    async def give(text: str, remark: str = "") -> bool:
        # The program does not wait for us, and may have begun another call while the text was fetched.
        await exchange.next_result()
        prompt = [{"type": "text", "text": text + remark}]
        params = {"sessionId": session_id, "prompt": prompt, "_meta": _ONLY_WHILE_WORKING}
        answered = exchange.answered
        async with sending:
            if (await program.ask_aside(METHOD, params, _ANSWER_S)).get("outcome") != "injected":
                return False
        exchange.stretch.steer()
        # A request from the program can still cross the text on its way.
        if dialect.puts_off_steering and exchange.asked > answered:
            exchange.forget_result()
            put_off.append(text)
        return True

    async def keep_giving() -> None:
        while await turn.steered():
            await exchange.next_result()
            if not await turn.pass_on_steering(give):
                return
            while put_off:
                await give(put_off.pop(), _AHEAD_OF_ITS_COPY)

    task = asyncio.create_task(keep_giving())
    try:
        yield
        # Wait for a send in progress: only the program's answer tells whether it has the text.
        await sending.acquire()
    finally:
        await cancel_and_wait(task)
