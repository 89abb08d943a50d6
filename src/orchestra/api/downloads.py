"""A file that is sent in pieces, each read only once the client has taken the one before."""

from starlette.responses import StreamingResponse
from starlette.types import Send

from orchestra.core.errors import Refusal
from orchestra.store.outages import outage_of


class Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """After a refusal the body is left unfinished, so no client takes a part of the file for all of it."""
        try:
            await super().stream_response(send)
        except Exception as error:
            if not isinstance(error, Refusal) and not outage_of(error):
                raise
