"""Finds, opens and reads a project's pull request. Import it only on first use, because it loads an HTTP client."""

from contextlib import suppress

from orchestra.core.projects.pull_request_body import Proof, pull_request_body
from orchestra.git.github import pull_requests
from orchestra.git.github.addresses import compare_link
from orchestra.git.github.client import GitHubFailed, connect
from orchestra.git.github.models import PullRequest
from orchestra.git.github.pull_requests import feedback
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.remotes import Remote


async def present(remote: Remote, branch: str) -> PullRequest | None:
    """Returns the branch's pull request. Returns None if there is none or GitHub fails, which must not stop a push."""
    with suppress(GitHubFailed):
        async with connect(remote) as github:
            return await pull_requests.find(github, branch)
    return None


async def propose(remote: Remote, branch: str, title: str, body: str, proof: Proof | None) -> tuple[str | None, str]:
    """Opens or updates the branch's pull request.

    Returns its link, or None on failure, and a sentence for the agent.
    """
    try:
        async with connect(remote) as github:
            old = await pull_requests.find(github, branch) if proof and proof.results and not body else None
            body = pull_request_body(body, proof, (old.body or "") if old and old.state == "open" else "")
            pull, done = await pull_requests.open_or_update(github, branch, remote.base or "", title, body)
    except GitHubFailed as failure:
        return None, (
            f"But the pull request failed: {failure}. Publish again to retry, "
            f"or have a human open it at {compare_link(remote, branch)}"
        )
    return pull.html_url, f"{done}: {pull.html_url}"


async def read(remote: Remote, branch: str) -> str:
    try:
        async with connect(remote) as github:
            if (pull := await pull_requests.find(github, branch)) is None:
                raise ToolFailed(f"{branch} has no pull request yet. `publish` opens one.")
            return await feedback(github, pull)
    except GitHubFailed as failure:
        raise ToolFailed(f"The pull request could not be read: {failure}.") from None
