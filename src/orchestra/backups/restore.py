"""`orchestra restore`.

The backup becomes a whole, upgraded SQLite installation in a folder of its own before anything else is touched.
What it replaces is set aside as a data folder, which can be restored in its turn.
"""

import os
import shutil
import signal
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import mkdtemp

import sqlalchemy as sa

from orchestra.actions.context import Actions
from orchestra.actions.restore import prepare_restored_database
from orchestra.backups import archive, keys, workspaces
from orchestra.backups.archive import PREAMBLES
from orchestra.backups.copy_rows import connected, dump, name_of, to_postgresql
from orchestra.backups.create import PIPE
from orchestra.backups.errors import failing_to
from orchestra.backups.workspaces import gaps, host_id_in, host_ids_known_to
from orchestra.core.errors import Invalid, Unavailable
from orchestra.core.projects.missing_from_backup import BackupGap
from orchestra.disk import flush
from orchestra.host.data_folder import ID_FILE, running_host
from orchestra.settings import Settings
from orchestra.store import engine as engines
from orchestra.store import search
from orchestra.store.database import Database
from orchestra.store.secret_key import key_in
from orchestra.store.sqlite_files import BACKUPS, DATABASE_FILE, DURABLE, snapshot
from orchestra.store.vault import KEY_FILE, Vault
from orchestra.text.preambles import Preambles

_SQLITE_FILES = (DATABASE_FILE, f"{DATABASE_FILE}-wal", f"{DATABASE_FILE}-shm", f"{DATABASE_FILE}-journal")
_HOST_GRACE_S = 10.0


def restore(settings: Settings, file: Path) -> list[str]:
    """Returns what to tell the operator."""
    data, url = settings.data, settings.database_url.get_secret_value() if settings.database_url else None
    with failing_to(f"restore {'from standard input' if file == PIPE else file}"):
        if file != PIPE and not file.exists():
            raise Invalid("there is no such file")
        # Connecting to SQLite would create its file.
        with connected(data, url) if url else nullcontext() as engine, engines.lock_out_servers(data, engine):
            with _staging(data) as staged:
                made_at = _stage(file, staged)
                has_the_key = _settle_key(settings, staged)
                work, lacking = _settle_workspaces(data, staged)
                _prepare(staged, made_at, lacking, needs_index=not url)
                lines = [f"Restored {name_of(data, engine)} to the backup of {made_at:%Y-%m-%d %H:%M:%S} UTC."]
                if settings.preambles and any((staged / PREAMBLES).glob("*")):
                    lines.append(f"Its preambles are in {data / PREAMBLES}. ORCHESTRA_PREAMBLES still outranks that.")
                if host_id_in(staged) not in (None, host_id_in(data)) and ID_FILE not in work:
                    lines.append("This folder is another host's, so the backup's workspaces are not put in it.")
                lines += [gap.line for gap in lacking]
                with engines.migration_lock(data):
                    aside = _install(staged, data, engine, work)
            _stop_local_host(data)
    if aside:
        lines.append(f"What it replaced is in {aside}. Restore that folder to undo this, or delete it.")
    lines.append("Redactions, revoked tokens and stops since then are undone too.")
    if not has_the_key:
        lines.append(
            "Warning: no key here opens the stored credentials. Give the server its ORCHESTRA_SECRET_KEY, "
            f"put its {KEY_FILE} in {data}, or run `orchestra key reset`. Until then it will not start."
        )
    return lines


@contextmanager
def _staging(data: Path) -> Iterator[Path]:
    staged = data / ".restoring"
    # A restore that was killed leaves one.
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(mode=0o700)
    try:
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _stage(file: Path, staged: Path) -> datetime:
    """Returns when the backup was made."""
    if file != PIPE and file.is_dir():
        made_at = _stage_folder(file, staged)
    elif file.name == DATABASE_FILE and not archive.is_backup(file):
        raise Invalid(f"name its folder, {file.parent}, which may also hold its key and its latest commits")
    else:
        with open(sys.stdin.fileno() if file == PIPE else file, "rb", closefd=file != PIPE) as source:
            made_at = archive.unpack(source, staged).made_at
    with connected(staged, None) as engine, engine.connect() as connection:
        if (revision := engines.revision_of(connection)) is None:
            raise Invalid("it holds no database of Orchestra's")
    archive.require_known(revision)
    return made_at


def _stage_folder(folder: Path, staged: Path) -> datetime:
    if not (folder / DATABASE_FILE).exists():
        raise Invalid(f"that folder has no {DATABASE_FILE}")
    written = max((folder / name).stat().st_mtime for name in _SQLITE_FILES if (folder / name).exists())
    snapshot(folder / DATABASE_FILE, staged / DATABASE_FILE)
    for name in (KEY_FILE, ID_FILE):
        if (folder / name).exists():
            shutil.copyfile(folder / name, staged / name)
            (staged / name).chmod(0o600)
    if (folder / PREAMBLES).is_dir():
        shutil.copytree(folder / PREAMBLES, staged / PREAMBLES, ignore_dangling_symlinks=True)
    workspaces.copy(folder, staged)
    return datetime.fromtimestamp(written, UTC)


def _settle_key(settings: Settings, staged: Path) -> bool:
    """Leaves the backup's key staged only if it is to be installed. Returns whether the credentials will open."""
    if settings.secret_key:
        # It outranks the file, and whoever keeps a key in the environment does not want it on the disk.
        is_right = keys.fits(settings.secret_key.get_secret_value(), staged)
        if not is_right and keys.fits(key_in(staged), staged):
            raise Invalid(
                "ORCHESTRA_SECRET_KEY is not the key of the stored credentials. "
                f"Unset it, or set it to the text of {KEY_FILE} in the backup"
            )
        (staged / KEY_FILE).unlink(missing_ok=True)
        return is_right
    if keys.fits(key_in(staged), staged):
        return True
    if fits_already := keys.fits(key_in(settings.data), staged):
        (staged / KEY_FILE).unlink(missing_ok=True)
    return fits_already


def _settle_workspaces(data: Path, staged: Path) -> tuple[list[str], list[BackupGap]]:
    """Returns the host's files to install, and what is missing even then. A workspace that is there already stays."""
    ours, theirs = host_id_in(data), host_id_in(staged)
    present, brought = workspaces.channels_in(data), workspaces.channels_in(staged)
    # Workspaces belong to a host's id. One that a server has made here since, and that owns nothing, gives way.
    is_unused = bool(brought) and not present and ours not in host_ids_known_to(staged)
    names = [ID_FILE] if theirs not in (None, ours) and (ours is None or is_unused) else []
    new = [channel for channel in brought if channel not in present] if names or ours == theirs else []
    names += [name for channel in new for name in workspaces.folders_of(channel) if (staged / name).exists()]
    unread = {channel: paths for channel, paths in workspaces.unread_in(staged).items() if channel in new}
    return names, gaps(staged, theirs if ID_FILE in names else ours, [*present, *new], unread)


def _prepare(staged: Path, made_at: datetime, lacking: list[BackupGap], *, needs_index: bool) -> None:
    database = Database(engines.open_data(staged, None, copy_first=False))
    with closing(database):
        # The action starts no turn, so it needs no credential and no preamble.
        actions = Actions(database, Vault(""), Preambles(staged / PREAMBLES), timedelta())
        actions.run_from_command(prepare_restored_database, made_at, lacking)
        if needs_index:
            database.write(search.rebuild_if_incomplete).result()


def _install(staged: Path, data: Path, postgresql: sa.Engine | None, work: list[str]) -> Path | None:
    """Returns where it has put what it replaced."""
    names = [*(name for name in (KEY_FILE, PREAMBLES) if (staged / name).exists()), *work]
    (data / BACKUPS).mkdir(mode=0o700, exist_ok=True)
    aside = Path(mkdtemp(prefix=f"before-restore-{datetime.now(UTC):%Y%m%d-%H%M%S}-", dir=data / BACKUPS))
    marker = data / engines.UNFINISHED_RESTORE
    try:
        if postgresql is None:
            _require_unused(data / DATABASE_FILE)
            _change_over(staged, data, aside, [*_SQLITE_FILES, *names])
        else:
            if dump(postgresql, aside):
                flush(aside / DATABASE_FILE)
            with connected(staged, None) as engine, engine.begin() as source, postgresql.begin() as target:
                to_postgresql(source, target)
                _change_over(staged, data, aside, names)
    except BaseException:
        # Without the marker it holds at most a copy.
        if not marker.exists():
            shutil.rmtree(aside)
        raise
    if PREAMBLES in names and (aside / DATABASE_FILE).exists() and not os.path.lexists(aside / PREAMBLES):
        # Restoring a folder that has none leaves the preambles as they are.
        (aside / PREAMBLES).mkdir(mode=0o700)
    marker.unlink()
    with suppress(OSError):
        aside.rmdir()
        aside.parent.rmdir()
    flush(data)
    return aside if aside.exists() else None


def _change_over(staged: Path, data: Path, aside: Path, names: list[str]) -> None:
    """Several renames are not one step. So no command opens the folder until the caller removes the marker."""
    flush(*(path for path in staged.rglob("*") if not path.is_symlink()))
    (data / engines.UNFINISHED_RESTORE).touch()
    flush(data)
    for source, target in ((data, aside), (staged, data)):
        for name in names:
            if os.path.lexists(source / name):
                (target / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                shutil.move(source / name, target / name)
        flush(target, aside.parent)


def _require_unused(path: Path) -> None:
    """SQLite leaves its WAL mode only for its sole user. A damaged file is set aside as it is."""
    if path.exists():
        with closing(sqlite3.connect(path, timeout=5, isolation_level=None)) as connection:
            try:
                connection.executescript(f"{DURABLE}; PRAGMA journal_mode=DELETE")
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                    raise Unavailable(f"another program has {path} open; let it finish first") from None


def _stop_local_host(data: Path) -> None:
    """One that outlived its server may hold a token that is newer than the backup, and `serve` would wait for it."""
    for how in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _HOST_GRACE_S
        if (host := running_host(data)) and host.supervised:
            with suppress(ProcessLookupError):
                os.kill(host.pid, how)
            while running_host(data) and time.monotonic() < deadline:
                time.sleep(0.05)
