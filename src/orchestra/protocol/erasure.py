"""The link's methods that make a host delete its copies: of erased text, or of a deleted agent."""

from pydantic import Field

from orchestra.protocol.history import Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import ChannelName, Empty


class Forget(Wire):
    """Deletes a channel's inboxes, transcripts and coding agents' sessions, once none of its generations lives."""

    channel: ChannelName
    whole: bool = Field(False, description="Its generations' folders go too")
    keeps_jobs: bool = Field(False, description="Its ended jobs' journals stay")
    texts: list[str] = Field([], description="To overwrite in its jobs' journals and its copies of attached files")
    files: list[int] = Field([], description="The attachments whose copies in the workspace go")


# From server to host.
FORGET = RpcRequest("channel.forget", Forget, Empty)


class ForgetAgent(Wire):
    """Deletes an agent's homes, sign-in, sessions and generations' folders, once none of its generations lives."""

    agent: str = Field(pattern=r"^[a-z][a-z0-9_-]*$")


# From server to host.
FORGET_AGENT = RpcRequest("agent.forget", ForgetAgent, Empty)
