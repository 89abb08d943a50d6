"""Runs git in a checkout. Agents control its settings there, so it runs in the sandbox, with no network or secret.

Hooks, filters and fsmonitor are also switched off. They would garble or stall the output, and on a host that runs
without a sandbox, that is the only guard.
"""

import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO

from orchestra.git.errors import GitFailed, gist
from orchestra.git.run import LOCAL_S, NO_HOOKS, NO_SETTINGS, OUTPUT_BYTES, config_variables, find_git
from orchestra.host.projects.scratch import scratch_folder
from orchestra.host.sandbox.capture import Captured, capture
from orchestra.host.sandbox.launch import HOME, WORKSPACE, Bind, Launch
from orchestra.host.sandbox.spawn import Sandbox

_ENV = NO_SETTINGS | {
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": f"{os.devnull}/none",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_COMMITTER_NAME": "Orchestra",
    "GIT_COMMITTER_EMAIL": "orchestra@orchestra.invalid",
}
_CONFIG = [
    *NO_HOOKS,
    ("core.excludesFile", os.devnull),
    ("core.commitGraph", "false"),
    ("core.splitIndex", "false"),
    ("core.untrackedCache", "false"),
    ("submodule.recurse", "false"),
    ("log.showSignature", "false"),
    ("diff.autoRefreshIndex", "true"),
    ("diff.suppressBlankEmpty", "false"),
    ("i18n.logOutputEncoding", "UTF-8"),
    ("gc.auto", "0"),
]
_NO_FILTER = {"clean": "", "smudge": "", "process": "", "required": "false"}
_FILTERS_S = 20.0


class SandboxedCheckout:
    def __init__(
        self, sandbox: Sandbox, workspace: Path, folder: str, home: Path, binds: Sequence[Bind], *, writable: bool
    ) -> None:
        self.folder = folder
        # Both paths are as git sees them. The home is temporary.
        self.path = f"{sandbox.inside(workspace, WORKSPACE)}/{folder}"
        self.home = sandbox.inside(home, HOME)
        self._sandbox = sandbox
        self._home = home
        self._binds = [Bind(workspace, WORKSPACE, writable), *binds]
        self._config = list(_CONFIG)

    async def git(
        self,
        *arguments: str,
        feed: bytes | IO[bytes] = b"",
        sink: IO[bytes] | None = None,
        env: Mapping[str, str] | None = None,
        most_bytes: int = OUTPUT_BYTES,
        timeout_s: float = LOCAL_S,
        check: bool = True,
        within: str = "",
    ) -> Captured:
        """Runs git in the checkout, or in the temporary repository at `within`."""
        path = within or self.path
        # Name the repository explicitly, so that neither a setting nor a search of parent folders leads git elsewhere.
        operands = ["-C", path, f"--git-dir={path}/.git", f"--work-tree={path}", *arguments]
        launch = self._launch([find_git()[0]], operands, env or {})
        done = await capture(self._sandbox, launch, timeout_s=timeout_s, most_bytes=most_bytes, feed=feed, sink=sink)
        if check:
            self.require(done, f"git {arguments[0]}")
        return done

    async def program(self, name: str, *operands: str, feed: bytes = b"") -> Captured:
        launch = self._launch([name], operands, {})
        return await capture(self._sandbox, launch, timeout_s=LOCAL_S, most_bytes=OUTPUT_BYTES, feed=feed)

    def require(self, done: Captured, what: str) -> None:
        if done.code != 0:
            cause = "its output is too large" if done.is_cut else gist(done.err) if done.code else "it took too long"
            raise GitFailed(f"{what} failed in {self.folder}/: {cause}")

    async def commits(self, *names: str) -> list[str | None]:
        """Resolves each name to a commit id, or to None if it names no commit here."""
        asked = "".join(f"{name}^{{commit}}\n" for name in names).encode()
        lines = (await self.git("cat-file", "--batch-check=%(objectname)", feed=asked)).text.split("\n")
        found = [line if len(line) in (40, 64) and line.isalnum() else None for line in lines]
        return (found + [None] * len(names))[: len(names)]

    async def count(self, wanted: Sequence[str], unwanted: Sequence[str | None]) -> int:
        """Counts the commits that lead to `wanted` and not to `unwanted`. Names that are unknown here are skipped."""
        command = ("rev-list", "--ignore-missing", "--count", "--stdin")
        return int((await self.git(*command, feed=revisions(wanted, unwanted))).text or 0)

    async def has_ancestor(self, commit: str, ancestor: str) -> bool:
        return (await self.git("merge-base", "--is-ancestor", ancestor, commit, check=False)).code == 0

    async def switch_filters_off(self) -> None:
        command = ("config", "--null", "--name-only", "--get-regexp", r"^filter\.")
        listing = await self.git(*command, most_bytes=16 * 1024, timeout_s=_FILTERS_S, check=False)
        if listing.code != 1:
            self.require(listing, "git config")
        filters = {os.fsdecode(key).rpartition(".")[0] for key in listing.out.split(b"\0") if key}
        self._config += [(f"{name}.{key}", value) for name in filters for key, value in _NO_FILTER.items()]

    def _launch(self, command: Sequence[str], operands: Sequence[str], env: Mapping[str, str]) -> Launch:
        env = _ENV | config_variables(self._config) | dict(env)
        return Launch(command, self._home, env=env, binds=self._binds, operands=operands)


@asynccontextmanager
async def entered(
    sandbox: Sandbox, workspace: Path, folder: str, *, writable: bool = False, binds: Sequence[Bind] = ()
) -> AsyncIterator[SandboxedCheckout]:
    """Yields a checkout in which to run git, with a temporary home and with its filters switched off."""
    async with scratch_folder(sandbox.data) as home:
        checkout = SandboxedCheckout(sandbox, workspace, folder, home, binds, writable=writable)
        await checkout.switch_filters_off()
        yield checkout


def revisions(wanted: Sequence[str], unwanted: Sequence[str | None]) -> bytes:
    """Formats revisions to include and to exclude as input for git's `--stdin`."""
    return "".join(f"{line}\n" for line in [*wanted, *(f"^{each}" for each in unwanted if each)]).encode()
