"""Answers `workspace.changes`. The workspace is read-only to it, so it cannot disturb an agent at work."""

import asyncio
import json

from orchestra.core.projects import branch_of
from orchestra.core.redaction import Redactor
from orchestra.core.secret_values import secrets_among
from orchestra.core.sizes import one_line
from orchestra.git.failures import GitFailed
from orchestra.host.projects import diffs
from orchestra.host.projects.checkout import Checkout, entered, revisions
from orchestra.host.projects.crossing import origin
from orchestra.host.projects.places import Places
from orchestra.host.projects.records import folders_of, read_record
from orchestra.host.sandbox.environment import from_host
from orchestra.host.sandbox.launch import CannotStart
from orchestra.host.sandbox.starting import Sandbox
from orchestra.protocol.projects import BranchChanges, Changes, ChangesQuery, Commit, FileChange

ANSWER_S = 40.0
# As JSON. The rest of a 16 MiB frame is for what is not counted: a few short fields for each branch.
ANSWER_BYTES = 8 * 1024 * 1024
DIFF_BYTES = 4 * 1024 * 1024
FILE_BYTES = 512 * 1024
PATCH_CHARS = 200_000
COMMITS = 200
FILES = 500


async def read_changes(sandbox: Sandbox, query: ChangesQuery) -> Changes:
    places, reader, faults = Places(sandbox.data, query.channel), _Reader(query), []
    if (record := read_record(places, query.checkout.project)) and not record.is_moved(query.checkout.source):
        reader.published += [record.published, origin(branch_of(query.channel))]
    try:
        async with asyncio.timeout(ANSWER_S):
            for folder in folders_of(places, query.checkout.project):
                try:
                    async with entered(sandbox, places.workspace, folder) as checkout:
                        await reader.read(checkout)
                except (GitFailed, CannotStart, OSError) as failure:
                    faults.append(str(failure))
    except TimeoutError:
        faults.append(f"reading the changes took more than {ANSWER_S:g} seconds")
    return Changes(branches=reader.branches, fault=reader.line("; ".join(faults), 2000) or None)


class _Reader:
    def __init__(self, query: ChangesQuery) -> None:
        self.branches: list[BranchChanges] = []
        self.published = [query.checkout.published]
        self._query = query
        self._room = ANSWER_BYTES
        self._is_cut = False
        secrets = [*query.secrets, *secrets_among(from_host(query.passed_variables))]
        # A patch puts a sign before each line, so a secret of several lines is never there in one piece.
        self._redactor = Redactor([*secrets, *(line for each in secrets for line in each.splitlines())])

    def line(self, text: str, chars: int) -> str:
        return one_line(self._redactor.whole(text), chars)

    async def read(self, checkout: Checkout) -> None:
        ours, base_name = branch_of(self._query.channel), self._query.checkout.base
        head, tip, base = await checkout.commits("HEAD", f"refs/heads/{ours}", origin(base_name))
        if base is None:
            raise GitFailed(f"{checkout.folder}/ has no origin/{base_name} yet; an agent's project_fetch brings it")
        current = (await checkout.git("symbolic-ref", "--quiet", "HEAD", check=False)).text.removeprefix("refs/heads/")
        if tip and current != ours and checkout.folder == self._query.checkout.project:
            await self._branch(checkout, ours, tip, base, is_checked_out=False)
        if head:
            await self._branch(checkout, current or "a detached HEAD", head, base, is_checked_out=True)

    async def _branch(self, checkout: Checkout, name: str, tip: str, base: str, *, is_checked_out: bool) -> None:
        self._is_cut = False
        commits = await self._commits(checkout, tip, base)
        fork = (await checkout.git("merge-base", base, tip, check=False)).text or base
        committed = await self._diff(checkout, [fork, tip], {}) if fork != tip else []
        uncommitted = await self._diff(checkout, [tip], await self._with_new_files(checkout)) if is_checked_out else []
        self.branches.append(
            BranchChanges(
                folder=checkout.folder,
                branch=self.line(name, 200),
                commits=commits,
                committed=committed,
                uncommitted=uncommitted,
                is_cut=self._is_cut,
            )
        )

    async def _commits(self, checkout: Checkout, tip: str, base: str) -> list[Commit]:
        walk = ("rev-list", "--ignore-missing", f"--max-count={COMMITS + 1}", "--stdin")
        form = "--format=%H%x00%aI%x00%an%x00%s"
        log = await checkout.git(*walk, form, feed=revisions([tip], [base]), most_bytes=DIFF_BYTES, check=False)
        if not log.is_cut:
            checkout.require(log, "git rev-list")
        rows = [row for line in log.text.split("\n") if len(row := line.split("\0")) == 4]
        unpushed = (
            (await checkout.git(*walk, feed=revisions([tip], [base, *self.published]))).text.split() if rows else []
        )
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

    async def _with_new_files(self, checkout: Checkout) -> dict[str, str]:
        """The variables of a throwaway index that also names the untracked files."""
        paths = ("rev-parse", "--path-format=absolute", "--git-path", "index", "--git-path", "objects")
        index, _, objects = (await checkout.git(*paths)).text.partition("\n")
        env = {
            "GIT_INDEX_FILE": f"{checkout.home}/index",
            "GIT_OBJECT_DIRECTORY": checkout.home,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(objects, ensure_ascii=False),
        }
        # With its time, by which git knows which entries it cannot trust.
        await checkout.program("cp", "-p", "--", index, env["GIT_INDEX_FILE"])
        others = await checkout.git("ls-files", "-z", "-o", "--exclude-standard", most_bytes=DIFF_BYTES, check=False)
        if new := others.out.split(b"\0")[:-1]:
            add = ("add", "--intent-to-add", "--ignore-errors", "--pathspec-from-file=-", "--pathspec-file-nul")
            files = [name for name in new[:FILES] if not name.endswith(b"/")]
            added = await checkout.git(*add, feed=b"\0".join(files), env=env, check=False)
            self._is_cut |= len(files) < len(new) or added.code != 0
        return env

    async def _diff(self, checkout: Checkout, commits: list[str], env: dict[str, str]) -> list[FileChange]:
        command = ("-c", f"core.bigFileThreshold={FILE_BYTES}", "diff", *diffs.OPTIONS, *commits, "--")
        done = await checkout.git(*command, env=env, most_bytes=DIFF_BYTES, check=False)
        if not done.is_cut:
            checkout.require(done, "git diff")
        files = await asyncio.to_thread(lambda: list(diffs.parse(done.out, is_cut=done.is_cut)))
        self._is_cut |= len(files) > FILES or (done.is_cut and not files)
        return [shown for file in files[:FILES] if self._fits(shown := self._masked(file))]

    def _masked(self, file: FileChange) -> FileChange:
        mask, patch = self._redactor.whole, file.patch
        # The last of the room is kept for names, which say more than one more patch would.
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
