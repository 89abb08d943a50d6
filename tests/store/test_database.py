import threading
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from orchestra.actions.context import Actions
from orchestra.core.errors import Refusal
from orchestra.store.engine import connect, open_data
from orchestra.store.search import is_modelled
from orchestra.store.secret_key import save_key
from orchestra.store.tables import Handle, Table
from orchestra.store.vault import Vault


@pytest.fixture
def database(new_settings):
    with closing(Actions.open(new_settings()).database) as database:
        yield database


def test_the_migrations_build_exactly_the_tables(database):
    with database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": is_modelled})
        assert compare_metadata(context, Table.metadata) == []
        connection.execute(sa.text("ALTER TABLE handles ADD COLUMN stray integer"))
        assert [change[0] for change in compare_metadata(context, Table.metadata)] == ["remove_column"]


def test_the_migrations_build_the_same_partial_indexes_and_counters(tmp_path):
    """Alembic's comparison looks at neither."""

    def details(engine):
        with engine.connect() as connection:
            schema = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL").all()
        engine.dispose()
        partial = {name: sql.partition(" WHERE ")[2] for name, sql in schema if " WHERE " in sql}
        return partial, {name for name, sql in schema if "AUTOINCREMENT" in sql}

    Table.metadata.create_all(modelled := sa.create_engine("sqlite://"))
    partial, counted = details(modelled)
    assert "one_turn_in_flight" in partial and "attachments" in counted
    assert details(open_data(tmp_path, None)) == (partial, counted)


def test_of_writes_that_wait_together_only_the_one_that_raises_is_lost(database):
    go = threading.Event()

    def add(handle):
        def change(db):
            assert go.wait(60)
            db.insert(Handle, handle=handle, kind="human")
            if handle == "c":
                raise ValueError

        return database.write(change)

    futures = [add(handle) for handle in "abcde"]
    go.set()
    assert [future.exception() is None for future in futures] == [True, True, False, True, True]
    assert [row.handle for row in database.read_now(lambda db: db.find(Handle))] == ["a", "b", "d", "e"]


def test_a_read_sees_one_snapshot(database):
    def read_twice(db):
        first = db.find(Handle)
        database.write(lambda other: other.insert(Handle, handle="a", kind="human")).result()
        return first + db.find(Handle)

    assert database.read_now(read_twice) == []


def test_sqlite_commits_durably_and_keeps_its_files_private(tmp_path):
    engine = open_data(tmp_path / "data", None)
    save_key(tmp_path / "data", "a key")
    with engine.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2
    engine.dispose()
    assert [(tmp_path / name).stat().st_mode & 0o077 for name in ("data", "data/orchestra.db", "data/secret.key")] == [
        0
    ] * 3


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_database_from_a_newer_release_is_refused(kind, request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() + "?password=hunter2" if kind == "postgresql" else None
    engine = connect(tmp_path, url)
    with engine.begin() as connection:
        connection.execute(sa.text("CREATE TABLE alembic_version AS SELECT '9999' AS version_num"))
    with pytest.raises(Refusal, match=r"newer release of Orchestra: it is at revision 9999") as refusal:
        open_data(tmp_path, url)
    assert "hunter2" not in str(refusal.value)
    assert sa.inspect(engine).get_table_names() == ["alembic_version"]
    engine.dispose()


def test_a_key_that_was_sealed_under_another_secret_says_what_to_do():
    with pytest.raises(Refusal, match="ORCHESTRA_SECRET_KEY"):
        Vault("new").unseal(Vault("old").seal("dummy-key"))
