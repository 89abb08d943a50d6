"""Rebuilds a branch without commits that have landed elsewhere, as a rebase would, but with its files fixed first.

The files come from one merge, so they are right even where a commit cannot be replayed. All of this happens in a
temporary repository that shares only the checkout's objects, and no branch moves until the result is complete.
"""

import uuid
from collections.abc import Mapping, Sequence

from orchestra.host.projects.checkout import SandboxedCheckout, revisions
from orchestra.host.sandbox.capture import Captured

_AUTHOR = {"GIT_AUTHOR_NAME": "Orchestra", "GIT_AUTHOR_EMAIL": "orchestra@orchestra.invalid"}


class Rebuilder:
    def __init__(self, checkout: SandboxedCheckout, objects: str) -> None:
        self._checkout = checkout
        self._objects = objects
        self._path = f"{checkout.home}/{uuid.uuid4().hex}"

    @classmethod
    async def of(cls, checkout: SandboxedCheckout) -> "Rebuilder":
        facts = await checkout.git(
            "rev-parse", "--path-format=absolute", "--git-path", "objects", "--show-object-format"
        )
        objects, _, algorithm = facts.text.rpartition("\n")
        rebuilder = cls(checkout, objects)
        checkout.require(await checkout.program("mkdir", "--", rebuilder._path), "mkdir")
        await rebuilder._git("init", "--quiet", "--template=", f"--object-format={algorithm}")
        return rebuilder

    async def merged_files(self, tip: str, target: str, landed: Sequence[str]) -> str | None:
        """Returns the tree of `target` with what `tip` changed since the `landed` commits, or None on a conflict."""
        absorbed = await self._commit(f"{target}^{{tree}}", [target, *landed], "Landed", _AUTHOR)
        await self._git("checkout", "--quiet", "--force", "--detach", tip)
        if (await self._git("merge", "--quiet", "--no-edit", absorbed, env=_AUTHOR, check=False)).code != 0:
            return None
        return (await self._git("rev-parse", "HEAD^{tree}")).text

    async def replay(self, tip: str, tree: str, onto: Sequence[str], landed: Sequence[str]) -> str:
        """Returns a commit with `tree` that follows all of `onto`, by way of copies of the commits that `tip` adds.

        A commit that no longer applies is joined with those after it, and their messages are kept.
        """
        walk = ("rev-list", "--reverse", "--topo-order", "--no-merges", "--stdin")
        waiting = (await self._git(*walk, feed=revisions([tip], [*onto, *landed]))).text.split()
        await self._git("checkout", "--quiet", "--force", "--detach", onto[0])
        while waiting and await self._pick(waiting[0]):
            del waiting[0]
        head, files = (await self._git("rev-parse", "HEAD", "HEAD^{tree}")).text.split()
        parents = [head, *[each for each in onto[1:] if not await self._checkout.has_ancestor(head, each)]]
        if files == tree and len(parents) == 1:
            return head
        if not waiting:
            return await self._commit(tree, parents, "Keep the results of this branch's merges", _AUTHOR)
        log = ("log", "--no-walk=unsorted", "-z", "--format=%an%x00%ae%x00%B", "--stdin")
        fields = (await self._git(*log, feed=revisions(waiting, []))).text.split("\0")
        first, *others = dict.fromkeys(zip(fields[::3], fields[1::3], strict=False))
        credits = "\n".join(f"Co-authored-by: {name} <{address}>" for name, address in others)
        message = "\n\n".join(each.strip() for each in [*fields[2::3], credits])
        return await self._commit(tree, parents, message, dict(zip(_AUTHOR, first, strict=True)))

    async def _pick(self, commit: str) -> bool:
        """Copies a commit onto `HEAD`, unless it has become empty. Returns False on a conflict."""
        if (await self._git("cherry-pick", "--ff", "--allow-empty", commit, check=False)).code == 0:
            return True
        is_empty = not (await self._git("status", "--porcelain")).out
        await self._git("reset", "--quiet", "--hard")
        return is_empty

    async def _commit(self, tree: str, parents: Sequence[str], message: str, author: Mapping[str, str]) -> str:
        options = [word for parent in dict.fromkeys(parents) for word in ("-p", parent)]
        return (await self._git("commit-tree", *options, tree, feed=f"{message.strip()}\n".encode(), env=author)).text

    async def _git(
        self, *arguments: str, feed: bytes = b"", env: Mapping[str, str] | None = None, check: bool = True
    ) -> Captured:
        env = {"GIT_OBJECT_DIRECTORY": self._objects, **(env or {})}
        return await self._checkout.git(*arguments, feed=feed, env=env, check=check, within=self._path)


async def move_branch(checkout: SandboxedCheckout, branch: str, old: str, new: str) -> bool:
    """Moves the branch that is checked out, and its files. Returns False if that would disturb anything unfinished."""
    ref, states = f"refs/heads/{branch}", ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
    is_current = (await checkout.git("symbolic-ref", "--quiet", "HEAD", check=False)).text == ref
    if not is_current or await checkout.commits(ref, *states) != [old, None, None, None]:
        return False
    await checkout.git("update-index", "-q", "--refresh", check=False)
    # Like a switch of branches, this keeps staged and unstaged changes, and refuses to overwrite one.
    if (await checkout.git("read-tree", "-m", "-u", old, new, check=False)).code != 0:
        return False
    await checkout.git("update-ref", "-m", "Leave out the commits that were merged", ref, new, old)
    return True
