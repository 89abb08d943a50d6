"""Runs git outside any sandbox: against a remote, or in a repository that no agent can write."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from orchestra.core.projects.remotes import check_source
from orchestra.git.credentials import GitCredentials, access_to, without_credential
from orchestra.git.errors import GitFailed, gist
from orchestra.protocol.remotes import Remote

# The oldest supported git, which is the first that can take all its settings from environment variables.
OLDEST = (2, 32)
LOCAL_S = 600.0
OUTPUT_BYTES = 32 * 1024 * 1024
TIDYING_S = 0.3

NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
NO_HOOKS = [("core.hooksPath", os.devnull), ("core.fsmonitor", "false")]
_ALWAYS = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "https:http:ssh:git:file",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
}
_CONFIG = [
    *NO_HOOKS,
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
]


@dataclass(frozen=True)
class GitResult:
    code: int
    out: bytes
    err: str

    @property
    def text(self) -> str:
        return self.out.decode(errors="replace").strip()


def find_git() -> tuple[str, str]:
    """Returns git's path and version. Raises `GitFailed` if it is missing or too old."""
    if (path := shutil.which("git", path=_search_path())) is None:
        raise GitFailed("git is not installed. Install it, for example with `sudo apt install git`")
    version = _version(path)
    if version < OLDEST:
        raise GitFailed(f"{path} is too old or does not run. Install git {OLDEST[0]}.{OLDEST[1]} or later")
    return path, ".".join(map(str, version))


def config_variables(config: Sequence[tuple[str, str]]) -> dict[str, str]:
    """Returns the environment variables that give git this configuration. They override every configuration file."""
    env = {"GIT_CONFIG_COUNT": str(len(config))}
    for number, (key, value) in enumerate(config):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


async def run_git(
    *arguments: str,
    repository: Path | None = None,
    remote: Remote | None = None,
    feed: bytes | IO[bytes] = b"",
    sink: IO[bytes] | None = None,
    timeout_s: float = LOCAL_S,
    check: bool = True,
) -> GitResult:
    """Runs git and returns its output. Cancelling it kills git and its helpers.

    Git gets a credential and the network's settings only if `remote` is given.
    """
    command = [find_git()[0], f"--git-dir={repository or os.devnull}", *arguments]
    try:
        with ExitStack() as stack:
            access = stack.enter_context(access_to(_checked(remote))) if remote else GitCredentials(NO_SETTINGS)
            env = {"PATH": _search_path(), **access.env, **_ALWAYS, **config_variables([*_CONFIG, *access.config])}
            # Use files and not pipes, because a shared ssh connection that outlives git would hold a pipe open.
            given, out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
            if isinstance(feed, bytes):
                given.write(feed)
                feed = given
            feed.seek(0)
            code = await _execute(command, env, (feed, sink or out, err), timeout_s)
            out.seek(0)
            err.seek(0)
            said, complaint = out.read(OUTPUT_BYTES), err.read(OUTPUT_BYTES).decode(errors="replace")
    except TimeoutError:
        subject, field = ("it", "source") if remote else (f"git {arguments[0]}", "")
        raise GitFailed(f"{subject} did not finish within {timeout_s:g} seconds", field) from None
    except OSError as error:
        raise GitFailed(f"git could not be run: {error.strerror}") from None
    finished = GitResult(code, said, without_credential(complaint, remote) if remote else complaint)
    if check and code:
        raise GitFailed(f"git {arguments[0]} failed: {gist(finished.err)}")
    return finished


def _checked(remote: Remote) -> Remote:
    try:
        check_source(remote.source)
    except ValueError as error:
        raise GitFailed(str(error), "source") from None
    return remote


async def _execute(command: list[str], env: dict[str, str], streams: Sequence[IO[bytes]], timeout_s: float) -> int:
    stdin, stdout, stderr = streams
    # In its own session, git has no terminal to prompt at, and its helpers can be killed with it.
    process = await asyncio.create_subprocess_exec(
        *command, env=env, cwd="/", stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True
    )
    try:
        return await asyncio.wait_for(process.wait(), timeout_s)
    except BaseException:
        try:
            # Send SIGTERM first, so that git removes its lock files.
            _signal(process.pid, signal.SIGTERM)
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), TIDYING_S)
        finally:
            _signal(process.pid, signal.SIGKILL)
            await process.wait()
        raise


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _search_path() -> str:
    folders = [*os.environ.get("PATH", "").split(os.pathsep), "/usr/local/bin", "/usr/bin", "/bin"]
    return os.pathsep.join(filter(os.path.isabs, folders))


@cache
def _version(path: str) -> tuple[int, ...]:
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run([path, "version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=10).stdout
        if found := re.search(rb"(\d+)\.(\d+)\.(\d+)", said):
            return tuple(map(int, found.groups()))
    return ()
