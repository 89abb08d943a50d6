"""The link's method for attached files. A prompt lists them, and the host fetches what its agent can use."""

from pydantic import Field

from orchestra.protocol.history import Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Id


class ChunkQuery(Wire):
    generation: Id
    attachment: Id
    number: int = Field(0, ge=0, lt=2**31, description="Ask for each in turn, until the file has its size")
    picture: bool = Field(False, description="An image's scaled copy instead, whole: a PNG or a JPEG")


class Chunk(Wire):
    base64: str = Field(description="Empty past the end")


# From host to server. Refused for a retired generation, and for a file that is not in a message of its channel.
READ_ATTACHMENT = RpcRequest("attachment.read", ChunkQuery, Chunk)
