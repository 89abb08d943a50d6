"""Finds, opens and updates the pull request of a branch."""

from orchestra.git.github.client import GitHub
from orchestra.git.github.shapes import PullRequest


async def find(github: GitHub, branch: str) -> PullRequest | None:
    """The open one, else the newest."""
    query = {"head": f"{github.owner}:{branch}", "state": "all", "sort": "created", "direction": "desc"}
    found, _ = await github.pages("/pulls", PullRequest, **query)
    # A filter that matches nothing of GitHub's must not hand us a stranger's pull request.
    ours = [each for each in found if each.head.ref == branch]
    return next((each for each in ours if each.state == "open"), ours[0] if ours else None)


async def open_or_update(github: GitHub, branch: str, base: str, title: str, body: str) -> tuple[PullRequest, str]:
    """Also says what was done. One that people closed or merged stays so, and an empty body erases nothing."""
    old = await find(github, branch)
    if old and old.state == "open":
        changes = {"title": title} | ({"body": body} if body else {})
        return await github.call("PATCH", f"/pulls/{old.number}", PullRequest, changes), "Updated the pull request"
    new = await github.call("POST", "/pulls", PullRequest, {"title": title, "body": body, "head": branch, "base": base})
    return new, f"#{old.number} was {old.standing}, so opened a new pull request" if old else "Opened a pull request"
