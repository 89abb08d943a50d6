"""A PostgreSQL server of the tests' own, on a free loopback port."""

import itertools
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

# The one role that must give a password, once a test has made it.
GUARDED = "guarded"


def programs():
    """The folder of the server's programs, or None. Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, port, control=None):
        self.port, self._control = port, control
        self._base = f"postgresql://orchestra@127.0.0.1:{port}"
        self._numbers = itertools.count()

    def new_database(self):
        """Returns its URL."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(f"{self._base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self._base}/{name}"

    def stop(self, mode="immediate"):
        """By default as a crash would. Every database of this server goes away, so do not share it with other tests."""
        self._control("stop", f"--mode={mode}")

    def start(self):
        self._control("start")


@contextmanager
def running_postgres():
    # PostgreSQL refuses to run as root, and only their owner may enter pytest's own folders.
    user = "nobody" if os.geteuid() == 0 else None
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs() / program, "--pgdata", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, env={}, check=True, stdout=subprocess.DEVNULL)

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        run("initdb", "--username=orchestra", "--auth=trust", "--encoding=UTF8", "--no-sync")
        rules = Path(folder, "data", "pg_hba.conf")
        rules.write_text(f"host all {GUARDED} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        control = partial(run, "pg_ctl", f"--log={folder}/log", f"--options=-p {port} -h 127.0.0.1 -k '' -c fsync=off")
        (server := Postgres(port, control)).start()
        try:
            yield server
        finally:
            if Path(folder, "data", "postmaster.pid").exists():
                server.stop()
