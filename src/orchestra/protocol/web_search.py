"""The link's method for a request that the `web_search` tool has made to the agent's provider."""

from pydantic import Field

from orchestra.protocol.history import Text, Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Ack, Report, Usage


class FoundPage(Wire):
    url: Text
    title: Text = ""


class SearchReport(Report):
    """Ends a search, and frees the turn's place at its provider. The call's result is reported after it."""

    usages: list[Usage] = Field([], max_length=10, description="Of each request that the provider answered")
    was_cut_off: bool = Field(False, description="The provider had begun the request, so its cost is unknown")
    sources: list[FoundPage] = Field([], description="To show with the turn's reply")


# From host to server, numbered.
SEARCH = RpcRequest("turn.search", SearchReport, Ack)
