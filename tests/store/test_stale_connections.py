"""The pool replaces a lost connection to PostgreSQL, and pings only one that may be lost."""

from unittest.mock import patch

import psycopg
import pytest

from orchestra.store import stale_connections
from orchestra.store.engine import connect


@pytest.fixture
def engine(postgres, tmp_path):
    yield (engine := connect(tmp_path, postgres.new_database()))
    engine.dispose()


def backend(engine):
    with engine.begin() as connection:
        return connection.exec_driver_sql("SELECT pg_backend_pid()").scalar_one()


@pytest.mark.parametrize(("trusted_s", "pings"), [(3600, 0), (-1, 3)])
def test_only_a_connection_that_has_been_idle_is_pinged(engine, monkeypatch, trusted_s, pings):
    monkeypatch.setattr(stale_connections, "TRUSTED_S", trusted_s)
    first = backend(engine)
    with patch.object(engine.dialect, "do_ping", wraps=engine.dialect.do_ping) as ping:
        assert [backend(engine) for _ in range(3)] == [first] * 3
    assert ping.call_count == pings


def test_a_connection_that_the_server_has_just_ended_is_replaced(engine, monkeypatch):
    monkeypatch.setattr(stale_connections, "TRUSTED_S", 3600)
    first = backend(engine)
    with psycopg.connect(str(engine.url.set(drivername="postgresql"))) as other:
        assert other.execute("SELECT pg_terminate_backend(%s, 30000)", [first]).fetchone() == (True,)
    assert backend(engine) != first
