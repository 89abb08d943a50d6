"""How a host that is shutting down gets to finish its turns."""

from orchestra.protocol.messages import Empty
from orchestra.protocol.rpc import Request

# From host to server, before `goodbye`. The host gets no new turns, and is answered once it has none worth waiting for.
LEAVING = Request("leaving", Empty, Empty)
