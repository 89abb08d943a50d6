"""The kinds of model provider, and the settings that a provider shares with a runner that holds its own key."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from orchestra.core.errors import FieldError
from orchestra.protocol.programs import Strict, WebAddress

ProviderKind = Literal[
    "anthropic", "openai", "google", "xai", "openrouter", "azure", "bedrock", "vertex", "openai-compatible"
]
PROVIDER_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")


@dataclass(frozen=True)
class KindDefaults:
    label: str
    # The variable on the host that holds the key when the settings name none.
    key_variable: str | None
    needs_key: bool = True
    needs_base_url: bool = False


KINDS: dict[ProviderKind, KindDefaults] = {
    "anthropic": KindDefaults("Anthropic", "ANTHROPIC_API_KEY"),
    "openai": KindDefaults("OpenAI", "OPENAI_API_KEY"),
    "google": KindDefaults("Google Gemini", "GOOGLE_API_KEY"),
    "xai": KindDefaults("xAI", "XAI_API_KEY"),
    "openrouter": KindDefaults("OpenRouter", "OPENROUTER_API_KEY"),
    "azure": KindDefaults("Azure OpenAI", "AZURE_OPENAI_API_KEY", needs_base_url=True),
    # Without a key, these two use the cloud credentials of the host.
    "bedrock": KindDefaults("Amazon Bedrock", "AWS_BEARER_TOKEN_BEDROCK", needs_key=False),
    "vertex": KindDefaults("Google Vertex AI", None, needs_key=False),
    "openai-compatible": KindDefaults("OpenAI-compatible", None, needs_key=False, needs_base_url=True),
}
# The kinds whose own web search serves the `web_search` tool.
SEARCHING_KINDS: tuple[ProviderKind, ...] = ("anthropic", "openai", "google", "openrouter")

_Rate = Annotated[float, Field(ge=0, le=1_000_000, allow_inf_nan=False)]


class Price(Strict):
    """What a model costs, in dollars per million tokens."""

    input: _Rate
    output: _Rate
    cached: _Rate | None = Field(None, description="For input that is read from the cache. By default as `input`")


class ApiAccess(Strict):
    """The address of a provider's API, and the key for it."""

    base_url: WebAddress | None = None
    api_key: str | None = Field(None, max_length=4000, repr=False, description="Stored encrypted, never returned")
    api_key_env: str | None = Field(None, max_length=200, description="A variable in the host's environment")

    @field_validator("base_url", "api_key", "api_key_env", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: Any) -> Any:
        return (value.strip() or None) if isinstance(value, str) else value

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: str | None) -> str | None:
        if key is not None and not (key.isascii() and key.isprintable()):
            raise ValueError("has a line break or a character that is not ASCII; paste it again")
        return key

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not (name.isascii() and name.isidentifier()):
            raise FieldError(
                "must be the name of an environment variable; a key itself goes in api_key",
                "",
                "must be the name of an environment variable, and not the key itself",
            )
        return name

    @model_validator(mode="after")
    def _one_key(self) -> Self:
        if self.api_key and self.api_key_env:
            raise FieldError("give api_key or api_key_env, not both", "api_key_env", "give this or a key, not both")
        return self
