"""The `web_search` tool, which asks the agent's own provider. No failure of a search fails the turn."""

import asyncio

from orchestra.host.runners.interface import NO_USAGE, TurnContext, TurnFailed
from orchestra.host.runners.model.connection import connect_to_search, find_key
from orchestra.host.runners.model.endpoint import Findings, RetryableError, SearchEndpoint
from orchestra.host.runners.model.queued_endpoint import await_place
from orchestra.host.tools.results import ToolFailed, ToolOutcome
from orchestra.protocol.runners import ModelOrder, RunnerOrder
from orchestra.protocol.turns import Usage
from orchestra.protocol.web_search import FoundPage

SEARCH_S = 180
_GO_ON = "Go on without it, and say that you could not search."


class WebSearch:
    """Makes one generation's searches, one at a time, since a turn has only one place at its provider."""

    def __init__(self, runner: RunnerOrder) -> None:
        self._runner = runner
        self._endpoint: SearchEndpoint | None = None
        self._lock = asyncio.Lock()
        # The last turn in which the provider refused to search. It is not asked again in that turn.
        self._refused_in: int | None = None

    async def run(self, query: str, turn: TurnContext) -> ToolOutcome:
        if not isinstance(settings := self._runner, ModelOrder):
            raise ToolFailed("Only a model can search the web.")
        async with self._lock:
            if self._refused_in == turn.wake.turn:
                raise ToolFailed(f"Your provider has already refused to search in this turn. {_GO_ON}")
            try:
                findings = await self._search(settings, query, turn)
            except TurnFailed as failure:
                raise ToolFailed(await self._explain(failure, turn)) from None
        # Without a source, the text is from the model's memory, as when a gateway has dropped the search tool.
        if not findings.sources:
            cause = f"failed ({findings.error})" if findings.error else "gave no sources"
            raise ToolFailed(f"The search {cause}. Try other words once, or say that you found nothing.")
        listed = (f"- {source['title'] or 'Untitled'}: {source['url']}" for source in findings.sources)
        return ToolOutcome("\n".join([findings.report, "", "Sources:", *listed]).lstrip())

    async def aclose(self) -> None:
        if self._endpoint is not None:
            await self._endpoint.aclose()

    async def _search(self, settings: ModelOrder, query: str, turn: TurnContext) -> Findings:
        """Searches, and reports each request however it ends, which charges it and frees its place."""
        self._endpoint = self._endpoint or await connect_to_search(settings, find_key(settings))
        usages, sources, was_cut_off = list[Usage](), list[FoundPage](), False
        try:
            await await_place(settings, turn)
            # This stays true only if the request is cancelled or takes too long.
            was_cut_off = True
            async with asyncio.timeout(SEARCH_S):
                findings = await self._endpoint.search(query, usages.append)
            sources, was_cut_off = [FoundPage(**source) for source in findings.sources], False
            return findings
        except TimeoutError:
            raise RetryableError(f"{settings.model} took more than {SEARCH_S} seconds") from None
        except TurnFailed as failure:
            usages += [failure.usage] if failure.usage != NO_USAGE else []
            was_cut_off = failure.was_cut_off
            raise
        finally:
            turn.searched(usages, sources, was_cut_off=was_cut_off)

    async def _explain(self, failure: TurnFailed, turn: TurnContext) -> str:
        """Returns what to tell the agent. The channel is told of the first refusal, which may need an admin."""
        if isinstance(failure, RetryableError) or failure.usage != NO_USAGE or failure.was_cut_off:
            return f"The search failed: {failure}. Try once more, or say that you could not search."
        if self._refused_in is None:
            await turn.note(f"cannot search the web, and goes on without it: {failure}")
        self._refused_in = turn.wake.turn
        return f"Your provider refused to search: {failure}. {_GO_ON}"
