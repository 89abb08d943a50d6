import gzip
import io
import json
import os
import shutil
import signal
import sqlite3
import tarfile
from contextlib import closing

import pytest

from orchestra.actions.channels import attachments
from orchestra.actions.context import Actions
from orchestra.actions.hosts import connections
from orchestra.backups import archive, copy_rows
from orchestra.backups import restore as restoring
from orchestra.backups.create import back_up
from orchestra.backups.restore import restore
from orchestra.cli import app
from orchestra.core.errors import Refusal
from orchestra.queries.channels.attachments import chunk_for
from orchestra.queries.invariants import breaches
from orchestra.queries.search import search
from orchestra.schemas.search import Search
from orchestra.store.engine import open_data
from orchestra.store.nodes import hold_server_locks
from orchestra.store.tables import Attachment, Generation
from orchestra.store.vault import Vault
from support.action_harness import ADA, BOB, CHANNEL, ActionHarness
from support.erasure import upload
from support.released import KEY, connected_to, lost_rows, rows_of, store_released

# What retiring the runners touches, and the checkouts whose files the backup lacks.
CHANGED_BY_A_RESTORE = {"checkouts", "installation", "hosts", "generations", "channels", "turns", "tool_uses", "cards"}


@pytest.fixture
def backup(home, tmp_path):
    back_up(home, tmp_path / "backup.tar.gz")
    return tmp_path / "backup.tar.gz"


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def repacked(backup, **changes):
    """With other contents for some files, or without those that are None."""
    with tarfile.open(backup) as tar:
        files = {member.name: tar.extractfile(member).read() for member in tar} | changes
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz", compresslevel=1) as tar:
        for name, content in files.items():
            if content is not None:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def rename_ada(settings, name):
    with connected_to(settings) as engine, engine.begin() as connection:
        connection.exec_driver_sql(f"UPDATE humans SET name = '{name}' WHERE handle = 'ada'")


def adas_name(settings):
    return next(row["name"] for row in rows_of(settings)["humans"] if row["handle"] == "ada")


def test_a_backup_goes_from_sqlite_to_postgresql_and_back_with_nothing_lost(home, backup, place, tmp_path):
    there, back = place("there", "postgresql"), place("back")
    restore(there, backup)
    assert lost_rows(rows_of(home), arrived := rows_of(there)).keys() <= CHANGED_BY_A_RESTORE
    back_up(there, backup)
    restore(back, backup)
    assert lost_rows(arrived, rows_of(back)).keys() == {"installation", "channels"}
    for settings in (there, back):
        kept = {name: content for name, content in files_in(settings.data).items() if name != "orchestra.db"}
        assert kept == {"secret.key": f"{KEY}\n".encode(), "host-id": b"one\n", "preambles/parts/größe.j2": b"Mine."}
        with closing(Actions.open(settings).database) as database:
            assert len(database.read_now(search, BOB, Search(q="grosse")).items) == 1
            assert database.read_now(breaches) == []
    assert {path.stat().st_mode & 0o077 for path in (backup, back.data, *back.data.glob("[os][re][c]*"))} == {0}
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.thorough
def test_postgresql_of_an_older_release_is_backed_up_as_it_is(place, tmp_path):
    old, new = place("old", "postgresql", secret_key=KEY), place("new")
    store_released(old)
    stored = rows_of(old)
    back_up(old, tmp_path / "old.tar.gz")
    assert rows_of(old) == stored
    restore(new, tmp_path / "old.tar.gz")
    assert lost_rows(stored, rows_of(new)).keys() <= CHANGED_BY_A_RESTORE
    assert (new.data / "secret.key").read_text().strip() == KEY


def test_a_bad_file_is_refused_by_its_fault_and_changes_nothing(home, backup, tmp_path):
    whole, before = backup.read_bytes(), files_in(home.data)
    with tarfile.open(backup) as tar:
        manifest = json.load(tar.extractfile(archive.MANIFEST))
    flipped = bytearray(whole)
    flipped[len(whole) // 2] ^= 1

    def claiming(**fields):
        return repacked(backup, **{archive.MANIFEST: json.dumps(manifest | fields).encode()})

    faults = {
        "cut short or damaged": [whole[:40], whole[: len(whole) // 2], whole[:-1], flipped, whole + b"more"],
        "not an Orchestra backup": [
            *(b"", b"hello", before["orchestra.db"], gzip.compress(b"hello" * 1000)),
            *(repacked(backup, **{archive.MANIFEST: content}) for content in (None, b"[]", b"\xff")),
        ],
        "newer release of Orchestra: its format is 2": [claiming(format=2, made_at=None)],
        "newer release of Orchestra: its database is at revision '9999'": [claiming(revision="9999")],
        "holds no database": [repacked(backup, **{"orchestra.db": None})],
        "not a database": [repacked(backup, **{"orchestra.db": b"hello" * 1000})],
    }
    for fault, contents in faults.items():
        for content in contents:
            (bad := tmp_path / "bad").write_bytes(content)
            with pytest.raises(Refusal, match=f"cannot restore {bad}: .*{fault}"):
                restore(home, bad)
    for path, fault in (
        (tmp_path / "absent", "no such file"),
        (tmp_path, "has no orchestra.db"),
        (home.data / "orchestra.db", f"name its folder, {home.data}"),
    ):
        with pytest.raises(Refusal, match=fault):
            restore(home, path)
    assert files_in(home.data) == before


def test_a_backup_cannot_write_outside_the_files_that_it_may_hold(backup, place, tmp_path):
    strays = [
        "../../stray",
        f"{tmp_path}/stray",
        "preambles/../../stray",
        "workspaces/stray",
        "workspaces/a/../../../stray",
    ]
    backup.write_bytes(repacked(backup, **dict.fromkeys(strays, b"x")))
    restore(place("new"), backup)
    assert not list(tmp_path.rglob("stray"))


def test_a_backup_that_fails_leaves_the_last_one_and_no_draft(home, backup, tmp_path, monkeypatch):
    def fill_the_disk(output, *_):
        output.write(b"half")
        raise OSError(28, os.strerror(28))

    before = files_in(tmp_path)
    monkeypatch.setattr(archive, "write", fill_the_disk)
    with pytest.raises(Refusal, match="No space left"):
        back_up(home, backup)
    assert files_in(tmp_path) == before


def test_a_backup_replaces_only_a_backup_and_needs_an_installation(home, place, tmp_path):
    for settings, file, fault in (
        (home, home.data / "orchestra.db", "exists and is not a backup"),
        (home, tmp_path, "that is a folder"),
        (home, tmp_path / "absent/file", "there is no folder"),
        (place("typo"), tmp_path / "file", "there is no database in"),
        (place("typo", "postgresql"), tmp_path / "file", "holds no installation"),
    ):
        with pytest.raises(Refusal, match=fault):
            back_up(settings, file)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_mistyped_folder_does_not_become_the_name_of_a_backup(home, tmp_path):
    with pytest.raises(Refusal, match="name a file"):
        app(["backup", f"{tmp_path}/backups/", "--data", str(home.data)], standalone_mode=False)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_a_backup_that_is_ended_by_a_signal_leaves_no_copy_of_the_database(home, tmp_path, monkeypatch, ending):
    monkeypatch.setattr(archive, "write", lambda *_: signal.raise_signal(ending))
    before = signal.signal(ending, lambda *_: None)
    try:
        with pytest.raises(SystemExit):
            back_up(home, tmp_path / "file")
    finally:
        signal.signal(ending, before)
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_backup_without_its_key_does_not_displace_the_right_one_and_the_lack_is_told(home, place, tmp_path):
    file = tmp_path / "file"
    assert f"Backed up {home.data} to" in back_up(home, file)[0]
    file.write_bytes(repacked(file, **{"secret.key": b"stale"}))
    said = "".join(restore(home, file))
    assert (f"Restored {home.data} to" in said, "Warning" in said) == (True, False)
    assert (home.data / "secret.key").read_text().strip() == KEY
    assert "no key here opens the stored credentials" in restore(place("new"), file)[-1]


def test_the_key_that_opens_the_credentials_is_not_lost_unnoticed(home, backup, place, tmp_path):
    with pytest.raises(Refusal, match="ORCHESTRA_SECRET_KEY is not the key"):
        restore(place("new", secret_key="another"), backup)
    restore(new := place("new", secret_key=KEY), backup)
    assert not (new.data / "secret.key").exists()
    assert "Warning" not in "".join(back_up(new, backup))
    with pytest.raises(Refusal, match=r"secret\.key is missing"):
        back_up(place("new"), backup)


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgresql", marks=pytest.mark.thorough)])
def test_what_a_restore_replaces_can_be_put_back(backup, place, kind):
    restore(live := place("live", kind), backup)
    rename_ada(live, "Later")
    (live.data / "preambles/later.j2").write_text("Later.")
    (live.data / "host-id").write_text("two\n")
    said = restore(live, backup)
    assert (adas_name(live), (live.data / "preambles/later.j2").exists()) == ("", False)
    assert (live.data / "host-id").read_text() == "two\n"
    [aside] = (live.data / "backups").iterdir()
    assert str(aside) in "".join(said)
    restore(live, aside)
    assert (adas_name(live), (live.data / "preambles/later.j2").exists()) == ("Later", True)


def test_undoing_a_restore_takes_away_the_preambles_that_it_brought(home, backup):
    shutil.rmtree(home.data / "preambles")
    restore(home, backup)
    restore(home, *home.data.glob("backups/*"))
    assert list(home.data.glob("preambles/*")) == []


def test_a_damaged_database_is_set_aside_as_it_is(home, backup):
    (home.data / "orchestra.db").write_bytes(b"rubble" * 1000)
    restore(home, backup)
    assert adas_name(home) == ""
    assert [path.read_bytes() for path in home.data.glob("backups/*/orchestra.db")] == [b"rubble" * 1000]


def test_a_restore_waits_for_no_server_and_no_other_user_of_the_database(home, backup, place):
    rename_ada(home, "Later")
    with (
        connected_to(home) as engine,
        hold_server_locks(home.data, engine, Vault(KEY)),
        pytest.raises(Refusal, match="stop it first"),
    ):
        restore(home, backup)
    with closing(sqlite3.connect(home.data / "orchestra.db")) as other:
        other.execute("SELECT 1 FROM humans").fetchall()
        with pytest.raises(Refusal, match="another program has"):
            restore(home, backup)
    assert adas_name(home) == "Later"
    assert not list(home.data.glob("backups/*"))


def test_a_restore_that_is_cut_short_keeps_everything_out_until_it_is_run_again(home, backup, monkeypatch):
    def move(source, target, move=restoring.shutil.move):
        if source.name == "secret.key":
            raise KeyboardInterrupt
        move(source, target)

    rename_ada(home, "Later")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(restoring.shutil, "move", move)
        restore(home, backup)
    for use in (lambda: open_data(home.data, None), lambda: back_up(home, backup)):
        with pytest.raises(Refusal, match="was cut short"):
            use()
    [replaced] = home.data.glob("backups/*/orchestra.db")
    restore(home, backup)
    open_data(home.data, None).dispose()
    assert (adas_name(home), adas_name(home.model_copy(update={"data": replaced.parent}))) == ("", "Later")


@pytest.mark.thorough
def test_a_restore_into_postgresql_that_fails_changes_nothing(backup, place, monkeypatch):
    restore(live := place("live", "postgresql"), backup)
    rename_ada(live, "Later")
    before = rows_of(live), files_in(live.data)
    copy_in = copy_rows._copy_in
    monkeypatch.setattr(
        copy_rows, "_copy_in", lambda to, table, rows: table.name == "todos" or copy_in(to, table, rows)
    )
    with pytest.raises(Refusal, match="the table todos has 0 rows, and should have 1"):
        restore(live, backup)
    assert (rows_of(live), files_in(live.data)) == before


def test_a_passed_on_file_keeps_its_bytes_through_a_backup_although_its_original_is_gone(place, tmp_path):
    here, there = place("here", secret_key=KEY), place("there")
    with closing((harness := ActionHarness(here)).actions.database):
        harness.open("a").say("Look.", by=BOB, attachments=[file := upload(harness, "a.txt", b"kept")])
        harness.call("a", "attach_file", attachment=file)
        harness.reply("a", "Here.")
        harness.do(lambda ctx: attachments.discard(ctx.db, id=file))
    back_up(here, tmp_path / "backup.tar.gz")
    restore(there, tmp_path / "backup.tar.gz")
    with closing((harness := ActionHarness(there, is_peopled=True)).actions.database):
        while harness.do(attachments.sweep):
            pass
        [copy] = harness.rows(Attachment, copy_of=file)
        assert harness.read(chunk_for, copy.id, 0, by=BOB) == b"kept"


def test_hosts_keep_no_runner_session_or_file_from_after_the_backup(home, backup):
    def go_on(generations):
        harness = ActionHarness(home, is_peopled=True)
        with closing(harness.actions.database):
            harness.do(connections.host_arrived, "local", "one", "boot", generations)
            harness.restart("coder")
            file = harness.do(attachments.begin_upload, ADA, CHANNEL, "image.png", "image/png", 1, None)
            return harness.rows(Generation, agent="coder")[-1].session_key, file.id

    session, file = go_on([1, 2, 3])
    restore(home, backup)
    assert all(row["retired_at"] for row in rows_of(home)["generations"])
    new_session, new_file = go_on([1, 2, 3])
    assert new_session != session and new_file > file
