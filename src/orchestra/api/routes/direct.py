"""The route that opens a direct conversation."""

from orchestra.actions.channels.direct import open_direct
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries import directory
from orchestra.schemas.views import ChannelView

route = Operations()


@route("POST", "/agents/{handle}/direct", 201, 200)
async def open_direct_conversation(call: ApiCall, handle: str) -> ChannelView:
    """Returns the caller's own channel with an agent. It answers 201 if it made one, and reopens a closed one."""
    name, is_new = await call.do(open_direct, handle)
    call.status = 201 if is_new else 200
    return await call.read_in(name, directory.channel_view)
