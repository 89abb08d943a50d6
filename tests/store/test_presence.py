"""How a node is admitted to PostgreSQL, and what it learns of the others."""

from contextlib import contextmanager

import pytest

from orchestra.core.errors import Unavailable
from orchestra.store.engine import connect
from orchestra.store.nodes import hold_server_locks
from orchestra.store.postgres_presence import NodeList, Presence
from orchestra.store.vault import Vault
from support.installation import TIMEOUT_S
from support.postgres import GUARDED


@contextmanager
def connected(folder, url):
    try:
        yield (engine := connect(folder, url))
    finally:
        engine.dispose()


@pytest.mark.anyio
async def test_a_node_joins_with_a_password_in_either_part_of_the_address(postgres, tmp_path):
    place = postgres.new_database().partition("@")[2]
    with connected(tmp_path, f"postgresql://orchestra@{place}") as engine, engine.begin() as connection:
        connection.exec_driver_sql(f"CREATE ROLE {GUARDED} LOGIN PASSWORD 'hunter2'")
    with (
        connected(tmp_path, f"postgresql://{GUARDED}:hunter2@{place}") as one,
        connected(tmp_path, f"postgresql://{GUARDED}@{place}?password=hunter2") as other,
    ):
        async with (
            Presence.open(one, 1, 0, TIMEOUT_S, print) as first,
            Presence.open(other, 2, 0, TIMEOUT_S, print) as second,
        ):
            assert [await first.beat(), await second.beat()] == [
                NodeList(True, {1, 2}, set(), {2: ""}),
                NodeList(False, {1, 2}, set(), {1: ""}),
            ]


def test_a_postgresql_that_cannot_end_idle_sessions_is_refused_at_the_start(postgres, tmp_path):
    with connected(tmp_path, postgres.new_database()) as engine:
        engine.connect().close()
        engine.dialect.server_version_info = (13, 9)
        with (
            pytest.raises(Unavailable, match=r"PostgreSQL 13\.9.* 14 or later"),
            hold_server_locks(tmp_path, engine, Vault("")),
        ):
            pass
