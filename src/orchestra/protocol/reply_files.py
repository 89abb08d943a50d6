"""The link's methods by which a host hands the server a workspace file for a turn's reply.

They are not numbered reports, so a large file holds up no other call of its turn. Each may be sent again. The message
of a refusal is for the agent.
"""

from pydantic import Field

from orchestra.protocol.history import Text, Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import Attempt, Empty, Id


class NewFile(Attempt):
    path: Text = Field(min_length=1, max_length=4096, description="From the workspace's root, with links resolved")
    name: Text = Field(min_length=1, max_length=4096, description="The last part of the path that the agent gave")
    size: Id
    is_for_link: bool = Field(False, description="It is posted only if `turn.end` has a link to it")


class BegunFile(Wire):
    attachment: Id
    chunk_bytes: int = Field(
        ge=0, description="The size of each chunk but the last. 0 if the turn has the file already"
    )


class TurnFile(Attempt):
    attachment: Id


class FileChunk(TurnFile):
    number: int = Field(ge=0, lt=2**31, description="The chunk's index. Send each after the one before it is answered")
    base64: str


BEGIN_FILE = RpcRequest("file.begin", NewFile, BegunFile)
WRITE_FILE = RpcRequest("file.write", FileChunk, Empty)
FINISH_FILE = RpcRequest("file.finish", TurnFile, Empty)
