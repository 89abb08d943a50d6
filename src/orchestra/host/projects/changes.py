"""Answers `workspace.changes` from git's diff. It mounts the workspace read-only, so it disturbs no agent."""

import asyncio
import json
import os
import re
from collections.abc import Iterator
from typing import Literal

from orchestra.core.projects.remotes import branch_of
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.secrets.secret_values import secrets_among
from orchestra.core.text.sizes import one_line
from orchestra.git.errors import GitFailed
from orchestra.host.projects import setup_files
from orchestra.host.projects.checkout import SandboxedCheckout, entered, revisions
from orchestra.host.projects.pack_transfer import origin
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.records import folders_of, read_record
from orchestra.host.sandbox.environment import from_host
from orchestra.host.sandbox.launch import CannotStart
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.protocol.projects import BranchChanges, ChangesQuery, Commit, FileChange, WorkspaceChanges

ANSWER_S = 40.0
# The most JSON in one answer. The rest of a 16 MiB frame is for a few short uncounted fields of each branch.
ANSWER_BYTES = 8 * 1024 * 1024
DIFF_BYTES = 4 * 1024 * 1024
FILE_BYTES = 512 * 1024
PATCH_CHARS = 200_000
COMMITS = 200
FILES = 500

PATCH_OPTIONS = (
    *("--patch", "--find-renames", "--unified=3", "--no-color", "--no-ext-diff", "--no-textconv", "--no-relative"),
    *("--submodule=short", "--ignore-submodules=dirty"),
)
OPTIONS = ("--raw", "--numstat", "-z", "--abbrev=4", *PATCH_OPTIONS)
_STATUSES: dict[bytes, Literal["added", "deleted", "renamed"]] = {b"A": "added", b"D": "deleted", b"R": "renamed"}
_RAW = re.compile(rb":[^\0]* (?:(R)\d*\0([^\0]*)|([A-QS-Z])\d*)\0([^\0]*)\0")
_COUNTS = re.compile(rb"(\d+|-)\t(\d+|-)\t(?:\0[^\0]*\0)?[^\0]*\0")


async def read_changes(sandbox: Sandbox, query: ChangesQuery) -> WorkspaceChanges:
    places = ChannelPaths(sandbox.data, query.channel)
    reader, faults = _Reader(places, query), []
    if (record := read_record(places, query.checkout.project)) and not record.is_moved(query.checkout.source):
        reader.published += [record.published, origin(branch_of(query.channel))]
    try:
        async with asyncio.timeout(ANSWER_S):
            for folder in folders_of(places, query.checkout.project):
                if query.only_publishable and folder != query.checkout.project:
                    continue
                try:
                    async with entered(sandbox, places.workspace, folder) as checkout:
                        await reader.read(checkout)
                except (GitFailed, CannotStart, OSError) as failure:
                    faults.append(str(failure))
    except TimeoutError:
        faults.append(f"reading the changes took more than {ANSWER_S:g} seconds")
    return WorkspaceChanges(branches=reader.branches, fault=reader.line("; ".join(faults), 2000) or None)


class _Reader:
    def __init__(self, places: ChannelPaths, query: ChangesQuery) -> None:
        self._places = places
        self.branches: list[BranchChanges] = []
        self.published = [query.checkout.published]
        self._query = query
        self._room = ANSWER_BYTES
        self._is_cut = False
        secrets = [*query.secrets, *secrets_among(from_host(query.passed_variables))]
        self._masker = SecretMasker(secrets).with_lines()

    def line(self, text: str, chars: int) -> str:
        return one_line(self._masker.whole(text), chars)

    async def read(self, checkout: SandboxedCheckout) -> None:
        ours, base_name = branch_of(self._query.channel), self._query.checkout.base
        head, tip, base = await checkout.commits("HEAD", f"refs/heads/{ours}", origin(base_name))
        if base is None:
            raise GitFailed(f"{checkout.folder}/ has no origin/{base_name} yet; an agent's project_fetch brings it")
        if self._query.only_publishable:
            if tip:
                await self._branch(checkout, ours, tip, base, is_checked_out=False)
            return
        current = (await checkout.git("symbolic-ref", "--quiet", "HEAD", check=False)).text.removeprefix("refs/heads/")
        if tip and current != ours and checkout.folder == self._query.checkout.project:
            await self._branch(checkout, ours, tip, base, is_checked_out=False)
        if head:
            await self._branch(checkout, current or "a detached HEAD", head, base, is_checked_out=True)

    async def _branch(
        self, checkout: SandboxedCheckout, name: str, tip: str, base: str, *, is_checked_out: bool
    ) -> None:
        self._is_cut = False
        commits = await self._commits(checkout, tip, base)
        fork = (await checkout.git("merge-base", base, tip, check=False)).text or base
        committed = await self._diff(checkout, [fork, tip], {}) if fork != tip else []
        uncommitted = await self._uncommitted(checkout, tip) if is_checked_out else []
        changes = BranchChanges(
            folder=checkout.folder,
            branch=self.line(name, 200),
            commits=commits,
            committed=committed,
            uncommitted=uncommitted,
            is_cut=self._is_cut,
        )
        self.branches.append(changes)

    async def _commits(self, checkout: SandboxedCheckout, tip: str, base: str) -> list[Commit]:
        walk = ("rev-list", "--ignore-missing", f"--max-count={COMMITS + 1}", "--stdin")
        form = "--format=%H%x00%aI%x00%an%x00%s"
        log = await checkout.git(*walk, form, feed=revisions([tip], [base]), most_bytes=DIFF_BYTES, check=False)
        if not log.is_cut:
            checkout.require(log, "git rev-list")
        rows = [row for line in log.text.split("\n") if len(row := line.split("\0")) == 4]
        unpublished = revisions([tip], [base, *self.published])
        unpushed = (await checkout.git(*walk, feed=unpublished)).text.split() if rows else []
        found = [
            Commit(
                id=commit,
                at=at[:40],
                author=self.line(author, 100),
                subject=self.line(subject, 300),
                is_published=commit not in unpushed,
            )
            for commit, at, author, subject in rows[:COMMITS]
        ]
        self._is_cut |= log.is_cut or len(rows) > COMMITS
        return [commit for commit in found if self._fits(commit)]

    async def _uncommitted(self, checkout: SandboxedCheckout, tip: str) -> list[FileChange]:
        env = await self._with_new_files(checkout)
        if by_setup := await asyncio.to_thread(setup_files.changed_by_setup, self._places, checkout.folder):
            # In the temporary index, so that git reads the committed version in place of each.
            command = ("update-index", "--assume-unchanged", "-z", "--stdin")
            await checkout.git(*command, feed=os.fsencode("\0".join(by_setup)), env=env, check=False)
        return await self._diff(checkout, [tip], env)

    async def _with_new_files(self, checkout: SandboxedCheckout) -> dict[str, str]:
        """Builds a temporary index that also lists untracked files, and returns the variables that select it."""
        paths = ("rev-parse", "--path-format=absolute", "--git-path", "index", "--git-path", "objects")
        index, _, objects = (await checkout.git(*paths)).text.partition("\n")
        env = {
            "GIT_INDEX_FILE": f"{checkout.home}/index",
            "GIT_OBJECT_DIRECTORY": checkout.home,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(objects, ensure_ascii=False),
        }
        # Keep the index's modification time, by which git knows which entries it cannot trust.
        await checkout.program("cp", "-p", "--", index, env["GIT_INDEX_FILE"])
        others = await checkout.git("ls-files", "-z", "-o", "--exclude-standard", most_bytes=DIFF_BYTES, check=False)
        hidden = await setup_files.hidden_work(self._places, checkout)
        if new := [*others.out.split(b"\0")[:-1], *map(os.fsencode, hidden)]:
            add = ("add", "-f", "--intent-to-add", "--ignore-errors", "--pathspec-from-file=-", "--pathspec-file-nul")
            files = [name for name in new[:FILES] if not name.endswith(b"/")]
            added = await checkout.git(*add, feed=b"\0".join(files), env=env, check=False)
            self._is_cut |= len(files) < len(new) or added.code != 0
        return env

    async def _diff(self, checkout: SandboxedCheckout, commits: list[str], env: dict[str, str]) -> list[FileChange]:
        command = ("-c", f"core.bigFileThreshold={FILE_BYTES}", "diff", *OPTIONS, *commits, "--")
        done = await checkout.git(*command, env=env, most_bytes=DIFF_BYTES, check=False)
        if not done.is_cut:
            checkout.require(done, "git diff")
        files = await asyncio.to_thread(lambda: list(parse(done.out, is_cut=done.is_cut)))
        self._is_cut |= len(files) > FILES or (done.is_cut and not files)
        return [shown for file in files[:FILES] if self._fits(shown := self._masked(file))]

    def _masked(self, file: FileChange) -> FileChange:
        mask, patch = self._masker.whole, file.patch
        # The last eighth of the answer is reserved for file names, which say more than one more patch would.
        if patch and (len(patch) > PATCH_CHARS or len(json.dumps(patch)) > self._room - ANSWER_BYTES // 8):
            patch = None
        old_path = file.old_path and mask(file.old_path)
        return file.model_copy(update={"path": mask(file.path), "old_path": old_path, "patch": patch and mask(patch)})

    def _fits(self, item: Commit | FileChange) -> bool:
        if (size := len(json.dumps(item.model_dump()))) > self._room:
            self._is_cut = True
            return False
        self._room -= size
        return True


def parse(output: bytes, *, is_cut: bool) -> Iterator[FileChange]:
    """Parses the output of `git diff --raw --numstat --patch -z` into one change for each file.

    The three parts list the same files in the same order, so no name has to be read from a patch.
    """
    at, raws, counts = 0, [], []
    while raw := _RAW.match(output, at):
        raws.append(raw)
        at = raw.end()
    while count := _COUNTS.match(output, at):
        counts.append(count)
        at = count.end()
    patches = _patches(output[at:].removeprefix(b"\0"))
    if is_cut:
        del patches[-1:]
    elif len(patches) != len(raws):
        patches = []
    for number, (raw, count) in enumerate(zip(raws, counts, strict=False)):
        is_text = count[1] != b"-"
        yield FileChange(
            path=raw[4].decode(errors="replace"),
            old_path=raw[2].decode(errors="replace") if raw[1] else None,
            status=_STATUSES.get(raw[1] or raw[3], "modified"),
            added=int(count[1]) if is_text else None,
            removed=int(count[2]) if is_text else None,
            patch=patches[number].decode(errors="replace") if is_text and number < len(patches) else None,
        )


def _patches(text: bytes) -> list[bytes]:
    """Splits a patch into each file's hunks.

    A file that became a link, or the reverse, has two sections, which are joined.
    """
    found: list[bytes] = []
    previous = None
    for section in re.split(rb"(?m)^diff --git ", text)[1:]:
        header = section.partition(b"\n")[0]
        hunks = section[start + 1 :] if (start := section.find(b"\n@@")) >= 0 else b""
        found.append(found.pop() + hunks if header == previous else hunks)
        previous = header
    return found
