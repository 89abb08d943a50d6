"""Runner settings and coding-agent presets, shared by crew files, the API and the link."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, JsonValue, Tag, field_validator, model_validator

from orchestra.core import limits
from orchestra.core.errors import FieldError
from orchestra.core.names import did_you_mean
from orchestra.protocol.programs import Program, Strict, WebAddress

# Each provider, and the variable on the host that holds its key when the runner names none.
PROVIDERS: dict[str, str | None] = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "google": "GOOGLE_API_KEY",
    "xai": "XAI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "openai-compatible": None,
}
DEFAULT_CONTEXT_TOKENS = 128_000

Preset = Literal["claude", "codex", "gemini", "opencode"]
PRESET_NAMES: dict[Preset, str] = {
    "claude": "Claude Code",
    "codex": "Codex",
    "gemini": "Gemini CLI",
    "opencode": "OpenCode",
}


class ModelRunner(Strict):
    """A model behind a provider's API, in a tool loop."""

    kind: Literal["model"]
    model: str = Field(max_length=300, description="PROVIDER:NAME")
    base_url: WebAddress | None = None
    api_key: str | None = Field(None, max_length=4000, repr=False, description="Stored encrypted, never returned")
    api_key_env: str | None = Field(None, max_length=200, description="A variable in the host's environment")
    context_tokens: int | None = Field(None, ge=512, le=10_000_000)

    @property
    def provider(self) -> str:
        return self.model.partition(":")[0]

    @property
    def model_name(self) -> str:
        return self.model.partition(":")[2]

    @field_validator("base_url", "api_key", "api_key_env", mode="before")
    @classmethod
    def _blank_is_unset(cls, value: Any) -> Any:
        return (value.strip() or None) if isinstance(value, str) else value

    @field_validator("model")
    @classmethod
    def _provider_and_name(cls, model: str) -> str:
        provider, _, name = (part.strip() for part in model.partition(":"))
        provider, known = provider.lower(), ", ".join(PROVIDERS)
        if not name:
            raise ValueError(f"write {model!r} as PROVIDER:NAME; the providers are {known}")
        if provider not in PROVIDERS:
            raise ValueError(f"unknown provider {provider!r}{did_you_mean(provider, PROVIDERS)}; use one of {known}")
        return f"{provider}:{name}"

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
    def _consistent(self) -> Self:
        if self.provider == "openai-compatible" and not self.base_url:
            raise FieldError("the provider openai-compatible needs a base_url", "base_url", "this provider needs one")
        if self.api_key and self.api_key_env:
            raise FieldError("give api_key or api_key_env, not both", "api_key_env", "give this or a key, not both")
        return self


class AcpRunner(Program):
    """A coding agent that speaks the Agent Client Protocol. With a preset, `command` replaces only its program."""

    kind: Literal["acp"]
    preset: Preset | None = None
    silence_s: float = Field(
        15 * 60, ge=1, le=24 * 3600, description="It has hung after this long with no word, and no human to wait for"
    )

    @field_validator("preset", mode="before")
    @classmethod
    def _as_typed(cls, preset: Any) -> Any:
        return preset.strip().lower() if isinstance(preset, str) else preset

    @model_validator(mode="after")
    def _names_a_program(self) -> Self:
        if not self.preset and not self.command:
            message = f"give a preset ({', '.join(PRESET_NAMES)}) or a command"
            raise FieldError(message, "command", "is required for another program")
        return self


class ScriptStep(Strict):
    """A scripted reply that takes its time or calls a tool. After a call, the next reply follows in the same turn."""

    text: str = Field("", max_length=limits.MESSAGE_CHARS)
    wait_s: float = Field(0, ge=0, le=3600, description="The text is streamed over this many seconds")
    tool: str | None = Field(None, max_length=100)
    arguments: dict[str, JsonValue] = Field({})


ScriptReply = Annotated[
    Annotated[str, Field(max_length=limits.MESSAGE_CHARS), Tag("<text>")] | Annotated[ScriptStep, Tag("<table>")],
    Discriminator(lambda reply: "<table>" if isinstance(reply, dict | ScriptStep) else "<text>"),
]


class ScriptRunner(Strict):
    """Answers with its replies in rotation. For tours, tests and benchmarks."""

    kind: Literal["script"]
    replies: list[ScriptReply] = Field(min_length=1)


Runner = Annotated[ModelRunner | AcpRunner | ScriptRunner, Field(discriminator="kind")]


def context_window(runner: Runner) -> int:
    """Returns the number of tokens that a request to this runner may hold."""
    stated = runner.context_tokens if isinstance(runner, ModelRunner) else None
    return stated or DEFAULT_CONTEXT_TOKENS


@dataclass(frozen=True)
class PresetProgram:
    program: str
    arguments: tuple[str, ...]
    # The npm package. Its version is pinned, because on an older Node an unpinned install takes a far older release.
    package: str
    # The arguments with which the same program runs the vendor's sign-in.
    sign_in: tuple[str, ...]

    @property
    def install(self) -> str:
        return f"npm install -g {self.package}"


PRESETS: dict[Preset, PresetProgram] = {
    "claude": PresetProgram(
        "claude-agent-acp", (), "@agentclientprotocol/claude-agent-acp@0.117.1", ("--cli", "auth", "login")
    ),
    # From 2.14 this package needs Node 22.15, and Debian ships Node 20.
    "codex": PresetProgram("codex-acp", (), "@agentclientprotocol/codex-acp@2.13.0", ("cli", "login")),
    # Gemini CLI has no sign-in command: it asks when it starts.
    "gemini": PresetProgram("gemini", ("--acp",), "@google/gemini-cli@0.72.0", ()),
    "opencode": PresetProgram("opencode", ("acp",), "opencode-ai@1.19.5", ("auth", "login")),
}
