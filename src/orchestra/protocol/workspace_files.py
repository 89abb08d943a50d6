"""The link's methods by which people browse a workspace. The host keeps nothing between two of them."""

from typing import Literal

from pydantic import Base64Bytes, Field

from orchestra.core import limits
from orchestra.protocol.history import Text, Wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.protocol.turns import ChannelName

# The most entries that are read of one folder.
FOLDER_ENTRIES = 20_000
# A download crosses the link in parts of this size, so that other frames pass between them.
PART_BYTES = 256 * 1024
# Each part comes with this much of the next, so that both ends see a secret that lies across the two.
OVERLAP_BYTES = 16 * 1024

EntryKind = Literal["folder", "file", "link", "other"]
# Why a path was not read.
PathFault = Literal["missing", "link", "not_a_folder", "not_a_file", "unreadable", "changed", "secret"]


class PathQuery(Wire):
    channel: ChannelName
    path: str = Field(description="From the top of the workspace, spelled as in a listing")
    with_attachments: bool = Field(description="Whether the reader may see the copies of attachments from every lane")
    secrets: list[str] = Field([], repr=False, description="Secrets to keep out of the answer")
    passed_variables: list[str] = Field([], description="The host's variables whose values to keep out too")


class FolderQuery(PathQuery):
    after: int = Field(ge=0)
    limit: int = Field(ge=1, le=limits.PAGE)


class PartQuery(PathQuery):
    offset: int = Field(0, ge=0)
    version: str | None = Field(None, description="That of the first part. The fault is `changed` if it is another now")


class PathAnswer(Wire):
    fault: PathFault | None = None


class FolderEntry(Wire):
    name: Text
    kind: EntryKind
    size: int | None = Field(ge=0)


class Folder(PathAnswer):
    entries: list[FolderEntry] = Field([], description="One page. Folders come first, and then it is by name")
    total: int = 0
    is_cut: bool = Field(False, description="The folder has more entries than were read")


class FileStart(PathAnswer):
    size: int = Field(0, ge=0)
    version: Text = ""
    is_image: bool = False
    text: Text | None = Field(None, description="Its start, masked. Null unless it is UTF-8 or what its mark says")


class FilePart(PathAnswer):
    size: int = Field(0, ge=0, description="Of the whole file")
    version: Text = ""
    # It is not a string, because the server masks those, which would change the file.
    data: Base64Bytes = Field(b"", repr=False, description="The part, and the overlap with the next")


# From server to host.
LIST_FOLDER = RpcRequest("workspace.list", FolderQuery, Folder)
PREVIEW_FILE = RpcRequest("workspace.preview", PathQuery, FileStart)
READ_PART = RpcRequest("workspace.read", PartQuery, FilePart)
