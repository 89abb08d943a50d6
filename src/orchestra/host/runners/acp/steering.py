"""Gives a working coding agent what a human has written, through the `_session/steering` extension."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from orchestra.host.runners.acp.exchange import Exchange
from orchestra.host.runners.acp.program import AgentProgram
from orchestra.host.runners.interface import Turn

METHOD = "_session/steering"
# Without this, an agent that has just finished would start a turn that nobody listens to.
_ONLY_WHILE_WORKING = {"steering": {"idleBehavior": "promptRequired"}}
_ANSWER_S = 10.0


@asynccontextmanager
async def steering(turn: Turn, program: AgentProgram, session_id: str, exchange: Exchange) -> AsyncIterator[None]:
    """Waits for a tool's result each time, since Claude Code would push a running command into the background."""
    giving = asyncio.Lock()

    async def give(text: str) -> bool:
        params = {"sessionId": session_id, "prompt": [{"type": "text", "text": text}], "_meta": _ONLY_WHILE_WORKING}
        if is_taken := (await program.ask_aside(METHOD, params, _ANSWER_S)).get("outcome") == "injected":
            exchange.stretch.steer()
        return is_taken

    async def keep_giving() -> None:
        while await turn.steered():
            await exchange.next_result()
            async with giving:
                if not await turn.pass_on_steering(give):
                    return

    task = asyncio.create_task(keep_giving())
    try:
        yield
        # Only the program's answer tells whether it has the text.
        await giving.acquire()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
