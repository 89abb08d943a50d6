"""Rules for the files that a project's `setup` leaves in a checkout, and git's patterns that leave them out."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from orchestra.core.projects.workspaces import TAG

# Git tries every pattern on every file. Past this many files, the largest new folders get one pattern each.
LISTED_FILES = 1000

_DEPENDENCY_FOLDER = re.compile(r"(^|/)(node_modules|bower_components|\.venv|__pycache__|[^/]+\.egg-info)/$")
_DEPENDENCY_MARKS = ("pyvenv.cfg", TAG)
_LOCK_FILES = """
    package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb deno.lock uv.lock poetry.lock
    pdm.lock pixi.lock Pipfile.lock Cargo.lock go.sum go.work.sum Gemfile.lock composer.lock mix.lock pubspec.lock
    Podfile.lock Package.resolved packages.lock.json gradle.lockfile .terraform.lock.hcl
"""
_BEGIN, _END = "# Begin of what set-up made. Orchestra rewrites these lines.\n", "# End of what set-up made.\n"


def is_lock_file(path: str) -> bool:
    return path.rpartition("/")[2] in _LOCK_FILES.split()


def is_within(path: str, entries: Collection[str]) -> bool:
    """Whether a path is one of the entries, or lies in one. An entry for a folder ends with a slash."""
    return path in entries or any(folder in entries for folder in _folders_of(path))


def dependency_folders(files: Iterable[str], untracked_folders: Collection[str]) -> set[str]:
    """Returns the outermost folders of these files that a package manager owns, and that hold no tracked file."""
    found = set()
    for path in files:
        folder, slash, name = path.rpartition("/")
        found |= {each for each in _folders_of(path) if _DEPENDENCY_FOLDER.search(each)}
        if slash and name in _DEPENDENCY_MARKS:
            found.add(folder + slash)
    found = {folder for folder in found if is_within(folder, untracked_folders)}
    return {folder for folder in found if not is_within(folder[:-1], found)}


def summarised(files: Collection[str], untracked_folders: Collection[str]) -> set[str]:
    """Returns entries that cover these files: each by its name, or if they are too many, some by their folder."""
    sizes = Counter(folder for path in files for folder in _folders_of(path) if folder in untracked_folders)
    whole, count = set(), len(files)
    for folder, size in sizes.most_common():
        if count > LISTED_FILES:
            whole.add(folder)
            count -= size
    return whole | {path for path in files if not is_within(path, whole)}


def patterns(dependencies: Iterable[str], entries: Iterable[str], work: Collection[str]) -> list[str]:
    """Returns the lines that make git ignore the dependencies and the entries, but not the `work` among the entries."""
    lines = [_literal(folder) for folder in sorted(dependencies)]
    for entry in sorted(entries):
        if inside := [path for path in work if entry.endswith("/") and path.startswith(entry)]:
            # Git does not look into an ignored folder, so only its files are ignored.
            lines += [f"{_literal(entry)}**", f"!{_literal(entry)}**/", *(f"!{_literal(path)}" for path in inside)]
        elif entry not in work:
            lines.append(_literal(entry))
    return lines


def with_patterns(excludes: str, lines: Collection[str]) -> str:
    """Returns the text of git's `info/exclude` with these lines in place of the earlier ones. Other lines are kept."""
    before, _, rest = excludes.partition(_BEGIN)
    ours = "".join([_BEGIN, *(f"{line}\n" for line in lines), _END]) if lines else ""
    return ours + before + rest.partition(_END)[2]


def _literal(path: str) -> str:
    """Returns the pattern for one path. A pattern cannot hold a line break, so any character stands in for one."""
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", path))


def _folders_of(path: str) -> Iterator[str]:
    return (path[: slash.end()] for slash in re.finditer("/", path))
