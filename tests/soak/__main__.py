"""Reads the arguments, and runs the soak in namespaces of its own.

There it has a small disk that it may fill, and can see and signal no process but its own. All of them end with it.
"""

import argparse
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_ENTER = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
# Only root may mount, and PostgreSQL will not run as root. The shell stays, to collect processes that are orphaned.
_MOUNT_AND_RUN = """
mount -t tmpfs -o "size=${DISK_MIB:-1}m" tmpfs "$0" && unshare --map-user=1000 --map-group=1000 "$@"
exit $?
"""


def obstacle():
    """Why the soak cannot run on this machine, if it cannot."""
    if not (shutil.which("unshare") and shutil.which("bwrap")):
        return "the soak needs Linux, with unshare and bubblewrap"
    with tempfile.TemporaryDirectory() as disk:
        tried = subprocess.run([*_ENTER, "sh", "-c", _MOUNT_AND_RUN, disk, "true"], capture_output=True, text=True)
    return f"the soak needs user namespaces, and was refused: {tried.stderr.strip()}" if tried.returncode else None


def main():
    parser = argparse.ArgumentParser("scripts/soak", description="Soaks real processes in load and faults.")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="chooses the faults and the load")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--database", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--pace", type=float, default=4, help="messages a second, while the server answers")
    parser.add_argument("--logs", type=Path, help="a folder in which to keep the logs; by default only a failure's are")
    given = parser.parse_args()
    if given.faults < 0 or not 0 < given.pace <= 1000:
        parser.error("--faults cannot be negative, and --pace must be above 0 and at most 1000")
    if problem := obstacle():
        sys.exit(problem)
    logs = (given.logs or Path(tempfile.mkdtemp(prefix="orchestra-soak-"))).absolute()
    logs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as disk:
        arguments = map(str, (given.seed, given.faults, given.database, given.pace, disk, logs))
        command = [*_ENTER, "sh", "-c", _MOUNT_AND_RUN, disk, sys.executable, "-m", "soak.run", *arguments]
        environment = {"PATH": os.environ["PATH"], "HOME": disk, "PYTHONPATH": str(Path(__file__).parent.parent)}
        # Room for the programs' own files and for what the load stores, with little over, so that it fills quickly.
        environment["DISK_MIB"] = str(round(160 + given.faults * (0.2 + given.pace / 8)))
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            code = subprocess.run(command, env=environment).returncode
        except KeyboardInterrupt:
            code = 128 + signal.SIGINT
    if code or given.logs:
        print(f"The logs are in {logs}")
    else:
        shutil.rmtree(logs)
    sys.exit(code)


if __name__ == "__main__":
    main()
