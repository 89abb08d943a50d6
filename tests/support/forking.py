"""Runs the `orchestra` command in a fork of a process that has imported it, which saves seconds each time."""

import multiprocessing
import os
import subprocess
import sys
from functools import cache
from multiprocessing import forkserver
from unittest.mock import patch

_CONTEXT = multiprocessing.get_context("forkserver")


class Forked:
    """As much of `subprocess.Popen` as the tests use. Its output goes to files."""

    def __init__(self, arguments, environment, folder, out, err):
        _start_the_template()
        self.args = ["orchestra", *map(str, arguments)]
        self._process = _CONTEXT.Process(target=_become, args=(self.args, environment, folder, out, err))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if (code := self.poll()) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return code

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    communicate = wait


@cache
def _start_the_template():
    _CONTEXT.set_forkserver_preload([__name__, "orchestra.cli.serve", "orchestra.cli.admin", "alembic.command"])
    # Nothing of the developer's environment may be read at import, or show in /proc.
    with patch.dict(os.environ, {"PYTHONPATH": os.pathsep.join(sys.path)}, clear=True):
        forkserver.ensure_running()


def _become(arguments, environment, folder, out, err):
    from orchestra.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), number)
    sys.argv = arguments
    main()
