"""A server whose loops fail, whose disk is full as it starts, or whose database goes away."""

import asyncio
import os
import socket
import sys

import psycopg
import pytest
import sqlalchemy as sa

from orchestra.host.data_folder import SERVER_URL_FILE
from orchestra.store.postgres_presence import Presence
from support.installation import TIMEOUT_S, eventually

# The watcher's first tick meets a full disk, and then the loop itself breaks.
BREAKING = """
import asyncio, errno, logging
from orchestra.cli import main
from orchestra.orchestrator.loops.deadlines import DeadlineWatcher

async def run(_):
    full = ExceptionGroup("", [OSError(errno.ENOSPC, "")])
    await asyncio.sleep(0.2)
    logging.getLogger("orchestra.watcher").error("Could not check", exc_info=full)
    raise RuntimeError

DeadlineWatcher.run = run
main()
"""


def test_an_outage_is_one_line_of_the_log_and_a_broken_loop_ends_the_server(installation):
    server = installation.spawn("serve", "--port", 0, "--no-host", program=[sys.executable, "-c", BREAKING])
    _, log = server.communicate(timeout=TIMEOUT_S)
    assert (server.returncode, "one of its loops failed" in log) == (1, True)
    assert "WARNING Could not check, because the server's disk is full\n2" in log


def test_the_local_host_is_started_once_its_folder_can_be_written_again(installation):
    (obstacle := installation.data / SERVER_URL_FILE).mkdir(parents=True)
    installation.start()
    eventually(lambda: "Could not start the local host" in installation.log)
    obstacle.rmdir()
    eventually(lambda: installation.host_pid)


@pytest.mark.anyio
async def test_a_node_that_loses_its_database_leaves_alone_the_socket_that_got_its_descriptor(postgres):
    url, loop = postgres.new_database(), asyncio.get_running_loop()
    engine = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"))
    with socket.socket() as other:
        async with Presence.open(engine, 1, 1, TIMEOUT_S, lambda _: None) as presence:
            number, backend = presence._listener.fileno(), presence._listener.info.backend_pid
            async with await psycopg.AsyncConnection.connect(url) as admin:
                await admin.execute("SELECT pg_terminate_backend(%s)", [backend])
            await asyncio.wait_for(presence.lost.wait(), TIMEOUT_S)
            loop.add_reader(os.dup2(other.fileno(), number), lambda: None)
        assert loop.remove_reader(number)
        os.close(number)
