"""The provider-independent interface to a model: its query, its errors and its address."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from orchestra.core.network.search import WebSource
from orchestra.host.runners.interface import RunnerReply, TurnFailed
from orchestra.host.runners.model.addresses import base_url as base_url
from orchestra.protocol.history import Content
from orchestra.protocol.models import ListedModel
from orchestra.protocol.turns import ToolOffer, Usage

XAI_CONVERSATION = "x-grok-conv-id"


class RetryableError(TurnFailed):
    """A request failed in a way that may pass, so the same request can be tried again.

    `fault` is the server's message if it reported an internal error rather than overload.
    """

    def __init__(
        self, cause: str, retry_after_s: float | None = None, fault: str = "", *, is_rate_limit: bool = False
    ) -> None:
        super().__init__(cause)
        self.retry_after_s, self.fault, self.is_rate_limit = retry_after_s, fault, is_rate_limit


class ContextOverflow(TurnFailed):
    """The request is too large for the model."""


class BodyTooLarge(ContextOverflow):
    """The request has too many bytes, rather than too many tokens."""


class OllamaUsage(Usage):
    """The usage of a response that has Ollama's fingerprint, which gateways pass on."""


@dataclass(frozen=True)
class ModelQuery:
    preamble: str
    tools: Sequence[ToolOffer]
    history: Sequence[Content]
    # The attached images to show to the model, by attachment id.
    pictures: Mapping[int, bytes] = field(default_factory=dict)


class ModelEndpoint(Protocol):
    async def ask(self, question: ModelQuery, write: Callable[[str], None]) -> RunnerReply:
        """Makes one request, without retries, and streams its text to `write`.

        Raises `TurnFailed` unless it completes.
        """

    async def aclose(self) -> None: ...


@dataclass(frozen=True)
class Findings:
    """What a model reports of a web search."""

    report: str
    sources: Sequence[WebSource]
    # The provider's code for a search that failed inside a response.
    error: str = ""


OnUsage = Callable[[Usage], None]


class SearchEndpoint(Protocol):
    async def search(self, query: str, on_usage: OnUsage) -> Findings:
        """Searches without retries, and passes on each finished request's usage. Raises `TurnFailed` if one fails."""

    async def aclose(self) -> None: ...


@dataclass(frozen=True)
class FoundWindow:
    """The size of a model's context window, and who says so. `runner` is the runner's own `context_tokens`."""

    tokens: int
    source: Literal["runner", "ollama", "vllm", "llama.cpp", "provider", "table", "default"]
    # The provider did not answer, and may know better later.
    is_provisional: bool = False


class ModelCatalog(Protocol):
    """Asks a provider about its models."""

    async def models(self) -> list[ListedModel]:
        """Raises `TurnFailed` if the provider gives no list."""

    async def window(self) -> FoundWindow:
        """Returns the best that is known of the runner's model. It raises nothing."""

    async def ollama_window(self) -> int | None:
        """Returns the window with which Ollama is running the model now, or None if there is no such answer."""

    async def aclose(self) -> None: ...
