"""Rules for workspaces: which agents need one, who can share one, and which files are only caches."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

# How long after its last turn a thread's workspace is freed, if nothing would be lost.
IDLE_THREAD_SECONDS = 24 * 60 * 60

# A tool puts this file in a folder to mark it as a cache: https://bford.info/cachedir/
TAG = "CACHEDIR.TAG"
_FOLDERS = (
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".tox",
    ".nox",
    ".gradle",
    ".turbo",
    ".parcel-cache",
    ".sass-cache",
    ".next/cache",
    ".angular/cache",
    "node_modules/.cache",
    "node_modules/.vite",
)
_ENDINGS = (".pyc", ".tsbuildinfo", "/.eslintcache", "/.stylelintcache", "/.phpunit.result.cache", "/.coverage")


@dataclass(frozen=True)
class WorkspaceAgent:
    handle: str
    host: str
    runner_kind: str
    permissions: Collection[str]


def can_write(runner_kind: str, permissions: Collection[str]) -> bool:
    return runner_kind == "acp" or "shell" in permissions


def uses_workspace(runner_kind: str, permissions: Collection[str], *, has_projects: bool) -> bool:
    return has_projects or can_write(runner_kind, permissions)


def roster_fault(roster: Sequence[WorkspaceAgent], projects: Collection[str]) -> str | None:
    """Returns why a roster cannot work in one workspace with these projects, or None if it can."""
    users = [each for each in roster if uses_workspace(each.runner_kind, each.permissions, has_projects=bool(projects))]
    if other := next((each for each in users if each.host != users[0].host), None):
        return (
            f"@{users[0].handle} runs on the host {users[0].host!r} and @{other.handle} on {other.host!r}, "
            "but both need the channel's workspace, which is on one host"
        )
    return None


def is_cache_folder(path: str, names: Collection[str]) -> bool:
    """Whether a folder with the entries `names` is only a cache. A git repository never is."""
    return ".git" not in names and (TAG in names or any(path.endswith(f"/{folder}") for folder in _FOLDERS))


def is_cache_file(path: str) -> bool:
    return path.endswith(_ENDINGS)
