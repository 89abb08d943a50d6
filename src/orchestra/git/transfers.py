"""The three operations on a remote: listing its refs, fetching and pushing."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from orchestra.core.projects.remotes import host_and_path
from orchestra.core.text.sizes import one_line
from orchestra.git.credentials import serves_git, without_credential
from orchestra.git.errors import GitFailed, gist, remote_fault
from orchestra.git.run import GitResult, run_git
from orchestra.protocol.remotes import Remote

LISTING_S = 30.0
FETCH_S = 30 * 60.0
PUSH_S = 10 * 60.0
SHALLOW = "it is a shallow clone. Run `git fetch --unshallow` in it, or name the repository that it came from"
_HEADS = "refs/heads/"


class NotFastForward(GitFailed):
    """The remote's branch has commits that the pushed one lacks."""


@dataclass(frozen=True)
class Branches:
    tips: dict[str, str]
    default: str | None

    def require(self, base: str) -> None:
        if not self.tips:
            raise GitFailed("the repository is empty. Push a first commit to it", "source")
        if base not in self.tips:
            names = sorted(self.tips, key=lambda name: (name != self.default, "/" in name, name))
            more = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
            fault = f"there is no branch {base!r}" if base else "the remote has no default branch, so name one"
            raise GitFailed(f"{fault}. It has {one_line(', '.join(names[:20]), 1000)}{more}", "base")


async def list_branches(remote: Remote) -> Branches:
    command = ("ls-remote", "--symref", "--", remote.source, "HEAD", f"{_HEADS}*")
    listing = await run_git(*command, remote=remote, timeout_s=LISTING_S, check=False)
    if listing.code:
        raise _fault(remote, listing)
    tips, default = {}, None
    for value, _, name in (line.partition("\t") for line in listing.text.split("\n")):
        if value.startswith("ref: "):
            default = value.removeprefix(f"ref: {_HEADS}") if name == "HEAD" else default
        elif name.startswith(_HEADS):
            tips[name.removeprefix(_HEADS)] = value
    return Branches(tips, default if default in tips else None)


async def find_ref(remote: Remote, names: Sequence[str]) -> str | None:
    """Returns the first of these full ref names that the remote has."""
    listing = await run_git("ls-remote", "--", remote.source, *names, remote=remote, timeout_s=LISTING_S, check=False)
    if listing.code:
        raise _fault(remote, listing)
    found = {line.partition("\t")[2] for line in listing.text.split("\n")}
    return next((name for name in names if name in found), None)


async def fetch(remote: Remote, repository: Path, refspecs: Sequence[str]) -> None:
    command = ("fetch", "--quiet", "--no-recurse-submodules", "--no-write-fetch-head", "--", remote.source, *refspecs)
    fetched = await run_git(*command, repository=repository, remote=remote, timeout_s=FETCH_S, check=False)
    if fetched.code:
        raise _fault(remote, fetched)
    if "shallow roots are not allowed" in fetched.err:
        raise GitFailed(SHALLOW, "source")


async def push(remote: Remote, repository: Path, commit: str, branch: str, replacing: str | None = None) -> None:
    """Pushes a commit to one branch, as a fast-forward or in place of exactly the commit `replacing`.

    It refuses to push to the project's base.
    """
    if branch == remote.base:
        raise GitFailed(f"{branch} is the project's base, which is never pushed to")
    options = ("--porcelain", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
    lease = [f"--force-with-lease={_HEADS}{branch}:{replacing}"] if replacing else []
    command = ("push", *options, *lease, "--", remote.source, f"{commit}:{_HEADS}{branch}")
    pushed = await run_git(*command, repository=repository, remote=remote, timeout_s=PUSH_S, check=False)
    if not pushed.code:
        return
    verdict = next((line.rpartition("\t")[2] for line in pushed.text.split("\n") if line.startswith("!")), None)
    if verdict is None:
        raise _fault(remote, pushed)
    if verdict.startswith("[rejected]"):
        raise NotFastForward(f"{branch} has moved on the remote")
    reasons = "\n".join(line.removeprefix("remote:") for line in pushed.err.splitlines() if line.startswith("remote:"))
    advice = f". It would replace the merged commits on {branch}; if that is forbidden, delete the branch" * len(lease)
    raise GitFailed(f"the remote refused it: {gist(without_credential(verdict, remote) + chr(10) + reasons)}{advice}")


def _fault(remote: Remote, finished: GitResult) -> GitFailed:
    return remote_fault(finished.err, has_credential=serves_git(remote), is_local=not host_and_path(remote.source)[0])
