"""The `project_diff` tool, which shows what one ref adds to another, a page at a time."""

import asyncio
import re

from orchestra.core.projects import refs
from orchestra.core.projects.remotes import branch_of
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.host.documents.errors import Unreadable
from orchestra.host.documents.pages import page_of
from orchestra.host.projects.changes import FILE_BYTES, PATCH_OPTIONS
from orchestra.host.projects.checkout import SandboxedCheckout, revisions
from orchestra.host.projects.pack_transfer import origin
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.host_tools import DiffArguments
from orchestra.protocol.remotes import ProjectOrder

DIFF_BYTES = 8 * 1024 * 1024
COMMITS = 50
# Git quotes a line there and cuts it short, which could leave half a secret that no longer matches.
_HUNK_HEADING = re.compile(r"(?m)^(@@ [-+\d, ]+ @@).*")


async def read_diff(
    checkout: SandboxedCheckout, channel: str, project: ProjectOrder, asked: DiffArguments, masker: SecretMasker
) -> str:
    """Returns a page of the commits and changes of `head` since it left `base`, as a pull request shows them."""
    names = asked.base or f"origin/{project.remote.base}", asked.head or branch_of(channel)
    base = await _resolved(checkout, asked.base or origin(project.remote.base or ""))
    head = await _resolved(checkout, asked.head or f"refs/heads/{branch_of(channel)}")
    fork = (await checkout.git("merge-base", base, head, check=False)).text or base
    count = await checkout.count([head], [base])
    heading = f"Commits that {names[1]} ({head[:8]}) has and {names[0]} ({base[:8]}) lacks: {count:,}."
    if not count:
        return f"{heading} So there is no diff. Uncommitted work is not shown."
    log = ("log", f"--max-count={COMMITS}", "--abbrev=8", "--format=%h %an: %s", "--stdin")
    commits = (await checkout.git(*log, feed=revisions([head], [base]))).text
    settings = ("-c", f"core.bigFileThreshold={FILE_BYTES * 8}", "-c", "core.quotePath=false")
    command = (*settings, "diff", "--numstat", *PATCH_OPTIONS, fork, head, "--", *_paths_in(checkout, asked.path))
    done = await checkout.git(*command, most_bytes=DIFF_BYTES, check=False)
    if not done.is_cut:
        checkout.require(done, "git diff")
    patch = _HUNK_HEADING.sub(r"\1", done.out.decode(errors="replace")) or "No file differs there."
    more = f"\nand {count - COMMITS:,} older" * (count > COMMITS)
    text = f"{heading}\n{commits}{more}\n\nTheir changes since {fork[:8]}, without uncommitted work:\n{patch}"
    # Mask the whole text, since a page could end in the middle of a secret.
    masker = masker.with_lines()
    text = await asyncio.to_thread(masker.mask_truncated_end if done.is_cut else masker.whole, text)
    try:
        return page_of(text + "\n[The diff is too large, and ends here. Give a path.]" * done.is_cut, asked.offset)
    except Unreadable as failure:
        raise ToolFailed(str(failure)) from None


async def _resolved(checkout: SandboxedCheckout, revision: str) -> str:
    """Finds a revision by its name in the checkout, or else by the name with which it was fetched."""
    name, steps = refs.split_revision(revision)
    fetched = [refs.local_name(full) + steps for full in refs.remote_names(name)]
    if commit := next(filter(None, await checkout.commits(revision, *fetched)), None):
        return commit
    raise ToolFailed(f"{checkout.folder}/ has no {revision!r}. If the remote has it, call project_fetch with that ref.")


def _paths_in(checkout: SandboxedCheckout, path: str) -> list[str]:
    """Returns what a path may mean. Agents write it from the repository's root, or from the workspace's."""
    relative = path.removeprefix(checkout.path.removesuffix(checkout.folder))
    return [relative or ".", f"{relative}/".removeprefix(f"{checkout.folder}/").removesuffix("/") or "."]
