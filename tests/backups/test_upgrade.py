import os
import shutil
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from filelock import FileLock

from orchestra.actions.context import Actions
from orchestra.backups.to_postgres import copy_to_postgres
from orchestra.core.errors import Refusal
from orchestra.store.sqlite_files import KEEP_DAYS, sweep_copies
from support.released import KEY, connected_to, rows_of, store_released


@pytest.fixture
def old(place):
    store_released(settings := place("old", secret_key=KEY))
    return settings


def test_sqlite_is_copied_before_an_upgrade_and_the_copy_goes_after_a_week(old, place):
    stored = rows_of(old)
    Actions.open(old).database.close()
    copy, kept = old.data / "backups/before-upgrade-0008", old.data / "backups/before-restore-1"
    assert {path.stat().st_mode & 0o077 for path in (copy, *copy.iterdir())} == {0}
    assert rows_of(place(copy)) == stored != rows_of(old)
    kept.mkdir()
    for days, left in ((KEEP_DAYS - 1, {copy, kept}), (KEEP_DAYS + 1, {kept})):
        for folder in (copy, kept):
            os.utime(folder, (time.time() - days * 24 * 3600,) * 2)
        sweep_copies(old.data)
        assert set(copy.parent.iterdir()) == left


def test_with_no_room_for_the_copy_nothing_is_upgraded_unless_the_copy_is_waived(old, place, monkeypatch):
    stored = rows_of(old)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000))
    with pytest.raises(Refusal, match=r"was not upgraded.*0 MB are free.*ORCHESTRA_BACKUP_BEFORE_UPGRADE=0"):
        Actions.open(old)
    assert rows_of(old) == stored
    monkeypatch.setenv("ORCHESTRA_BACKUP_BEFORE_UPGRADE", "0")
    Actions.open(place("old", secret_key=KEY)).database.close()
    assert rows_of(old) != stored
    assert not list(old.data.glob("backups/*/*"))


@contextmanager
def earlier_server(settings, lock="pg_advisory_lock"):
    """Holds what such a server holds. The name and the number are released, so they are spelled out."""
    with FileLock(settings.data / "server.lock"), connected_to(settings) as engine, engine.connect() as connection:
        if settings.database_url:
            connection.exec_driver_sql(f"SELECT {lock}({0x6F726368_02})")
        yield
        if settings.database_url:
            connection.exec_driver_sql("SELECT pg_advisory_unlock_all()")


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_nothing_is_upgraded_under_a_server_of_an_earlier_release(place, kind):
    store_released(old := place("old", kind, secret_key=KEY))
    stored = rows_of(old)
    with earlier_server(old), pytest.raises(Refusal, match=r"needs an upgrade.*earlier release.*Stop that first"):
        Actions.open(old)
    assert (rows_of(old), list(old.data.glob("backups/*"))) == (stored, [])
    Actions.open(old).database.close()
    assert rows_of(old) != stored


def test_postgresql_is_upgraded_beside_a_node_of_an_earlier_release(place):
    store_released(old := place("old", "postgresql", secret_key=KEY))
    stored = rows_of(old)
    with earlier_server(old, "pg_advisory_lock_shared"):
        Actions.open(old).database.close()
    assert rows_of(old) != stored


def test_the_copy_to_postgresql_upgrades_what_it_copies(old, place):
    assert "of which 12 are messages" in copy_to_postgres(place("old", "postgresql", secret_key=KEY))[0]
