"""The link's methods that make a host delete its copies of erased text, or a deleted agent's files."""

from pydantic import Field

from orchestra.protocol.history import Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import ChannelName, Empty


class Forget(Wire):
    """Tells a host to delete a channel's inboxes, transcripts and coding agents' sessions, once no generation runs."""

    channel: ChannelName
    whole: bool = Field(False, description="Also delete the channel's generation folders")
    keeps_jobs: bool = Field(
        False, description="Keep the journals of the channel's ended jobs, and its checks' results"
    )
    texts: list[str] = Field(
        [], description="Texts to mask in job journals, checks' results and copies of attached files"
    )
    files: list[int] = Field([], description="The attachments whose copies to delete from the workspace")


# From server to host.
FORGET = RpcRequest("channel.forget", Forget, Empty)


class ForgetAgent(Wire):
    """Tells a host to delete an agent's homes, sign-in, sessions and generation folders, once no generation runs."""

    agent: str = Field(pattern=r"^[a-z][a-z0-9_-]*$")


# From server to host.
FORGET_AGENT = RpcRequest("agent.forget", ForgetAgent, Empty)
