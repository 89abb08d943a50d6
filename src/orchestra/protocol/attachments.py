"""The link's method for attached files. A prompt lists them, and the host fetches what its agent can use."""

from pydantic import Field

from orchestra.protocol.history import Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Id


class ChunkQuery(Wire):
    generation: Id
    attachment: Id
    number: int = Field(0, ge=0, lt=2**31, description="The chunk's index. Ask for each until the file is complete")
    picture: bool = Field(False, description="Return the image's whole scaled copy instead: a PNG or a JPEG")


class Chunk(Wire):
    base64: str = Field(description="The chunk's bytes. Empty past the end of the file")


# From host to server. Refused for a retired generation, and for a file that is in no message of its channel.
READ_ATTACHMENT = RpcRequest("attachment.read", ChunkQuery, Chunk)
