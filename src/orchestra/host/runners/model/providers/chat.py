"""Code shared by the providers that use streamed Chat Completions."""

import json
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from functools import cached_property
from typing import Any

import httpx2
from openai import AsyncOpenAI
from openai.resources.chat import AsyncChat, AsyncCompletions
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDelta, ChoiceDeltaToolCall
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.profiles.openai import OpenAIModelProfile

from orchestra.host.runners.model.call_deltas import CallAssembly, CallDelta
from orchestra.host.runners.model.endpoint import XAI_CONVERSATION
from orchestra.host.runners.model.failures import require_bounded
from orchestra.host.runners.model.providers.access import PLACEHOLDER_KEY

PROFILE = OpenAIModelProfile(
    # Otherwise a stream that just stops would count as a finished reply.
    openai_chat_streaming_requires_finish_reason=True,
    # Some servers put the running total in every chunk. For the rest, the last total is the only one.
    openai_chat_streaming_repeats_usage_totals=True,
    # Tags that no model writes. pydantic-ai would also cut an answer that starts by naming <think>, so
    # `core/model_output/reasoning.py` separates reasoning instead.
    thinking_tags=("\0think\0", "\0/think\0"),
)
_PLAIN_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}
# Each delta adds this much toward the size limit, so that an endless run of empty calls reaches it too.
_DELTA_CHARS = 4


class _Completions(AsyncCompletions):
    """Sends the messages as `extra_body`, which makes the same request.

    They are plain JSON already, and the SDK would walk each against its types again in every request.
    """

    async def create(self, *, messages: Iterable[object], extra_body: Any = None, **options: Any) -> Any:
        return await super().create(
            messages=[], extra_body={"messages": list(messages), **(extra_body or {})}, **options
        )


class _Chat(AsyncChat):
    def __init__(self, client: AsyncOpenAI) -> None:
        super().__init__(client)
        self._plain_completions = _Completions(client)

    @property
    def completions(self) -> AsyncCompletions:
        return self._plain_completions


class _Client(AsyncOpenAI):
    @cached_property
    def chat(self) -> AsyncChat:
        return _Chat(self)


def sdk_client(url: str, http: httpx2.AsyncClient) -> AsyncOpenAI:
    """Returns an OpenAI client for another provider's server. It sends none of the host's OPENAI_* settings."""

    async def keep_only_our_headers(request: httpx2.Request) -> None:
        # The SDK adds an organisation, a project and custom headers from OPENAI_* variables. Those are for OpenAI.
        for name in set(request.headers) - _PLAIN_HEADERS - {XAI_CONVERSATION}:
            del request.headers[name]

    http.event_hooks["request"].append(keep_only_our_headers)
    return _Client(api_key=PLACEHOLDER_KEY, base_url=url, http_client=http, max_retries=0)


async def mended(
    chunks: AsyncIterable[ChatCompletionChunk], parameters: ModelRequestParameters
) -> AsyncIterator[ChatCompletionChunk]:
    """Removes the tool call deltas from a stream, and yields the assembled calls in one last chunk."""
    assembly = CallAssembly([tool.name for tool in parameters.function_tools])
    carrier, size = None, 0
    async for chunk in chunks:
        if chunk.choices:
            choice = chunk.choices[0]
            # pydantic-ai does not read the finish reason of a choice that has no delta.
            choice.delta = choice.delta or ChoiceDelta()
            for delta in choice.delta.tool_calls or []:
                piece, carrier = _piece(delta), chunk
                require_bounded(size := size + len(piece.name) + len(piece.arguments) + _DELTA_CHARS)
                assembly.add(piece)
            choice.delta.tool_calls = None
        yield chunk
    if carrier is not None:
        choice = carrier.choices[0]
        delta_of_calls = type(choice.delta)()
        delta_of_calls.tool_calls = [_whole(index, call) for index, call in enumerate(assembly.calls)]
        choice = choice.model_copy(update={"delta": delta_of_calls, "finish_reason": None})
        yield carrier.model_copy(update={"choices": [choice], "usage": None})


def _piece(delta: ChoiceDeltaToolCall) -> CallDelta:
    # The SDK does not validate chunks, so a field holds whatever the server sent.
    name = delta.function.name if delta.function else None
    arguments: object = delta.function.arguments if delta.function else None
    if not isinstance(arguments, str):
        arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
    return CallDelta(delta.index, str(delta.id or ""), str(name or ""), arguments, dict(delta.model_extra or {}))


def _whole(index: int, call: CallDelta) -> ChoiceDeltaToolCall:
    # pydantic-ai drops a call that has no name. With one, the model is told of its mistake.
    function = {"name": call.name or "unnamed", "arguments": call.arguments}
    fields = {"index": index, "id": call.id or None, "type": "function", "function": function}
    return ChoiceDeltaToolCall.construct(None, **(call.extras | fields))
