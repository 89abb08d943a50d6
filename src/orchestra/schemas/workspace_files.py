"""The requests and responses for browsing a workspace."""

from typing import Literal

from pydantic import Field

from orchestra.core.files.paths import PATH_CHARS
from orchestra.protocol.workspace_files import FOLDER_ENTRIES, EntryKind
from orchestra.schemas.requests import Paging, Query
from orchestra.schemas.views import Page, View

WorkspacePresence = Literal["present", "not_made", "freed"]


class FilePath(Query):
    path: str = Field(max_length=PATH_CHARS, description="The `path` of an item in a listing")


class FolderPaging(Paging):
    path: str = Field("", max_length=PATH_CHARS, description="The `path` of a folder. By default, the workspace's top")


class FileView(View):
    name: str = Field(description=r"A byte that is not UTF-8 is spelled as in `\xe9`")
    path: str = Field(description="From the top of the workspace")
    kind: EntryKind = Field(description="A `link` is never followed. `other` is a FIFO or a socket")
    size: int | None = Field(description="In bytes. Null unless it is a file")


class FolderView(Page[FileView]):
    workspace: WorkspacePresence = Field(description="Unless it is `present`, there are no items")
    total: int = Field(description="The items on all pages")
    is_cut: bool = Field(description=f"The folder has over {FOLDER_ENTRIES:,} entries, and only so many are listed")
