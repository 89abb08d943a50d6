"""The link's method for an agent that was deleted."""

from pydantic import Field

from orchestra.protocol.history import Wire
from orchestra.protocol.messages import Empty
from orchestra.protocol.rpc import Request


class ForgetAgent(Wire):
    """Deletes an agent's homes, sign-in, sessions and generations' folders, once none of its generations lives."""

    agent: str = Field(pattern=r"^[a-z][a-z0-9_-]*$")


# From server to host.
FORGET_AGENT = Request("agent.forget", ForgetAgent, Empty)
