"""The link's method for text that was redacted or deleted."""

from pydantic import Field

from orchestra.protocol.history import Wire
from orchestra.protocol.messages import ChannelName, Empty
from orchestra.protocol.rpc import Request


class Forget(Wire):
    """Deletes a channel's inboxes, transcripts and coding agents' sessions, once none of its generations lives."""

    channel: ChannelName
    whole: bool = Field(False, description="Its generations' folders go too")
    keeps_jobs: bool = Field(False, description="Its ended jobs' journals stay")
    texts: list[str] = Field([], description="To overwrite in its jobs' journals and its copies of attached files")
    files: list[int] = Field([], description="The attachments whose copies in the workspace go")


# From server to host.
FORGET = Request("channel.forget", Forget, Empty)
