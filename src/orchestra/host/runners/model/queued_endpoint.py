"""Makes a turn's requests to a named provider only when the server, which sees all hosts' requests, allows them."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from orchestra.host.runners.interface import RunnerReply, TurnContext
from orchestra.host.runners.model.endpoint import ModelEndpoint, ModelQuery, RetryableError
from orchestra.protocol.runners import ModelOrder

# A pause this short is not worth reporting as a retry.
_UNREPORTED_S = 1.0


class ProviderPaused(RetryableError):
    """The request was not sent, because the provider has answered another with a rate limit."""


async def await_place(settings: ModelOrder, turn: TurnContext) -> None:
    """Waits until a request may be sent. Raises `ProviderPaused` if a rate limit forbids that for a while."""
    name, is_limited = settings.provider_name, settings.max_concurrent is not None
    while name and (paused_s := await turn.await_provider(name, is_limited=is_limited)):
        if paused_s > _UNREPORTED_S:
            raise ProviderPaused(f"the provider {name} has limited the rate of requests", paused_s)
        await asyncio.sleep(paused_s)


@dataclass(frozen=True)
class QueuedEndpoint:
    endpoint: ModelEndpoint
    settings: ModelOrder
    turn: TurnContext

    async def ask(self, question: ModelQuery, write: Callable[[str], None]) -> RunnerReply:
        await await_place(self.settings, self.turn)
        return await self.endpoint.ask(question, write)

    async def aclose(self) -> None:
        await self.endpoint.aclose()
