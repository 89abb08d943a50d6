"""The link's methods for the connections that agents' programs make.

They are not numbered reports, because a job's programs outlive its generation. Repeating one changes nothing.
"""

from pydantic import Field

from orchestra.protocol.history import Text, Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Empty, Id


class HostQuery(Wire):
    generation: Id = Field(description="The generation that started the program. It may have been retired since")
    job: Id | None = Field(None, description="The job that the program belongs to, if any")
    host: Text = Field(min_length=1, max_length=1000, description="A name or an address, with any secret masked")


class HostCheck(HostQuery):
    """Asks whether a public host needs a card. The host asks about none that a `network` list names."""

    is_unlisted: bool = Field(description="False if `public` admits it")


class HostCheckAnswer(Wire):
    card: str = Field("", description="The action that a human must approve first. Empty if the host is admitted")


class VisitReport(HostQuery):
    """Reports that a program was let through to a host, or refused."""

    port: int = Field(gt=0, lt=65536)
    refusal: Text = Field("", description="The rule that it met. Empty if it was let through")
    is_background: bool = Field(False, description="A coding agent's program made it by itself, as for telemetry")


# From host to server.
CHECK_HOST = RpcRequest("network.check", HostCheck, HostCheckAnswer)
VISIT = RpcRequest("network.visit", VisitReport, Empty)
