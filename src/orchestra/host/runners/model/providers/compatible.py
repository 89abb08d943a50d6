"""Builds a model for any server that speaks streamed Chat Completions: xAI, Ollama, vLLM, llama.cpp."""

import re
from collections.abc import AsyncIterator
from typing import cast, get_args

import httpx2
from openai.types.chat import ChatCompletionChunk
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings, OpenAIStreamedResponse
from pydantic_ai.profiles.grok import GrokModelProfile, grok_model_profile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from orchestra.host.runners.model.providers import chat
from orchestra.host.runners.model.providers.newer_models import known_like
from orchestra.host.runners.model.providers.options import options_of
from orchestra.host.runners.model.usage import OLLAMA_FINGERPRINT
from orchestra.protocol.runners import Effort, ModelOrder

_EMPTY = re.compile(rb"data:\s*")
_DONE = re.compile(rb"data: ?\[DONE\]\s*")
_FINISHED = re.compile(rb'"finish_reason"\s*:\s*"[^"]')
_STOP = b'data: {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}\n\n'


async def mend_events(response: httpx2.Response) -> None:
    """Wraps a response's body so that its events are repaired as they arrive. This is an httpx response hook."""
    if isinstance(response.stream, httpx2.AsyncByteStream) and "Content-Encoding" not in response.headers:
        response.stream = _Mended(response.stream)


class _Mended(httpx2.AsyncByteStream):
    """An event stream without empty keep-alive events, and with a finish reason before `[DONE]` if it had none.

    A stream that ends without `[DONE]` gets no finish reason, so it still counts as broken.
    """

    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        rest, has_finished = b"", False
        async for chunk in self._stream:
            *lines, rest = (rest + chunk).split(b"\n")
            mended = []
            for line in lines:
                has_finished = has_finished or bool(_FINISHED.search(line))
                if _DONE.fullmatch(line) and not has_finished:
                    mended.append(_STOP)
                if not _EMPTY.fullmatch(line):
                    mended.append(line + b"\n")
            yield b"".join(mended)
        yield rest

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Stream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        async for chunk in chat.mended(super().validate_chunks(), self.model_request_parameters):
            if chunk.system_fingerprint == OLLAMA_FINGERPRINT:
                self.provider_details = (self.provider_details or {}) | {"system_fingerprint": OLLAMA_FINGERPRINT}
            yield chunk


class _Model(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream


def build(settings: ModelOrder, url: str, http: httpx2.AsyncClient) -> Model:
    name, is_xai = settings.model_name, settings.provider_kind == "xai"
    if not is_xai:
        http.event_hooks["response"].append(mend_events)
    family = OpenAICompatibleProvider.model_profile(known_like(name)) or {}
    profile = chat.PROFILE | OpenAIModelProfile(
        # xAI bills reasoning tokens as output, but leaves them out of completion_tokens.
        openai_chat_completion_tokens_omit_reasoning=is_xai,
        # Ollama ignores max_completion_tokens, and OpenAI's reasoning models behind a gateway refuse max_tokens.
        openai_chat_supports_max_completion_tokens=is_xai or bool(family.get("openai_supports_reasoning")),
    )
    # "x-ai" is the price table's name for xAI.
    system = "x-ai" if is_xai else settings.provider_kind
    provider = OpenAICompatibleProvider(system, openai_client=chat.sdk_client(url, http), profile=profile)
    options = cast(OpenAIChatModelSettings, options_of(settings))
    # pydantic-ai sends `thinking` only to the models that it knows to reason.
    options.pop("thinking", None)
    if settings.effort and (effort := _grok_effort(name, settings.effort) if is_xai else settings.effort):
        options["openai_reasoning_effort"] = effort
    return _Model(name, provider=provider, settings=options)


def _grok_effort(name: str, wanted: Effort) -> Effort | None:
    """Returns the next effort up that a Grok model takes, or else its highest. Some models take none."""
    profile = cast(GrokModelProfile, grok_model_profile(known_like(name)) or {})
    efforts: tuple[Effort, ...] = get_args(Effort)
    taken = [effort for effort in efforts if effort in profile.get("grok_reasoning_efforts", ())]
    enough = [effort for effort in taken if efforts.index(effort) >= efforts.index(wanted)]
    return next(iter(enough or taken[-1:]), None)
