"""PgBouncer is refused in transaction and statement mode, whatever state its pool is in, and works in session mode."""

import signal
from contextlib import ExitStack, closing

import psycopg
import pytest

from orchestra.core.errors import Unavailable
from orchestra.store.engine import connect, open_data
from support import pgbouncer
from support.cluster import Cluster
from support.fakes.manual_host import PATIENT, manual_host
from support.installation import eventually
from support.pgbouncer import running_pgbouncer

pytestmark = pytest.mark.skipif(not pgbouncer.program(), reason="PgBouncer is not installed")

REFUSAL = "is behind PgBouncer, or another pooler, in transaction or statement mode"


def fill_pool(pooler, sessions):
    """Leaves this many idle sessions in the pool."""
    with ExitStack() as stack:
        for _ in range(sessions):
            stack.enter_context(psycopg.connect(pooler.url)).execute("SELECT 1")


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize("rotates", [0, 1])
@pytest.mark.parametrize("idle", [0, 1, 2, 3, 6])
def test_a_pool_that_shares_sessions_is_refused_however_many_are_idle(postgres, tmp_path, mode, rotates, idle):
    with running_pgbouncer(postgres, pool_mode="transaction", server_round_robin=rotates) as pooler:
        fill_pool(pooler, idle)
        pooler.command(f"SET pool_mode = '{mode}'")
        for _ in range(3):
            with pytest.raises(Unavailable, match=REFUSAL):
                open_data(tmp_path, pooler.url)


@pytest.mark.parametrize("rotates", [0, 1])
def test_a_pool_of_whole_sessions_is_accepted(postgres, tmp_path, rotates):
    with running_pgbouncer(postgres, pool_mode="session", server_round_robin=rotates) as pooler:
        for idle in range(4):
            fill_pool(pooler, idle)
            with (engine := connect(tmp_path, pooler.url)).connect() as connection:
                assert connection.exec_driver_sql("SELECT 1").scalar() == 1
            engine.dispose()


@pytest.mark.parametrize("command", [("serve", "--port", "0"), ("user", "add", "ada"), ("backup", "out.tar.gz")])
def test_the_server_and_commands_say_what_to_do_and_write_nothing(postgres, installation, command):
    with running_pgbouncer(postgres, pool_mode="transaction", default_pool_size=1) as pooler:
        done = installation.run(*command, ORCHESTRA_DATABASE_URL=pooler.url.replace("@", ":hunter2@"))
        assert (done.returncode, REFUSAL in done.stderr, "Set pool_mode = session" in done.stderr) == (1, True, True)
        assert "hunter2" not in done.stderr
        with psycopg.connect(pooler.url) as database:
            left = "SELECT FROM pg_stat_user_tables UNION ALL SELECT FROM pg_prepared_statements"
            assert database.execute(left).rowcount == 0


def test_nodes_work_through_session_mode_and_name_a_mode_that_changes_under_them(postgres, tmp_path):
    with (
        running_pgbouncer(postgres, pool_mode="session", default_pool_size=40) as pooler,
        closing(Cluster(tmp_path, pooler.url, **PATIENT)) as cluster,
    ):
        near, far = cluster.add_node(), cluster.add_node()
        near.admin = near.human("ada", admin=True)
        far.admin = far.client(near.admin.token)
        near.admin.script("sam", "unused", host="sam")
        near.admin.channel("room", ["sam"])
        with manual_host(far, "sam") as host:
            near.admin.say("room", "Go.")
            assert host.turn("sam")
        near.stop(signal.SIGKILL)
        eventually(lambda: "runs the timers" in far.log)
        assert "cut off" not in near.log + far.log

        pooler.command("SET pool_mode = 'transaction'")
        pooler.command(f"KILL {(database := pooler.url.rpartition('/')[2])}")
        pooler.command(f"RESUME {database}")
        eventually(lambda: REFUSAL in far.log)
        assert far.log.count("Joined the database") == 1
