"""Any server that speaks streamed Chat Completions: xAI, Ollama, vLLM, llama.cpp."""

from collections.abc import AsyncIterable

import httpx2
from openai.types.chat import ChatCompletionChunk
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

from orchestra.host.runners.model.providers import chat
from orchestra.host.runners.model.providers.bent_events import mend_events
from orchestra.protocol.runners import ModelRunner


class _Stream(OpenAIStreamedResponse):
    def validate_chunks(self) -> AsyncIterable[ChatCompletionChunk]:
        return chat.mended(super().validate_chunks(), self.model_request_parameters)


class _Model(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream


def build(settings: ModelRunner, url: str, key: str | None, http: httpx2.AsyncClient) -> Model:
    if settings.provider == "openai-compatible":
        http.event_hooks["response"].append(mend_events)
    is_xai = settings.provider == "xai"
    # xAI bills reasoning tokens as output, but leaves them out of completion_tokens.
    profile = chat.PROFILE | OpenAIModelProfile(openai_chat_completion_tokens_omit_reasoning=is_xai)
    provider = OpenAICompatibleProvider(
        # The price table's name for xAI.
        "x-ai" if is_xai else settings.provider,
        openai_client=chat.sdk_client(url, key, http),
        profile=profile,
    )
    return _Model(settings.model_name, provider=provider)
