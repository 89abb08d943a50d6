"""A database that Orchestra cannot use is refused by its fault, before anything is written to it."""

import psycopg
import pytest
import sqlalchemy as sa

from orchestra.core.errors import Refusal
from orchestra.store.engine import connect, open_data


def test_another_programs_database_is_not_taken_for_a_newer_releases(tmp_path):
    with (engine := connect(tmp_path, None)).begin() as connection:
        connection.execute(sa.text("CREATE TABLE alembic_version AS SELECT 'ae1027a6acf' AS version_num"))
    engine.dispose()
    with pytest.raises(Refusal, match="is another program's"):
        open_data(tmp_path, None)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_postgresql_must_hold_unicode(postgres, tmp_path, encoding):
    server, name = f"postgresql://orchestra@127.0.0.1:{postgres.port}", encoding.lower()
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(Refusal, match=f"has the encoding {encoding}, and Orchestra needs UTF8"):
        open_data(tmp_path, f"{server}/{name}")


def test_a_password_with_an_at_sign_is_not_quoted_as_the_host(tmp_path):
    with pytest.raises(Refusal, match="write each @ as %40") as refusal:
        connect(tmp_path, "postgresql://ada:one@zebra@127.0.0.1/orchestra")
    assert "zebra" not in str(refusal.value)
