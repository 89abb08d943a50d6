"""A channel's Changes tab. It lists files at once, and loads a file's lines as it is unfolded."""

import asyncio
from itertools import islice

from pydantic import Field

from orchestra.api.operations import ApiCall
from orchestra.api.routes.projects import get_changes
from orchestra.core.errors import NotFound
from orchestra.core.names import tidy_channel_name
from orchestra.protocol.projects import FileChange, WorkspaceChanges
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.workspace_files import require_changes_reader
from orchestra.schemas.requests import Query
from orchestra.store.rows import Reader
from orchestra.web.channel.patches import numbered
from orchestra.web.shell import RenderedHtml, Routes
from orchestra.web.site import site_of
from orchestra.web.templating import render

LINES_PER_PAGE = 1_000
# The limits within which files are shown unfolded by default.
_OPEN_FILES = 12
_OPEN_LINES_OF_A_FILE = 300
_OPEN_CHARS_OF_A_FILE = 20_000

route = Routes()


class PatchQuery(Query):
    patch: str = Field(max_length=64, description="Its fingerprint")
    after: int = Field(0, ge=0, le=10_000_000)


@route.private("GET", "/channels/{name}/changes/{project}")
async def listing(call: ApiCall, name: str, project: str) -> RenderedHtml:
    changes = await _read(call, name, project)
    is_open = await call.read_in(name, lambda _, access: access.channel.status == "open")
    values = {"changes": changes, "project": project, "is_open": is_open, "unfolded": _unfolded(changes)}
    return RenderedHtml(html=await asyncio.to_thread(render, "channel/changes.html", **values))


@route.private("GET", "/channels/{name}/changes/{project}/lines")
async def lines(call: ApiCall, name: str, project: str, query: PatchQuery) -> RenderedHtml:
    patches = site_of(call.request).patches
    is_here, scope = await call.read_in(name, _cache_scope, project)
    if not is_here or patches.get(scope, project, query.patch) is None:
        await _read(call, name, project)
    if (patch := patches.get(scope, project, query.patch)) is None:
        raise NotFound("this file has changed since the list was read, so refresh that first")
    return RenderedHtml(html=await asyncio.to_thread(_draw_lines, project, patch, query))


async def _read(call: ApiCall, name: str, project: str) -> WorkspaceChanges:
    changes = await get_changes(call, name, project)
    _, scope = await call.read_in(name, _cache_scope, project)
    for file in _files(changes):
        if file.patch:
            site_of(call.request).patches.keep(scope, project, file.patch)
    return changes


def _cache_scope(db: Reader, access: ChannelAccess, project: str) -> tuple[bool, str]:
    """Returns whether the channel has the project, and the name under which patches are cached for this caller.

    Someone who only approves a publish has a cache apart, in which there is no uncommitted work.
    """
    require_changes_reader(db, access, tidy_channel_name(project))
    return project in access.channel.projects, access.channel.name + ("" if access.reads_workspace else " to publish")


def _files(changes: WorkspaceChanges) -> list[FileChange]:
    return [file for branch in changes.branches for file in (*branch.uncommitted, *branch.committed)]


def _unfolded(changes: WorkspaceChanges) -> list[FileChange]:
    def is_short(patch: str) -> bool:
        return len(patch) <= _OPEN_CHARS_OF_A_FILE and patch.count("\n") <= _OPEN_LINES_OF_A_FILE

    files = _files(changes)
    # With many files none is unfolded, because a reader needs the list itself first.
    return [file for file in files if file.patch and is_short(file.patch)] if len(files) <= _OPEN_FILES else []


def _draw_lines(project: str, patch: str, query: PatchQuery) -> str:
    end = query.after + LINES_PER_PAGE
    shown = islice(numbered(patch), query.after, end)
    left = patch.removesuffix("\n").count("\n") + 1 - end
    return render("channel/patch.html", lines=shown, project=project, patch=query.patch, end=end, left=left)
