"""Reads and writes the backup file: a gzipped tar of a manifest and of the files of a data folder.

Its database is a SQLite file, whichever engine it came from. So the migrations that upgrade an installation also
upgrade an old backup, and either engine restores any backup.
"""

import gzip
import io
import json
import shutil
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import IO

from pydantic import BaseModel, ValidationError

from orchestra.backups.workspaces import UNREAD_FILE, Member, Packer, Unpacker
from orchestra.core.errors import Invalid
from orchestra.host.data_folder import ID_FILE
from orchestra.store.engine import revisions
from orchestra.store.sqlite_files import DATABASE_FILE
from orchestra.store.vault import KEY_FILE

# Raise this version only for a change that an older release would misread. Unknown fields and files are ignored.
FORMAT = 1
MANIFEST = "orchestra-backup.json"
PREAMBLES = "preambles"

_PIECE_BYTES = 1024 * 1024
_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError)


class Manifest(BaseModel):
    format: int = FORMAT
    release: str
    revision: str
    made_at: datetime


def write(output: IO[bytes], manifest: Manifest, files: Mapping[str, Path], work: Packer) -> None:
    with (
        gzip.GzipFile("", "wb", compresslevel=1, fileobj=output) as zipped,
        tarfile.open(fileobj=zipped, mode="w|") as tar,
    ):

        def add(name: str, content: IO[bytes]) -> None:
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = content.seek(0, io.SEEK_END), 0o600, seconds
            content.seek(0)
            tar.addfile(member, content)

        seconds = int(manifest.made_at.timestamp())
        add(MANIFEST, io.BytesIO(manifest.model_dump_json(indent=2).encode()))
        for name, path in files.items():
            with path.open("rb") as file:
                add(name, file)
        for member, content in work.members():
            tar.addfile(member, content)
        if work.unread:
            add(UNREAD_FILE, io.BytesIO(json.dumps(work.unread).encode()))


def is_backup(path: Path) -> bool:
    """Returns whether a file begins as a backup does. The rest of it is not checked."""
    try:
        with gzip.open(path) as unzipped:
            return unzipped.read(len(MANIFEST)) == MANIFEST.encode()
    except _DAMAGE:
        return False


def key_of(path: Path) -> bytes | None:
    """Returns the secret key that a backup holds, if it can be read."""
    with suppress(*_DAMAGE), gzip.GzipFile(path) as unzipped:
        for member, content in _members(unzipped):
            if member.name == KEY_FILE and content:
                return content.read(_PIECE_BYTES).strip()
    return None


def unpack(source: IO[bytes], folder: Path) -> Manifest:
    """Extracts a backup into a folder and returns its manifest. Trust no file before then: the checksum comes last."""
    with gzip.GzipFile(fileobj=source, mode="rb") as unzipped:
        members = _members(unzipped)
        with _refusing("it is not an Orchestra backup"):
            manifest = _manifest(*next(members, (tarfile.TarInfo(), None)))
        with _refusing("it is cut short or damaged"):
            (folder / PREAMBLES).mkdir(mode=0o700)
            work = Unpacker(folder)
            for member, content in members:
                work.take(member, content)
                if content and _belongs(member.name):
                    (path := folder / member.name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    path.touch(mode=0o600)
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file, _PIECE_BYTES)
            while unzipped.read(_PIECE_BYTES):
                pass
    work.finish()
    return manifest


def require_known(revision: str) -> None:
    """Refuses a database revision that this release does not know."""
    if revision not in revisions():
        raise Invalid(
            f"it is from a newer release of Orchestra: its database is at revision {revision[:20]!r}, and this release "
            f"knows up to {revisions()[-1]!r}. Upgrade first"
        )


def _members(unzipped: gzip.GzipFile) -> Iterator[Member]:
    with tarfile.open(fileobj=unzipped, mode="r|") as tar:
        for member in tar:
            yield member, tar.extractfile(member) if member.isfile() else None


def _manifest(member: tarfile.TarInfo, content: IO[bytes] | None) -> Manifest:
    fields = json.loads(content.read(_PIECE_BYTES)) if content and member.name == MANIFEST else None
    match fields:
        case {"format": int(number)} if number > FORMAT:
            raise Invalid(
                f"it is from a newer release of Orchestra: its format is {number}, and this release reads up to "
                f"{FORMAT}. Upgrade first"
            )
    manifest = Manifest.model_validate(fields)
    require_known(manifest.revision)
    return manifest


def _belongs(name: str) -> bool:
    parts = PurePosixPath(name).parts
    is_a_preamble = len(parts) > 1 and parts[0] == PREAMBLES and ".." not in parts
    return is_a_preamble or name in (DATABASE_FILE, KEY_FILE, ID_FILE, UNREAD_FILE)


@contextmanager
def _refusing(why: str) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise Invalid("it is cut short or damaged") from None
    except (*_DAMAGE, ValidationError, ValueError):
        raise Invalid(why) from None
