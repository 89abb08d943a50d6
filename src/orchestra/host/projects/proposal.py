"""What a push would send, read outside the sandbox from the very objects that would be pushed."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from orchestra.core.projects.check_inputs import check_inputs
from orchestra.core.text.sizes import one_line
from orchestra.git.run import run_git
from orchestra.host.projects.mirror import Fetched
from orchestra.protocol.remotes import ProjectOrder

LISTED = 100
TESTS_LISTED = 20
LINE_CHARS = 160
READING_S = 120.0
_STATUSES = {"A": "added", "D": "deleted"}


class Summary(TypedDict):
    """The fields of a `Publication` that describe its commits and files."""

    commits_heading: str
    commits: list[str]
    files_heading: str
    files: list[str]
    test_changes: list[str]


async def is_ancestor(repository: Path, older: str, newer: str) -> bool:
    return not (await run_git("merge-base", "--is-ancestor", older, newer, repository=repository, check=False)).code


async def fork_point(repository: Path, one: str, other: str) -> str | None:
    return (await run_git("merge-base", one, other, repository=repository, check=False)).text or None


async def summary(repository: Path, fetched: Fetched, commit: str, fork: str, project: ProjectOrder) -> Summary:
    async def lines(*arguments: str) -> list[str]:
        done = await run_git(*arguments, repository=repository, timeout_s=READING_S)
        return done.out.decode(errors="replace").split("\n")[:-1]

    new = [commit, *(f"^{tip}" for tip in fetched.tips), "--"]
    [count] = await lines("rev-list", "--count", *new)
    commits = await lines("log", f"--max-count={LISTED}", "--abbrev=8", "--format=%h %an: %s", *new)
    *files, total = await lines("diff", "--numstat", "--shortstat", "--find-renames", fork, commit, "--") or ["No file"]
    return Summary(
        commits_heading=f"New commits ({int(count):,}):",
        commits=listed(commits, int(count)),
        files_heading=f"Against {project.remote.base}: {total.strip()}",
        files=listed([_counted(file) for file in files[:LISTED]], len(files)),
        test_changes=await _test_changes(repository, fork, commit, [project.setup, *project.checks.values()]),
    )


async def _test_changes(repository: Path, fork: str, commit: str, commands: Sequence[str]) -> list[str]:
    """Lists the tests and CI settings that a pull request would add, change or delete. A rename counts as two."""
    options = ("-z", "--name-status", "--no-renames")
    done = await run_git("diff", *options, fork, commit, "--", repository=repository, timeout_s=READING_S)
    words = done.out.decode(errors="replace").split("\0")
    statuses = dict(zip(words[1::2], words[::2], strict=False))
    # New tests come last, because only a change or a deletion can weaken a test that was there.
    paths = sorted(check_inputs(statuses, commands), key=lambda path: statuses[path] == "A")
    return listed([f"{_STATUSES.get(statuses[path], 'changed')} {path}" for path in paths[:TESTS_LISTED]], len(paths))


def _counted(line: str) -> str:
    added, removed, path = line.split("\t", 2)
    return f"binary {path}" if added == "-" else f"+{added} -{removed} {path}"


def listed(lines: list[str], count: int) -> list[str]:
    """Makes each of the first lines of a list safe to show, and says how many of its `count` are left out."""
    shown = ["".join(c if c.isprintable() else "\ufffd" for c in one_line(line, LINE_CHARS)) for line in lines]
    return shown + [f"and {count - len(lines):,} more"] * (count > len(lines))
