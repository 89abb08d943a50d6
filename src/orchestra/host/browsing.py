"""Lists a workspace's folders and reads its files, for the people who browse it.

Agents change the workspace meanwhile, and this runs outside their sandbox. So no link is followed, not even one that
stays inside: each name is opened from its folder's descriptor with O_NOFOLLOW, and what was opened is then checked.
"""

import asyncio
import errno
import os
import stat
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from orchestra.core.files.paths import is_withheld, names_in, spelled
from orchestra.core.files.previews import PREVIEW_BYTES, SHOWN_BY_BROWSERS, text_of
from orchestra.core.files.secret_search import holds_secret
from orchestra.core.images import image_type
from orchestra.core.messages import attachments
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.secrets.secret_values import secrets_among
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.sandbox.environment import from_host
from orchestra.host.tools.safe_paths import folder_of, open_to_read
from orchestra.protocol import workspace_files as wire
from orchestra.protocol.rpc import Peer, RpcRequest

Q = TypeVar("Q", bound=wire.PathQuery)
A = TypeVar("A", bound=wire.PathAnswer)

_KINDS: dict[int, wire.EntryKind] = {stat.S_IFDIR: "folder", stat.S_IFREG: "file", stat.S_IFLNK: "link"}
_FAULTS: dict[int | None, wire.PathFault] = {
    errno.ENOENT: "missing",
    errno.ENAMETOOLONG: "missing",
    errno.ELOOP: "link",
    errno.ENOTDIR: "not_a_folder",
}


class _Refused(Exception):
    def __init__(self, fault: wire.PathFault) -> None:
        self.fault = fault


def answer_on(peer: Peer, data: Path) -> None:
    """Registers the handlers of the server's requests for workspaces' files."""

    def answer(method: RpcRequest[Q, A], read: Callable[[Path, Q], A]) -> None:
        peer.answer(method, lambda query: asyncio.to_thread(lambda: _answer(method, read, data, query)))

    answer(wire.LIST_FOLDER, _list_folder)
    answer(wire.PREVIEW_FILE, _preview_file)
    answer(wire.READ_PART, _read_part)


def _answer(method: RpcRequest[Q, A], read: Callable[[Path, Q], A], data: Path, query: Q) -> A:
    try:
        return read(ChannelPaths(data, query.channel).workspace, query)
    except _Refused as refused:
        return method.result(fault=refused.fault)
    except OSError as error:
        return method.result(fault=_FAULTS.get(error.errno, "unreadable"))


def _list_folder(workspace: Path, query: wire.FolderQuery) -> wire.Folder:
    names, masker = _names(query), _masker(query)
    # The host makes the folder only when an agent first uses it.
    if not names and not workspace.exists():
        return wire.Folder()
    with folder_of(workspace, names) as folder, os.scandir(folder) as scan:
        read = list(islice(scan, wire.FOLDER_ENTRIES + 1))
        shown = [each for each in read[: wire.FOLDER_ENTRIES] if _is_shown(each.name, query, is_at_top=not names)]
        shown.sort(key=lambda each: (not each.is_dir(follow_symlinks=False), each.name.casefold(), each.name))
        entries = list(_described(shown[query.after : query.after + query.limit], masker))
    return wire.Folder(entries=entries, total=len(shown), is_cut=len(read) > wire.FOLDER_ENTRIES)


def _described(entries: Sequence[os.DirEntry[str]], masker: SecretMasker) -> Iterator[wire.FolderEntry]:
    for entry in entries:
        with suppress(FileNotFoundError):
            facts = entry.stat(follow_symlinks=False)
            kind = _KINDS.get(stat.S_IFMT(facts.st_mode), "other")
            name = masker.whole(spelled(os.fsencode(entry.name)))
            yield wire.FolderEntry(name=name, kind=kind, size=facts.st_size if kind == "file" else None)


def _preview_file(workspace: Path, query: wire.PathQuery) -> wire.FileStart:
    with _opened(workspace, query) as file:
        start, facts = os.pread(file, PREVIEW_BYTES, 0), os.fstat(file)
    masker, is_whole = _masker(query), facts.st_size <= PREVIEW_BYTES
    if text := text_of(start, is_whole=is_whole):
        text = masker.whole(text) if is_whole else masker.mask_truncated_end(text)
    is_image = image_type(start) in SHOWN_BY_BROWSERS
    return wire.FileStart(size=facts.st_size, version=_version(facts), is_image=is_image, text=text)


def _read_part(workspace: Path, query: wire.PartQuery) -> wire.FilePart:
    with _opened(workspace, query) as file:
        facts = os.fstat(file)
        data = os.pread(file, wire.PART_BYTES + wire.OVERLAP_BYTES, min(query.offset, facts.st_size))
        version = query.version or _version(facts)
        if _version(os.fstat(file)) != version:
            raise _Refused("changed")
    if holds_secret(data, _masker(query).whole):
        raise _Refused("secret")
    return wire.FilePart(size=facts.st_size, version=version, data=b64encode(data))


@contextmanager
def _opened(workspace: Path, query: wire.PathQuery) -> Iterator[int]:
    """Yields the descriptor of a regular file."""
    if not (names := _names(query)):
        raise _Refused("not_a_file")
    with folder_of(workspace, names[:-1]) as folder:
        # Look first too, because opening a FIFO would wake an agent's program that waits to write to it.
        _require_file(os.stat(names[-1], dir_fd=folder, follow_symlinks=False))
        file = open_to_read(folder, names[-1])
    try:
        _require_file(os.fstat(file))
        yield file
    finally:
        os.close(file)


def _require_file(facts: os.stat_result) -> None:
    if not stat.S_ISREG(facts.st_mode):
        raise _Refused("link" if stat.S_ISLNK(facts.st_mode) else "not_a_file")


def _names(query: wire.PathQuery) -> list[str]:
    names = [os.fsdecode(name) for name in names_in(query.path)]
    if not all(_is_shown(name, query, is_at_top=not depth) for depth, name in enumerate(names)):
        raise _Refused("missing")
    return names


def _is_shown(name: str, query: wire.PathQuery, *, is_at_top: bool) -> bool:
    if is_at_top and name.casefold() == attachments.FOLDER:
        return query.with_attachments
    return not is_withheld(os.fsencode(name))


def _masker(query: wire.PathQuery) -> SecretMasker:
    secrets = [*query.secrets, *secrets_among(from_host(query.passed_variables))]
    return SecretMasker([*secrets, *(secret.replace("\n", "\r\n") for secret in secrets)])


def _version(facts: os.stat_result) -> str:
    """Returns a text that changes when the file does. A program can set the time of modification, but not `ctime`."""
    return f"{facts.st_ino:x}-{facts.st_size:x}-{facts.st_ctime_ns:x}"
