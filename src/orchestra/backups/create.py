"""The `orchestra backup` command. It never creates or upgrades the database, which an older release may be serving."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from orchestra.backups import archive, workspaces
from orchestra.backups.copy_rows import connected, dump, name_of, require_installation
from orchestra.backups.errors import failing_to
from orchestra.backups.workspaces import gaps, host_id_in
from orchestra.core.errors import Invalid
from orchestra.disk import flush
from orchestra.host.data_folder import ID_FILE
from orchestra.settings import Settings
from orchestra.store.secret_key import key_of, require_key
from orchestra.store.sqlite_files import DATABASE_FILE
from orchestra.store.vault import KEY_FILE

PIPE = Path("-")


def back_up(settings: Settings, file: Path) -> list[str]:
    """Writes a backup of the installation, and returns the lines to print for the operator."""
    data, url = settings.data, settings.database_url.get_secret_value() if settings.database_url else None
    place = "standard output" if file == PIPE else file
    with failing_to(f"back up to {place}"):
        require_installation(data, url)
        key = key_of(settings)
        spared = _name_to_spare(file, key)
        with _opened(file, data, spared) as (output, scratch), connected(data, url) as engine:
            require_key(key, settings, engine)
            made_at = datetime.now(UTC)
            if (revision := dump(engine, scratch)) is None:
                raise Invalid(f"the database {engine.url} holds no installation of Orchestra")
            files = {DATABASE_FILE: scratch / DATABASE_FILE} | _own_files(settings)
            if key:
                (scratch / KEY_FILE).write_text(f"{key}\n", "utf-8")
                # The key goes first, so that it is quick to read and survives in a truncated file.
                files = {KEY_FILE: scratch / KEY_FILE} | files
            manifest = archive.Manifest(release=version("orchestra"), revision=revision, made_at=made_at)
            held = workspaces.channels_in(data)
            archive.write(output, manifest, files, work := workspaces.Packer(data, scratch))
            lacking = gaps(scratch, host_id_in(data), held, work.unread)
    size = f" ({file.stat().st_size / 1e6:,.2f} MB)" if file != PIPE and file.is_file() else ""
    lines = [
        f"Backed up {name_of(data, engine)} to {place}{size}.",
        "It holds every message and the secret key, so keep it private.",
        *(gap.line for gap in lacking),
    ]
    if spared:
        lines.append(f"The earlier backup of that name holds another secret key, so it is kept as {spared}.")
    return lines


def _name_to_spare(file: Path, key: str | None) -> Path | None:
    """Returns a new name for the backup that would be replaced, if it may hold the last copy of another key."""
    if file == PIPE or not file.is_file() or archive.key_of(file) in (None, key and key.encode()):
        return None
    target = file.resolve()
    return target.with_name(f"{target.name}.other-key-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")


def _own_files(settings: Settings) -> dict[str, Path]:
    preambles = settings.preambles or settings.data / archive.PREAMBLES
    found = {f"{archive.PREAMBLES}/{path.relative_to(preambles)}": path for path in sorted(preambles.rglob("*"))}
    return {name: path for name, path in (found | {ID_FILE: settings.data / ID_FILE}).items() if path.is_file()}


@contextmanager
def _opened(file: Path, data: Path, spared: Path | None) -> Iterator[tuple[IO[bytes], Path]]:
    """Opens the backup's destination, and yields it with a private scratch folder.

    For a regular file, that folder is beside the file, so that the backup does not fill the server's own disk.
    """
    if file != PIPE and file.is_dir():
        raise Invalid(f"that is a folder; name a file, such as {file / 'orchestra.tar.gz'}")
    if file == PIPE or (file.exists() and not file.is_file()):
        with (
            open(sys.stdout.fileno() if file == PIPE else file, "wb", closefd=file != PIPE) as output,
            TemporaryDirectory(prefix=".backup-", dir=data if data.is_dir() else None) as scratch,
        ):
            if output.isatty():
                raise Invalid("it is a terminal")
            yield output, Path(scratch)
        return
    target = file.resolve()
    if not target.parent.is_dir():
        raise Invalid(f"there is no folder {target.parent}")
    if target.exists() and target.stat().st_size and not archive.is_backup(target):
        raise Invalid("that file exists and is not a backup; choose another name")
    with TemporaryDirectory(prefix=".backup-", dir=target.parent) as scratch:
        draft = Path(scratch, "draft")
        draft.touch(mode=0o600)
        with draft.open("wb") as output:
            yield output, Path(scratch)
        flush(draft)
        if spared:
            target.rename(spared)
        draft.replace(target)
    flush(target.parent)
