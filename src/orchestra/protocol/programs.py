"""Settings for the programs and servers that a host starts or connects to for an agent."""

import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from orchestra.core.errors import FieldError
from orchestra.core.mcp_tools import MCP_TOOLS


class Strict(BaseModel):
    """The base of the settings that people write, which refuses unknown fields."""

    # A typo must be an error where people write these settings. The link overrides this with `extra="ignore"`.
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True, defer_build=True)


def _matching(pattern: str, complaint: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(complaint)
        return text

    return AfterValidator(check)


def _a_list(command: Any) -> Any:
    if isinstance(command, str):
        raise ValueError('must be a list of the program and its arguments, such as ["my-agent", "--acp"]')
    return command


def _web_address(url: str) -> str:
    parts = urlsplit(url := url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// address, such as http://localhost:11434/v1")
    if parts.username or parts.password:
        raise ValueError("must not hold a user name or password, because it is not stored as a secret")
    return url


WebAddress = Annotated[str, Field(max_length=2000), AfterValidator(_web_address)]
Argument = Annotated[str, Field(max_length=20_000), _matching(r"[^\0]*", "must not hold a NUL character")]
Command = Annotated[list[Argument], Field(min_length=1, max_length=200), BeforeValidator(_a_list)]
Variable = Annotated[str, _matching(r"[A-Za-z_][A-Za-z0-9_]{0,199}", "is not the name of an environment variable")]
HeaderName = Annotated[str, _matching(r"[A-Za-z0-9_-]{1,200}", "is not the name of a header")]
HeaderValue = Annotated[str, _matching(r"[ -~]{0,8000}", "has a line break or a character that is not ASCII")]
ServerName = Annotated[str, _matching(r"[a-z][a-z0-9-]{0,19}", "use 1 to 20 of a-z, 0-9 and -, starting with a letter")]
ToolName = Annotated[str, _matching(r"[^\0-\x1f]{1,300}", "use 1 to 300 characters on one line for each name")]
SECRET_FIELDS = frozenset({"env", "headers"})
_SECRETS = "Stored encrypted, and returned as null. A null keeps the stored value; the link never carries one"


class Program(Strict):
    command: Command | None = None
    env: dict[Variable, Argument | None] = Field({}, repr=False, max_length=100, description=_SECRETS)
    pass_env: list[Variable] = Field(
        [], max_length=100, description="Variables that it gets from the host's environment"
    )


class McpServer(Program):
    """A `command` that speaks MCP on its standard streams, or the `url` of a Streamable HTTP server."""

    url: WebAddress | None = None
    headers: dict[HeaderName, HeaderValue | None] = Field({}, repr=False, max_length=50, description=_SECRETS)
    tools: list[ToolName] | None = Field(
        None, min_length=1, max_length=MCP_TOOLS, description="The only tools that are offered. By default, all"
    )

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise FieldError("give either a command or a url", "command", "give either a command or an address")
        if (self.url and (self.env or self.pass_env)) or (self.command and self.headers):
            raise ValueError("env and pass_env go with a command, and headers with a url")
        return self
