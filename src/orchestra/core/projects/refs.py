"""Reads the name of a git ref as an agent writes it, and names its copy in a checkout."""

import re

from orchestra.core.projects.remotes import is_ref_name

_PULL_REQUEST = re.compile(r"(pull|merge-requests)/\d+/(head|merge)")


def check_ref(typed: str) -> str:
    """Returns a ref to fetch, or an empty string for none. Raises ValueError if git could read it as anything else."""
    ref = typed.strip()
    if ref and not (is_ref_name(ref) and ref.isprintable()):
        raise ValueError("must be a branch, a tag, a whole commit id, or a ref such as refs/pull/7/head")
    return ref


def check_revision(typed: str) -> str:
    """Like `check_ref`, but also takes `HEAD`, and an ancestor such as `main~2`."""
    revision = typed.strip()
    if (name := split_revision(revision)[0]) != "HEAD" and revision and (not name or check_ref(name) != name):
        raise ValueError("must be one branch, tag or commit")
    return revision


def split_revision(revision: str) -> tuple[str, str]:
    """Splits `main~2` into its ref and the way from there."""
    name = re.sub(r"([~^]\d{0,6})+$", "", revision)
    return name, revision[len(name) :]


def is_commit_id(ref: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", ref))


def remote_names(ref: str) -> list[str]:
    """Returns the full names that a ref may stand for on the remote, the likeliest first."""
    if ref.startswith("refs/") and not ref.startswith("refs/remotes/origin/"):
        return [ref]
    names = []
    for name in dict.fromkeys([ref.removeprefix("refs/remotes/").removeprefix("origin/"), ref]):
        names += [f"refs/{name}"] if _PULL_REQUEST.fullmatch(name) else [f"refs/heads/{name}", f"refs/tags/{name}"]
    return names


def local_name(full: str) -> str:
    """Returns the ref that holds a fetched ref or commit in a checkout. It is never one of the checkout's own."""
    if is_commit_id(full):
        return f"refs/remotes/origin/commits/{full}"
    return "refs/remotes/origin/" + full.removeprefix("refs/heads/" if full.startswith("refs/heads/") else "refs/")


def is_open_to_anyone(ref: str) -> bool:
    """Whether a ref may hold what a stranger wrote. Only branches and tags need the right to push."""
    return bool(ref) and (is_commit_id(ref) or not remote_names(ref)[0].startswith(("refs/heads/", "refs/tags/")))
