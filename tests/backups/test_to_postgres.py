import sqlite3
from contextlib import closing

import pytest
from pydantic import SecretStr

from orchestra.actions.channels import attachments
from orchestra.actions.context import Actions
from orchestra.backups import copy_rows
from orchestra.backups.create import back_up
from orchestra.backups.restore import restore
from orchestra.backups.to_postgres import copy_to_postgres
from orchestra.core.errors import Refusal
from orchestra.queries.search import search
from orchestra.schemas.search import Search
from orchestra.store.engine import open_data
from orchestra.store.nodes import hold_server_locks
from orchestra.store.vault import Vault
from support.action_harness import ADA, BOB, CHANNEL, ActionHarness
from support.released import KEY, connected_to, rows_of


@pytest.fixture
def moved(home, place):
    return place("home", "postgresql")


def test_every_row_arrives_and_the_work_goes_on_with_new_ids(home, moved, monkeypatch):
    monkeypatch.setattr(copy_rows, "_COPY_BYTES", 1_000)
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    # As a command leaves it that was run with the variable set too early.
    open_data(moved.data, moved.database_url.get_secret_value()).dispose()
    assert "of which 12 are messages" in copy_to_postgres(moved)[0]
    assert rows_of(moved) == rows_of(home)
    with pytest.raises(Refusal, match="holds an installation already"):
        copy_to_postgres(moved)
    harness = ActionHarness(moved, is_peopled=True)
    with closing(harness.actions.database):
        assert harness.say("Größe again").id == 13
        assert len(harness.actions.database.read_now(search, BOB, Search(q="grosse")).items) == 2
        # The second attachment was deleted.
        assert harness.do(attachments.begin_upload, ADA, CHANNEL, "new", "text/plain", 1, None).id == 3
        harness.finish()
        harness.check_invariants()


def test_a_thread_survives_the_copy_a_backup_and_a_restore_and_is_searched_with_its_channel(
    home, moved, place, tmp_path
):
    harness = ActionHarness(home, is_peopled=True)
    with closing(harness.actions.database):
        name = harness.thread("@bob a word").channel
        harness.say("@bob a kestrel", channel=name)
    copy_to_postgres(moved)
    assert rows_of(moved) == rows_of(home)
    back_up(moved, tmp_path / "backup.tar.gz")
    restore(back := place("back"), tmp_path / "backup.tar.gz")
    for settings in (moved, back):
        assert [row["owner"] for row in rows_of(settings)["channels"] if row["name"] == name] == [None]
        with closing(Actions.open(settings).database) as database:
            hits = database.read_now(search, BOB, Search(q="kestrel", channel=CHANNEL)).items
            assert [hit.channel for hit in hits] == [name]


def test_a_row_that_postgresql_refuses_leaves_it_empty_and_is_not_quoted(home, moved):
    with closing(sqlite3.connect(home.data / "orchestra.db")) as connection, connection:
        connection.execute("UPDATE messages SET text = 'private', created_at = 'never'")
    with pytest.raises(Refusal, match="cannot copy the table messages") as refusal:
        copy_to_postgres(moved)
    assert "private" not in str(refusal.value)
    assert rows_of(moved) == {}


def test_it_needs_both_databases_and_no_server(home, moved):
    with pytest.raises(Refusal, match="set ORCHESTRA_DATABASE_URL"):
        copy_to_postgres(home)
    with pytest.raises(Refusal, match="there is no SQLite database"):
        copy_to_postgres(moved.model_copy(update={"data": home.data / "typo"}))
    elsewhere = home.data / "elsewhere"
    for serving, data, fault in ((home, home.data, "on the data folder"), (moved, elsewhere, "stop every node")):
        with (
            connected_to(serving) as engine,
            hold_server_locks(data, engine, Vault(KEY)),
            pytest.raises(Refusal, match=fault),
        ):
            copy_to_postgres(moved)


def test_it_refuses_an_empty_source_and_a_key_that_would_lock_the_credentials_away(home, moved):
    with pytest.raises(Refusal, match="ORCHESTRA_SECRET_KEY is not the key"):
        copy_to_postgres(moved.model_copy(update={"secret_key": SecretStr("a new one for the nodes")}))
    (home.data / "orchestra.db").write_bytes(b"")
    with pytest.raises(Refusal, match="holds no installation"):
        copy_to_postgres(moved)
    assert rows_of(moved) == {}
