"""Keeps what `setup` made out of a checkout's uncommitted work, without hiding what an agent wrote.

New files go into git's `info/exclude`, so that an agent's own git passes over them too. One that is written again no
longer has its fingerprint: the host counts it as work at once, and git sees it from the next turn on.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import PurePath

from orchestra.core.projects import setup_files as rules
from orchestra.core.projects.remotes import project_of_folder
from orchestra.core.text.sizes import listed
from orchestra.git.errors import GitFailed
from orchestra.host.projects.checkout import SandboxedCheckout, entered
from orchestra.host.projects.file_walk import FileEntry
from orchestra.host.projects.ignored_files import SetupRun, fingerprint, made_by_agents, made_by_setup
from orchestra.host.projects.pack_transfer import origin
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.records import folders_of, read_record
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.state_files import write_whole
from orchestra.host.tools.safe_paths import folder_of, open_to_read, replacing
from orchestra.protocol.remotes import ProjectOrder

_SUFFIX = ".setup-files"
_LIST_BYTES = 256 * 1024 * 1024
_EXCLUDE_BYTES = 16 * 1024 * 1024
_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty")
_UNSTAGED = (" M", " D", " T")


@dataclass
class SetupFiles:
    """What `setup` left in one checkout that the repository does not ignore. A folder's path ends with a slash."""

    # Package managers' folders. Nothing in them is to be committed, whoever installed it.
    dependencies: list[str] = field(default_factory=list)
    # Other new files and folders, in which an agent's writing counts as work.
    entries: list[str] = field(default_factory=list)
    # The tracked files that it changed, each with its fingerprint afterwards.
    changed: dict[str, str] = field(default_factory=dict)


def read(places: ChannelPaths, folder: str) -> SetupFiles:
    # Not a pydantic model, which refuses the file names that are not UTF-8.
    try:
        return SetupFiles(**json.loads((places.records / f"{folder}{_SUFFIX}").read_bytes()))
    except (OSError, ValueError, TypeError):
        return SetupFiles()


@asynccontextmanager
async def leaving_out(sandbox: Sandbox, places: ChannelPaths, folder: str, run: SetupRun) -> AsyncIterator[None]:
    """Records what the block leaves in a checkout, and undoes its changes to lock files.

    Unless it is alone there, a new file may be an agent's. Then only dependencies and known files are left out.
    """
    before = None
    with suppress(GitFailed):
        async with entered(sandbox, places.workspace, folder) as checkout:
            before = run.state_before(places.records / f"{folder}.status-before", await _status(checkout, "all"))
        ours = await asyncio.to_thread(_still_ours, places, folder)
    yield
    if before is None:
        return
    with suppress(GitFailed):
        async with entered(sandbox, places.workspace, folder, writable=True) as checkout:
            await _record(places, checkout, before, ours, is_alone=run.is_alone)
        await update_excludes(places, project_of_folder(folder))


async def record_if_unknown(sandbox: Sandbox, places: ChannelPaths, folder: str) -> None:
    """Leaves out the dependency folders of a `setup` that ran without a record. Other files may be agents' work."""
    if not (places.records / f"{folder}{_SUFFIX}").exists():
        with suppress(GitFailed):
            async with entered(sandbox, places.workspace, folder) as checkout:
                await _record(places, checkout, (), SetupFiles(), is_alone=False)


async def _record(
    places: ChannelPaths, checkout: SandboxedCheckout, before: Collection[str], ours: SetupFiles, *, is_alone: bool
) -> None:
    folder = checkout.folder
    after = await _status(checkout, "all")
    new = {path: state for path, state in after.items() if path not in before}
    files = [path for path, state in new.items() if state == "??"]
    untracked = {path for path, state in (await _status(checkout, "normal")).items() if state == "??"}
    # An interrupted run may have made the file that marks such a folder.
    marked = rules.dependency_folders(after, untracked)
    dependencies = {folder for folder in marked if any(path.startswith(folder) for path in files)}
    others = [path for path in files if is_alone and not rules.is_within(path, dependencies)]
    entries = rules.summarised(others, untracked)
    changed = [path for path, state in new.items() if is_alone and state in _UNSTAGED]
    if locks := list(filter(rules.is_lock_file, changed)):
        await checkout.git("checkout-index", "--force", "--index", "-z", "--stdin", feed=_joined(locks))
    found = SetupFiles(
        sorted({*ours.dependencies, *dependencies}),
        sorted({*ours.entries, *entries}),
        {path: _fingerprint_of(places, folder, path) for path in [*changed, *ours.changed] if path not in locks},
    )
    write_whole(places.records / f"{folder}{_SUFFIX}", json.dumps(asdict(found)))


async def update_excludes(places: ChannelPaths, project: str) -> None:
    """Writes the `info/exclude` that a project's clone and worktrees share. It starts no program."""
    async with lock_on(places.records / f"{project}{_SUFFIX}"):
        with suppress(OSError):
            await asyncio.to_thread(_write_excludes, places, project)


def _write_excludes(places: ChannelPaths, project: str) -> None:
    lists = {folder: read(places, folder) for folder in folders_of(places, project)}
    # Until the fingerprints of a run are recorded, its files cannot be told from work.
    settled = [folder for folder in lists if not ((record := read_record(places, folder)) and record.setup == "begun")]
    lines = rules.patterns(
        {folder for each in lists.values() for folder in each.dependencies},
        {entry for each in lists.values() for entry in each.entries},
        sorted({path for folder in settled for path in _rewritten(places, folder)}),
    )
    with folder_of(places.workspace, [project, ".git", "info"], create=bool(lines)) as info:
        old = ""
        with suppress(FileNotFoundError), os.fdopen(open_to_read(info, "exclude"), "rb") as file:
            old = os.fsdecode(file.read(_EXCLUDE_BYTES) or b"")
        if (new := rules.with_patterns(old, lines)) != old:
            with replacing(info, "exclude") as draft:
                draft.write(os.fsencode(new))


async def push_warnings(
    places: ChannelPaths, checkout: SandboxedCheckout, project: ProjectOrder, commit: str
) -> list[str]:
    """Says whether a commit lacks work that is in a checkout, and whether it has a change that only `setup` made."""
    warnings = []
    if await changed_files(places, checkout, untracked="normal") or await hidden_work(places, checkout):
        warnings.append(f"{checkout.folder}/ has uncommitted work, which is not included.")
    if untouched := await asyncio.to_thread(changed_by_setup, places, checkout.folder):
        span = f"{origin(project.remote.base or '')}...{commit}"
        diff = await checkout.git("diff", "--name-only", "-z", "--no-renames", span, "--", most_bytes=_LIST_BYTES)
        if committed := untouched.intersection(_split(diff.out)).difference(await _status(checkout, "no")):
            warnings.append(f"The commits include what set-up changed: {listed(sorted(committed))}.")
    return warnings


async def changed_files(places: ChannelPaths, checkout: SandboxedCheckout, *, untracked: str) -> list[str]:
    """Returns the paths that `git status` lists, without the tracked files that only `setup` changed."""
    untouched = await asyncio.to_thread(changed_by_setup, places, checkout.folder)
    status = await _status(checkout, untracked)
    return [path for path, state in status.items() if not (state in _UNSTAGED and path in untouched)]


async def hidden_work(places: ChannelPaths, checkout: SandboxedCheckout) -> list[str]:
    """Returns the files that agents have written where git was told to pass over those of `setup`."""
    if not (rewritten := await asyncio.to_thread(_rewritten, places, checkout.folder)):
        return []
    # Only untracked files are reported as ignored. This command reads paths literally, and refuses to be told so.
    command, env = ("check-ignore", "-z", "--verbose", "--stdin"), {"GIT_LITERAL_PATHSPECS": "0"}
    feed = _joined(f"./{path}" for path in rewritten)
    fields = _split((await checkout.git(*command, feed=feed, env=env, check=False)).out)
    matches = zip(fields[::4], fields[2::4], fields[3::4], strict=False)
    return [path[2:] for source, rule, path in matches if source.endswith("info/exclude") and rule[0] != "!"]


def changed_by_setup(places: ChannelPaths, folder: str) -> set[str]:
    """Returns the tracked files that `setup` changed, and that nobody has written since."""
    changed = read(places, folder).changed
    return {path for path, known in changed.items() if _fingerprint_of(places, folder, path) == known}


def _still_ours(places: ChannelPaths, folder: str) -> SetupFiles:
    known, rewritten = read(places, folder), set(_rewritten(places, folder))
    entries = [entry for entry in known.entries if entry not in rewritten]
    return SetupFiles(known.dependencies, entries, dict.fromkeys(changed_by_setup(places, folder), ""))


def _rewritten(places: ChannelPaths, folder: str) -> list[str]:
    """Worktrees share their patterns, so the entries of each hide files in all."""
    siblings = folders_of(places, project_of_folder(folder))
    if not (entries := sorted({entry for each in siblings for entry in read(places, each).entries})):
        return []
    root = places.workspace.relative_to(places.data) / folder
    found = made_by_agents(places, (root / entry for entry in entries), made_by_setup(places))
    return [str(path.relative_to(root)) for path in found]


def _fingerprint_of(places: ChannelPaths, folder: str, path: str) -> str:
    """Returns an empty string for a file that is gone."""
    *parents, name = path.split("/")
    with suppress(OSError), folder_of(places.workspace, [folder, *parents]) as parent:
        return fingerprint(FileEntry(PurePath(path), os.stat(name, dir_fd=parent, follow_symlinks=False), parent))
    return ""


async def _status(checkout: SandboxedCheckout, untracked: str) -> dict[str, str]:
    """Returns git's two letters for each path that differs from `HEAD`."""
    done = await checkout.git(*_STATUS, f"--untracked-files={untracked}", most_bytes=_LIST_BYTES)
    return {line[3:]: line[:2] for line in _split(done.out)}


def _split(listing: bytes) -> list[str]:
    return os.fsdecode(listing).split("\0")[:-1]


def _joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
