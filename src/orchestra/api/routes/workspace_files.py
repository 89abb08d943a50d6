"""Routes that browse a channel's workspace, by asking its host. A download holds one part in memory at a time."""

import asyncio
import re
from collections.abc import AsyncIterator
from typing import TypeVar
from urllib.parse import quote

from starlette.responses import Response

from orchestra.api.operations import BYTES, ApiCall, Download, Operations
from orchestra.core.errors import Conflict, NotFound, Refusal, Unavailable
from orchestra.core.files.paths import names_in, spelled
from orchestra.core.files.secret_search import holds_secret
from orchestra.core.images import IMAGE_TYPES, image_type
from orchestra.protocol import workspace_files as wire
from orchestra.protocol.rpc import RpcRequest
from orchestra.queries.channels.workspace_files import PathOnHost, path_on_host, require_workspace_reader
from orchestra.schemas.workspace_files import FilePath, FileView, FolderPaging, FolderView, WorkspacePresence

Q = TypeVar("Q", bound=wire.PathQuery)
A = TypeVar("A", bound=wire.PathAnswer)

route = Operations()

_HOST_TIMEOUT_S = 30
_INERT = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_ABSENCES: dict[WorkspacePresence, str] = {
    "not_made": "there is no workspace here yet",
    "freed": "the workspace was freed, and its files are gone",
}
_REFUSALS: dict[wire.PathFault, tuple[type[Refusal], str]] = {
    "missing": (NotFound, "the workspace has no {}"),
    "link": (NotFound, "{} is a link, and links are not followed"),
    "not_a_folder": (NotFound, "{} leads to a file or a link where a folder is needed, and links are not followed"),
    "not_a_file": (NotFound, "{} is not a regular file"),
    "unreadable": (Conflict, "the host cannot read {}; an agent may have changed its permissions"),
    "changed": (Conflict, "{} is being written; try again when that is done"),
    "secret": (Conflict, "{} holds a key or another of Orchestra's secrets, so it cannot be downloaded"),
}


@route("GET", "/channels/{name}/files")
async def list_files(call: ApiCall, name: str, query: FolderPaging) -> FolderView:
    """Lists a folder of the workspace, as it is now on its host. In Secretary mode the workspace is backstage."""
    place = await _locate(call, name, query.path)
    if not place.host and not place.query.path:
        return FolderView(items=[], next=None, workspace=place.presence, total=0, is_cut=False)
    asked = wire.FolderQuery(**dict(place.query), after=query.after, limit=query.limit)
    folder = await _ask(call, place, wire.LIST_FOLDER, asked)
    items = [FileView(**dict(it), path=f"{asked.path}/{it.name}".removeprefix("/")) for it in folder.entries]
    following = end if (end := query.after + query.limit) < folder.total else None
    return FolderView(items=items, next=following, workspace="present", total=folder.total, is_cut=folder.is_cut)


@route("GET", "/channels/{name}/files/content", gives=[BYTES, *sorted(IMAGE_TYPES)])
async def download_file(call: ApiCall, name: str, query: FilePath) -> Response:
    """Downloads a file of the workspace, byte for byte. Only an image is served with its own media type.

    A file that holds a secret, or that changes meanwhile, is refused. If that is found only after the answer has begun,
    the body breaks off short of its `Content-Length`.
    """
    place = await _locate(call, name, query.path)
    first = await _read_part(call, place, 0, None)

    async def parts() -> AsyncIterator[bytes]:
        if call.request.method == "HEAD":
            return
        yield first.data[: wire.PART_BYTES]
        for offset in range(wire.PART_BYTES, first.size, wire.PART_BYTES):
            await call.read_in(name, require_workspace_reader)
            yield (await _read_part(call, place, offset, first)).data[: wire.PART_BYTES]

    headers = _INERT | {"Content-Length": str(first.size), "Content-Disposition": _disposition(place.query.path)}
    return Download(parts(), headers=headers, media_type=image_type(first.data) or BYTES)


async def read_file_start(call: ApiCall, name: str, path: str) -> wire.FileStart:
    place = await _locate(call, name, path)
    return await _ask(call, place, wire.PREVIEW_FILE, place.query)


async def _locate(call: ApiCall, name: str, path: str) -> PathOnHost:
    # The path is judged second, so that someone who may not see the channel gets 404 for any path.
    await call.read_in(name, require_workspace_reader)
    return await call.read_in(name, path_on_host, call.server.actions.vault, "/".join(map(spelled, names_in(path))))


async def _read_part(call: ApiCall, place: PathOnHost, offset: int, first: wire.FilePart | None) -> wire.FilePart:
    query = wire.PartQuery(**dict(place.query), offset=offset, version=first.version if first else None)
    part = await _ask(call, place, wire.READ_PART, query)
    if len(part.data) != min((first or part).size - offset, wire.PART_BYTES + wire.OVERLAP_BYTES):
        raise Unavailable("the host sent a part of the wrong length")
    # The host knows only the secrets of this workspace's agents and projects.
    if await asyncio.to_thread(holds_secret, part.data, (await call.server.host_registry.masks()).text):
        raise _refusal("secret", query.path)
    return part


async def _ask(call: ApiCall, place: PathOnHost, method: RpcRequest[Q, A], query: Q) -> A:
    if not place.host:
        raise NotFound(_ABSENCES[place.presence])
    # All readers share these slots, so however many download at once, little of it is ahead of a turn's frames.
    async with call.server.concurrency_limits.turn(f"the files on {place.host}", "reading"):
        answer = await call.server.host_registry.ask(place.host, method, query, _HOST_TIMEOUT_S)
    if answer.fault:
        raise _refusal(answer.fault, query.path)
    return answer


def _refusal(fault: wire.PathFault, path: str) -> Refusal:
    kind, text = _REFUSALS[fault]
    return kind(text.format(repr(path[-200:] or "/")))


def _disposition(path: str) -> str:
    """Names a download. A character that cannot be seen is replaced, since it could disguise the name's ending."""
    name = "".join(each if each.isprintable() else "_" for each in names_in(path)[-1].decode(errors="replace"))
    plain = re.sub(r"[^\w. -]", "_", name, flags=re.ASCII)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
