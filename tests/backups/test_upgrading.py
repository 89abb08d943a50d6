import os
import shutil
import time
from types import SimpleNamespace

import pytest

from orchestra.actions.act import Actions
from orchestra.core.errors import Refusal
from orchestra.store.sqlite_files import KEEP_DAYS, sweep_copies
from support.released import rows_of, store_released


@pytest.fixture
def old(place):
    store_released(settings := place("old"))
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
    Actions.open(place("old")).database.close()
    assert rows_of(old) != stored
    assert not list(old.data.glob("backups/*/*"))
