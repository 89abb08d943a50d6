"""A model as the tool loop sees it, whoever provides it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from orchestra.host.runners.interface import RunnerReply, TurnFailed
from orchestra.protocol.history import Content
from orchestra.protocol.runners import ModelRunner
from orchestra.protocol.turns import ToolOffer

# Always stated, or the SDKs would send the key to wherever OPENAI_BASE_URL and its like point.
_BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "google": "https://generativelanguage.googleapis.com",
    "xai": "https://api.x.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}
XAI_CONVERSATION = "x-grok-conv-id"


class RetryableError(TurnFailed):
    """The same request may work later. `fault` is what a server said that blamed itself, and not its load."""

    def __init__(self, cause: str, retry_after_s: float | None = None, fault: str = "") -> None:
        super().__init__(cause)
        self.retry_after_s, self.fault = retry_after_s, fault


class ContextOverflow(TurnFailed):
    """The request is too large for the model."""


@dataclass(frozen=True)
class ModelQuery:
    preamble: str
    tools: Sequence[ToolOffer]
    history: Sequence[Content]
    # The images among its prompts' attachments that the model is to see, by id.
    pictures: Mapping[int, bytes] = field(default_factory=dict)


class ModelEndpoint(Protocol):
    async def ask(self, question: ModelQuery, write: Callable[[str], None]) -> RunnerReply:
        """One request, never retried. Returns a whole response or raises `TurnFailed`."""

    async def aclose(self) -> None: ...


def base_url(settings: ModelRunner) -> str:
    return settings.base_url or _BASE_URLS[settings.provider]
