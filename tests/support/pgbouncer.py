"""A real PgBouncer in front of the tests' PostgreSQL, on a free loopback port."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from support.installation import eventually


def program():
    """Its path, or None. Debian keeps it off an ordinary user's PATH."""
    return shutil.which("pgbouncer", path=f"{os.environ.get('PATH', os.defpath)}{os.pathsep}/usr/sbin")


class PgBouncer:
    def __init__(self, port, database):
        self._base = f"postgresql://orchestra@127.0.0.1:{port}"
        self.url = f"{self._base}/{database}"

    def command(self, text):
        with psycopg.connect(f"{self._base}/pgbouncer", autocommit=True) as console:
            console.execute(text)

    def is_up(self):
        with suppress(psycopg.OperationalError):
            self.command("SHOW VERSION")
            return True
        return False


@contextmanager
def running_pgbouncer(postgres, **settings):
    """In front of a new database. The settings are those of its `[pgbouncer]` section."""
    database = postgres.new_database().rpartition("/")[2]
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
        settings |= {"auth_type": "trust", "auth_file": "users", "admin_users": "orchestra"}
        lines = ["[databases]", f"{database} = host=127.0.0.1 port={postgres.port}", "[pgbouncer]"]
        Path(folder, "settings").write_text("\n".join(lines + [f"{key} = {it}" for key, it in settings.items()]))
        Path(folder, "users").write_text('"orchestra" ""\n')
        with subprocess.Popen([program(), "--quiet", "settings"], user=user, cwd=folder, env={}) as process:
            try:
                pooler = PgBouncer(port, database)
                eventually(lambda: process.poll() is not None or pooler.is_up())
                assert process.poll() is None, "PgBouncer did not start"
                yield pooler
            finally:
                process.kill()
