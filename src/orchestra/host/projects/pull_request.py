"""Finds, opens and reads a project's pull request. Import it only on first use, because it loads an HTTP client."""

from collections.abc import Callable
from contextlib import suppress

from orchestra.core.projects.pull_request_body import Proof, pull_request_body
from orchestra.git.forges.addresses import compare_link
from orchestra.git.forges.check_output import check_output, checks_named
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.connection import connect
from orchestra.git.forges.feedback import feedback
from orchestra.git.forges.interface import Forge, PullRequest
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.remotes import Remote


async def present(remote: Remote, branch: str) -> PullRequest | None:
    """Returns the branch's pull request, or None if there is none or the forge fails, which must not stop a push."""
    with suppress(ForgeFailed):
        async with connect(remote) as forge:
            return await forge.pull_request_of(branch)
    return None


async def propose(remote: Remote, branch: str, title: str, body: str, proof: Proof | None) -> tuple[str | None, str]:
    """Opens or updates the branch's pull request.

    Returns its link, or None on failure, and a sentence for the agent.
    """
    try:
        async with connect(remote) as forge:
            pull, done = await open_or_update(forge, branch, remote.base or "", title, body, proof)
    except ForgeFailed as failure:
        return None, (
            f"But the pull request failed: {failure}. Publish again to retry, "
            f"or have a human open it at {compare_link(remote, branch)}"
        )
    return pull.url, f"{done}: {pull.url}"


async def open_or_update(
    forge: Forge, branch: str, base: str, title: str, body: str, proof: Proof | None = None
) -> tuple[PullRequest, str]:
    """Updates the branch's open pull request, or opens a new one. Returns it with a sentence that says which.

    A closed or merged pull request is not reopened, and an empty body does not erase the existing one.
    """
    old = await forge.pull_request_of(branch)
    if old and old.state == "open":
        updated = await forge.update_pull_request(old.number, title, pull_request_body(body, proof, old.body))
        return updated, "Updated the pull request"
    new = await forge.open_pull_request(branch, base, title, pull_request_body(body, proof))
    return new, f"#{old.number} was {old.state}, so opened a new pull request" if old else "Opened a pull request"


async def required(forge: Forge, branch: str) -> PullRequest:
    if (pull := await forge.pull_request_of(branch)) is None:
        raise ToolFailed(f"{branch} has no pull request yet. `publish` opens one.")
    return pull


async def read(remote: Remote, branch: str, check: str, mask: Callable[[str], str]) -> str:
    """Returns the checks and comments, or one check's output. An error is not outside text, so it names no check."""
    try:
        async with connect(remote) as forge:
            pull = await required(forge, branch)
            if not check:
                return await feedback(forge, pull)
            checks = await forge.checks(pull)
            if named := checks_named(checks.items, check):
                return await check_output(forge, named, mask)
            missing = f"{pull.commit[:8]} has no check {check[:200]!r}. Leave `check` out to list them."
            raise ToolFailed(" ".join([missing, *checks.gaps]))
    except ForgeFailed as failure:
        raise ToolFailed(f"The pull request could not be read: {failure}.") from None
