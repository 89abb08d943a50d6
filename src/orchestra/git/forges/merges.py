"""Finds out which branches' pull requests have been merged. Import it on first use, because it loads an HTTP client."""

import hashlib

from orchestra.git.errors import GitFailed
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.connection import connect
from orchestra.git.forges.interface import PullRequest
from orchestra.protocol.projects import MergeQuery, Merges, PublishedBranch
from orchestra.protocol.remotes import Remote

# A merge closes and updates a pull request, which puts it at the top of the list. Several may share a second.
_WATCHED = 10
_SEARCHED = 100


async def version(remote: Remote) -> str:
    """Returns a text that changes with each merge, for one conditional request."""
    try:
        async with connect(remote, finds_repository=False) as forge:
            pulls, _ = await forge.closed_pull_requests(lambda _: True, _WATCHED)
    except ForgeFailed as failure:
        raise GitFailed(str(failure)) from None
    return hashlib.sha256(repr([(pull.number, pull.updated_at) for pull in pulls]).encode()).hexdigest()


async def find(query: MergeQuery) -> Merges:
    """Returns the merged branches. The cursor is the time of the newest update that a search has seen."""
    has_waited = any(each.was_checked for each in query.branches)

    def is_enough(pulls: list[PullRequest]) -> bool:
        return not (has_waited and pulls) or pulls[-1].updated_at < query.cursor

    try:
        async with connect(query.remote) as forge:
            pulls, is_whole = await forge.closed_pull_requests(is_enough, _SEARCHED)
            cursor = max((pull.updated_at for pull in pulls), default=query.cursor)
            for each in query.branches:
                # It may have been merged before the oldest of those.
                if not (each.was_checked or is_whole) and (pull := await forge.pull_request_of(each.branch)):
                    pulls.append(pull)
    except ForgeFailed as failure:
        raise GitFailed(str(failure)) from None
    branches = {each.branch: each for each in query.branches}
    merged = (pull.branch for pull in pulls if pull.branch in branches and has_merged(pull, branches[pull.branch]))
    return Merges(merged=list(dict.fromkeys(merged)), cursor=cursor)


def has_merged(pull: PullRequest, published: PublishedBranch) -> bool:
    """Whether a pull request has merged what was published. People may have added to it, or rebased it, since."""
    return pull.state == "merged" and (pull.commit == published.commit or pull.url == published.pull_request)
