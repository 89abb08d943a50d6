"""The results of a project's checks, and the link's methods by which a host learns what it must not publish."""

from pydantic import Field

from orchestra.protocol.history import Text, Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Id

SEARCH_BYTES = 1024**2


class CheckResult(Wire):
    """How one of a project's checks ended, in a clean checkout of one commit."""

    name: Text
    commit: Text
    passed: bool
    exit_code: int | None = Field(description="Null if it ran out of time, or `setup` failed before it")
    output: Text = Field(description="The end of what it wrote, with secrets masked")


class SecretsQuery(Wire):
    generation: Id


class SecretVariables(Wire):
    """The variables from which the agents of a host's pool take secrets. Only the host has their values."""

    keys: list[str] = Field([], description="Those that hold an API key")
    passed: list[str] = Field([], description="Those that agents' programs inherit")


class SearchQuery(SecretsQuery):
    base64: str = Field(max_length=2 * SEARCH_BYTES, repr=False, description="A part of what would be published")


class FoundSecrets(Wire):
    spellings: list[str] = Field([], repr=False, description="The parts of the data that spell a secret")


# From host to server. Both are refused for a generation that is not the host's.
READ_SECRET_VARIABLES = RpcRequest("secrets.variables", SecretsQuery, SecretVariables)
SEARCH_SECRETS = RpcRequest("secrets.search", SearchQuery, FoundSecrets)
