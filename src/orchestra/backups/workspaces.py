"""Packs and unpacks the local host's workspaces, and works out which workspaces a backup lacks."""

import json
import os
import shutil
import stat
import tarfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO

import sqlalchemy as sa

from orchestra.backups.copy_rows import connected
from orchestra.core.names import CHANNEL_OR_THREAD
from orchestra.core.projects.missing_from_backup import BackupGap
from orchestra.host.data_folder import ID_FILE
from orchestra.host.projects.file_walk import FileEntry, walk
from orchestra.host.projects.ignored_files import MADE_SUFFIX, fingerprint, home_paths, made_by_setup
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.records import amending
from orchestra.host.sandbox.launch import OBJECTS

# The file in a backup that lists the paths that could not be read, by channel.
UNREAD_FILE = "orchestra-unread.json"
_OBJECTS = f"workspaces/{OBJECTS}"
_KINDS = ("workspaces", _OBJECTS, "checkouts", "setup-homes", "shell-homes")
_PIECE_BYTES = 1024 * 1024

Member = tuple[tarfile.TarInfo, IO[bytes] | None]


def channels_in(data: Path) -> list[str]:
    return sorted(path.name for path in data.glob("workspaces/*") if CHANNEL_OR_THREAD.fullmatch(path.name))


def folders_of(channel: str) -> list[str]:
    return [f"{kind}/{channel}" for kind in _KINDS]


@dataclass
class Packer:
    """Reads the workspaces for a backup, without what `setup` made. `unread` collects the paths that failed."""

    data: Path
    scratch: Path
    unread: dict[str, list[str]] = field(default_factory=dict)

    def members(self) -> Iterator[Member]:
        """Yields a tar member for each entry of the workspaces. Its content stays open only until the next is taken."""
        for channel in channels_in(self.data):
            places = ChannelPaths(self.data, channel)
            by_setup = made_by_setup(places)
            # The objects follow the workspace, so that they include those of a checkout that has just appeared.
            roots = [path.relative_to(self.data) for path in (places.workspace, places.objects, places.records)]
            for root in (*roots, *home_paths(places)):
                for entry in walk(self.data, root):
                    is_a_list = entry.path.parts[0] == "checkouts" and entry.path.suffix == MADE_SUFFIX
                    # Folders in a home are skipped: their files recreate them, and an empty one could mislead `setup`.
                    is_in_a_home = entry.path.parts[0].endswith("-homes")
                    if not (is_a_list or (is_in_a_home and entry.is_folder) or fingerprint(entry) in by_setup):
                        yield from self._member(channel, entry)

    def _member(self, channel: str, entry: FileEntry) -> Iterator[Member]:
        # Copy the file first, because a tar header states the size and the file may change while it is read.
        with SpooledTemporaryFile(8 * _PIECE_BYTES, dir=str(self.scratch)) as copy:
            try:
                source, member = _opened(entry)
            except FileNotFoundError:
                return
            except OSError:
                self.unread.setdefault(channel, []).append(bytes(entry.path).decode(errors="replace"))
                return
            if source:
                with source:
                    shutil.copyfileobj(source, copy, _PIECE_BYTES)
                member.size = copy.tell()
                copy.seek(0)
            yield member, copy if source else None


def _opened(entry: FileEntry) -> tuple[IO[bytes] | None, tarfile.TarInfo]:
    if entry.status is None:
        raise PermissionError
    member, name = tarfile.TarInfo(entry.path.as_posix()), entry.path.name
    member.mode, member.mtime = stat.S_IMODE(entry.status.st_mode), int(entry.status.st_mtime)
    if entry.is_folder:
        member.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(entry.status.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, os.readlink(name, dir_fd=entry.parent)
    else:
        return os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=entry.parent), "rb"), member
    return None, member


@dataclass
class Unpacker:
    """Extracts workspaces from a backup. It creates symbolic links last, so that nothing is written through one."""

    folder: Path
    _links: list[tarfile.TarInfo] = field(default_factory=list)

    def take(self, member: tarfile.TarInfo, content: IO[bytes] | None) -> None:
        """Extracts one tar member, or ignores it if it is not part of a workspace."""
        parts = PurePosixPath(member.name).parts
        if "/".join(parts[:2]) == _OBJECTS:
            parts = (_OBJECTS, *parts[2:])
        is_deep_enough = len(parts) >= (2 if member.isdir() else 3)
        if not (is_deep_enough and parts[0] in _KINDS and CHANNEL_OR_THREAD.fullmatch(parts[1])) or ".." in parts:
            return
        path = self.folder / member.name
        (self.folder / parts[0].partition("/")[0]).mkdir(mode=0o700, exist_ok=True)
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if content:
            with path.open("wb") as file:
                shutil.copyfileobj(content, file, _PIECE_BYTES)
            path.chmod(member.mode & 0o777 | 0o600)
            os.utime(path, (member.mtime, member.mtime))
        elif member.issym() and parts[0] not in ("checkouts", _OBJECTS):
            self._links.append(member)

    def finish(self) -> None:
        for channel in channels_in(self.folder):
            places = ChannelPaths(self.folder, channel)
            # What `setup` made was left out, so it has to run again.
            for path in sorted(places.records.glob("*.json")):
                with amending(places, path.stem) as record:
                    record.setup, record.is_restored = "", record.is_restored or bool(record.setup)
            # A lock file of a git that was running during the backup would block every later git command.
            for lock in filter(Path.is_file, places.workspace.glob("*/.git/**/*.lock")):
                lock.unlink()
        for link in self._links:
            (self.folder / link.name).symlink_to(link.linkname)


def copy(source: Path, target: Path) -> None:
    """Copies the workspaces of a data folder as a backup and a restore would."""
    packer, unpacker = Packer(source, target), Unpacker(target)
    for member in packer.members():
        unpacker.take(*member)
    unpacker.finish()
    (target / UNREAD_FILE).write_text(json.dumps(packer.unread))


def unread_in(folder: Path) -> dict[str, list[str]]:
    path = folder / UNREAD_FILE
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def host_id_in(folder: Path) -> str | None:
    return (folder / ID_FILE).read_text("utf-8-sig").strip() if (folder / ID_FILE).exists() else None


def host_ids_known_to(database_folder: Path) -> set[str]:
    """Returns the ids of all hosts in the folder's SQLite database."""
    with connected(database_folder, None) as engine, engine.connect() as connection:
        return {key.removeprefix(f"{name}/") for key, name in connection.exec_driver_sql("SELECT key, name FROM hosts")}


def gaps(
    database_folder: Path, host_id: str | None, held: Collection[str], unread: Mapping[str, Sequence[str]]
) -> list[BackupGap]:
    """Lists the workspaces that a backup lacks, in whole or in part. The database may be of any revision.

    `held` names the channels whose workspaces on the host `host_id` are available.
    """
    query = (
        "SELECT channels.name, hosts.name, hosts.key FROM workspaces JOIN channels ON channels.id = channel_id "
        "JOIN hosts ON hosts.key = workspaces.host WHERE workspaces.state != 'discarding' ORDER BY 1"
    )
    with connected(database_folder, None) as engine, engine.connect() as connection:
        placed = connection.exec_driver_sql(query).all() if sa.inspect(connection).has_table("workspaces") else []
    found = []
    for channel, name, key in placed:
        if host_id is None or key != f"{name}/{host_id}":
            found.append(BackupGap(channel, other_host=name))
        elif channel not in held or channel in unread:
            found.append(BackupGap(channel, unread=unread.get(channel, ()) if channel in held else ()))
    return found
