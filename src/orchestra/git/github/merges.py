"""Finds out which branches' pull requests have been merged. Import it on first use, because it loads an HTTP client."""

from orchestra.git.errors import GitFailed
from orchestra.git.github import pull_requests
from orchestra.git.github.client import GitHubFailed, connect
from orchestra.git.github.models import PullRequest
from orchestra.protocol.projects import MergeQuery, Merges, PublishedBranch
from orchestra.protocol.remotes import Remote

# A merge closes and updates a pull request, which puts it at the top of this list.
_CLOSED = {"state": "closed", "sort": "updated", "direction": "desc"}
# More than one, since several may be updated within the same second.
_WATCHED = "10"


async def version(remote: Remote, known: str) -> str:
    """Returns a text that changes with each merge. While it is still `known`, asking uses none of the rate limit."""
    try:
        async with connect(remote, finds_repository=False) as github:
            return await github.etag("/pulls", known, **_CLOSED, per_page=_WATCHED)
    except GitHubFailed as failure:
        raise GitFailed(str(failure)) from None


async def find(query: MergeQuery) -> Merges:
    """Returns the merged branches. The cursor is the time of the newest update that a search has seen."""
    has_waited = any(each.was_checked for each in query.branches)

    def is_enough(pulls: list[PullRequest]) -> bool:
        return not (has_waited and pulls) or pulls[-1].updated_at < query.cursor

    try:
        async with connect(query.remote) as github:
            pulls, is_whole = await github.pages("/pulls", PullRequest, is_enough, **_CLOSED)
            cursor = max((pull.updated_at for pull in pulls), default=query.cursor)
            for each in query.branches:
                # It may have been merged before the oldest of those.
                if not (each.was_checked or is_whole) and (pull := await pull_requests.find(github, each.branch)):
                    pulls.append(pull)
    except GitHubFailed as failure:
        raise GitFailed(str(failure)) from None
    branches = {each.branch: each for each in query.branches}
    merged = (pull.head.ref for pull in pulls if pull.head.ref in branches and _merges(pull, branches[pull.head.ref]))
    return Merges(merged=list(dict.fromkeys(merged)), cursor=cursor)


def _merges(pull: PullRequest, published: PublishedBranch) -> bool:
    """Whether a pull request has merged what was published. People may have added to it, or rebased it, since."""
    return bool(pull.merged_at) and (pull.head.sha == published.commit or pull.html_url == published.pull_request)
