"""What a push would send, read outside the sandbox from the very objects that would be pushed."""

from pathlib import Path
from typing import TypedDict

from orchestra.core.text.sizes import one_line
from orchestra.git.run import run_git
from orchestra.host.projects.mirror import Fetched

LISTED = 100
LINE_CHARS = 160
READING_S = 120.0


class Summary(TypedDict):
    """The fields of a `Publication` that describe its commits and files."""

    commits_heading: str
    commits: list[str]
    files_heading: str
    files: list[str]


async def is_ancestor(repository: Path, older: str, newer: str) -> bool:
    return not (await run_git("merge-base", "--is-ancestor", older, newer, repository=repository, check=False)).code


async def fork_point(repository: Path, one: str, other: str) -> str | None:
    return (await run_git("merge-base", one, other, repository=repository, check=False)).text or None


async def summary(repository: Path, fetched: Fetched, commit: str, fork: str, base: str) -> Summary:
    async def lines(*arguments: str) -> list[str]:
        done = await run_git(*arguments, repository=repository, timeout_s=READING_S)
        return done.out.decode(errors="replace").split("\n")[:-1]

    new = [commit, *(f"^{tip}" for tip in fetched.tips), "--"]
    [count] = await lines("rev-list", "--count", *new)
    commits = await lines("log", f"--max-count={LISTED}", "--abbrev=8", "--format=%h %an: %s", *new)
    *files, total = await lines("diff", "--numstat", "--shortstat", "--find-renames", fork, commit, "--") or ["No file"]
    return Summary(
        commits_heading=f"New commits ({int(count):,}):",
        commits=_listed(commits, int(count)),
        files_heading=f"Against {base}: {total.strip()}",
        files=_listed([_counted(file) for file in files[:LISTED]], len(files)),
    )


def _counted(line: str) -> str:
    added, removed, path = line.split("\t", 2)
    return f"binary {path}" if added == "-" else f"+{added} -{removed} {path}"


def _listed(lines: list[str], count: int) -> list[str]:
    shown = ["".join(c if c.isprintable() else "\ufffd" for c in one_line(line, LINE_CHARS)) for line in lines]
    return shown + [f"and {count - len(lines):,} more"] * (count > len(lines))
