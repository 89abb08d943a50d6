"""The results of a project's checks, and the link's method by which a host learns what it must not publish."""

from pydantic import Field

from orchestra.protocol.history import Text, Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Id


class CheckResult(Wire):
    """How one of a project's checks ended, in a clean checkout of one commit."""

    name: Text
    commit: Text
    passed: bool
    exit_code: int | None = Field(description="Null if it ran out of time, or `setup` failed before it")
    output: Text = Field(description="The end of what it wrote, with secrets masked")


class SecretsQuery(Wire):
    generation: Id


class PoolSecrets(Wire):
    """The secrets of all the agents that a host's pool runs. A host is sent each of them when that agent starts."""

    secrets: list[str] = Field([], repr=False)
    key_variables: list[str] = Field([], description="The host's variables that hold an API key")
    passed_variables: list[str] = Field([], description="The host's variables that agents' programs inherit")


# From host to server. Refused for a generation that is not the host's.
READ_SECRETS = RpcRequest("secrets.read", SecretsQuery, PoolSecrets)
