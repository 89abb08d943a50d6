"""A PostgreSQL for one run. Unlike that of the tests, it flushes every commit to the disk."""

import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from support.postgres import Postgres, programs


@contextmanager
def durable_postgres(disk: Path) -> Iterator[Postgres]:
    if not (found := programs()):
        raise SystemExit("--postgres needs PostgreSQL's server programs: put the folder of initdb on the PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with TemporaryDirectory(prefix="orchestra-benchmark-", dir=disk) as folder:
        # It refuses to run as root.
        if user := "nobody" if os.geteuid() == 0 else None:
            shutil.chown(folder, user)

        def control(*arguments: str) -> None:
            command = [found / "pg_ctl", "--silent", f"--pgdata={folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, env={}, check=True, stdout=subprocess.DEVNULL)

        control("init", "--options=--username=orchestra --auth=trust --encoding=UTF8")
        control("start", f"--log={folder}/log", f"--options=-p {port} -h 127.0.0.1 -k ''")
        try:
            yield Postgres(port)
        finally:
            control("stop", "--mode=immediate")
