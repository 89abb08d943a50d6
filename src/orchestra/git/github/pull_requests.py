"""Finds, opens and updates a branch's pull request, and reads its checks and reviews."""

from collections.abc import Callable
from textwrap import indent
from typing import TypeVar

from pydantic import BaseModel

from orchestra.core.text.sizes import one_line
from orchestra.git.github.client import GitHub, GitHubFailed
from orchestra.git.github.models import CheckRun, Comment, PullRequest, Status

M = TypeVar("M", bound=BaseModel)

# Sized so that five sections fit in one tool result.
SECTION_CHARS = 18_000
ITEM_CHARS = 4_000
_FINE = ("success", "neutral", "skipped")


async def find(github: GitHub, branch: str) -> PullRequest | None:
    """Returns the branch's open pull request, or else its newest, or None."""
    query = {"head": f"{github.owner}:{branch}", "state": "all", "sort": "created", "direction": "desc"}
    found, _ = await github.pages("/pulls", PullRequest, **query)
    # Check the branch again, so that a filter that GitHub ignores cannot return someone else's pull request.
    ours = [each for each in found if each.head.ref == branch]
    return next((each for each in ours if each.state == "open"), ours[0] if ours else None)


async def open_or_update(github: GitHub, branch: str, base: str, title: str, body: str) -> tuple[PullRequest, str]:
    """Updates the branch's open pull request, or opens a new one. Returns it with a sentence that says which.

    A closed or merged pull request is not reopened, and an empty body does not erase the existing one.
    """
    old = await find(github, branch)
    if old and old.state == "open":
        changes = {"title": title} | ({"body": body} if body else {})
        return await github.call("PATCH", f"/pulls/{old.number}", PullRequest, changes), "Updated the pull request"
    new = await github.call("POST", "/pulls", PullRequest, {"title": title, "body": body, "head": branch, "base": base})
    return new, f"#{old.number} was {old.standing}, so opened a new pull request" if old else "Opened a pull request"


async def feedback(github: GitHub, pull: PullRequest) -> str:
    """Returns a pull request's checks, reviews and comments as text for an agent.

    The calls are made one after another, as GitHub's secondary rate limits require.
    """

    async def section(title: str, path: str, shape: type[M], show: Callable[[list[M]], list[str]], key: str) -> str:
        try:
            items, is_whole = await github.pages(path, shape, under=key)
        except GitHubFailed as failure:
            # A token may read comments and yet lack the permission for checks.
            return f"## {title}\nCould not be read: {failure}"
        lines = _fitting(show(items)) or ["None."]
        return "\n".join([f"## {title}", *lines, *([] if is_whole else ["[There are more on GitHub.]"])])

    commit, number = f"/commits/{pull.head.sha}", pull.number
    sections = [
        f"#{number} {one_line(pull.title, 300)}\n{pull.html_url}\nIt is {pull.standing}, at {pull.head.sha[:8]}.",
        await section("Checks", f"{commit}/check-runs", CheckRun, _checks, "check_runs"),
        await section("Statuses", f"{commit}/status", Status, _statuses, "statuses"),
        await section("Reviews", f"/pulls/{number}/reviews", Comment, _remarks, ""),
        await section("Comments on lines", f"/pulls/{number}/comments", Comment, _remarks, ""),
        await section("Comments", f"/issues/{number}/comments", Comment, _remarks, ""),
    ]
    return "\n\n".join(sections)


def _checks(runs: list[CheckRun]) -> list[str]:
    shown = []
    for run in sorted(runs, key=lambda run: run.conclusion not in _FINE):
        head = f"{run.name}: {run.conclusion or run.status}"
        details = [run.html_url, run.output.title, run.output.summary, run.output.text]
        shown.append(_item(head, "" if run.conclusion in _FINE else "\n".join(filter(None, details))))
    return shown


def _statuses(statuses: list[Status]) -> list[str]:
    return [
        _item(f"{each.context}: {each.state}", "\n".join(filter(None, [each.description, each.target_url])))
        for each in sorted(statuses, key=lambda each: each.state not in _FINE)
    ]


def _remarks(remarks: list[Comment]) -> list[str]:
    shown = []
    for remark in remarks:
        head = f"{remark.user.login if remark.user else 'a deleted account'} ({remark.author_association.lower()})"
        head += " replied" if remark.in_reply_to_id else ""
        if remark.path:
            line = remark.line or remark.original_line
            head += f" on {remark.path}" + (f":{line}" if line else "")
            head += " (outdated)" if line and not remark.line else ""
        if remark.state:
            head += f": {remark.state.lower().replace('_', ' ')}"
        if remark.body or remark.state != "COMMENTED":
            shown.append(_item(head, remark.body or ""))
    return shown


def _item(head: str, body: str) -> str:
    """Formats one list item. Its body is indented, so that nobody's comment can pass for another person's."""
    body = indent(body.strip(), "    ")
    cut = " […]" if len(body) > ITEM_CHARS else ""
    return f"- {one_line(head, 500)}\n{body[:ITEM_CHARS]}{cut}".rstrip()


def _fitting(items: list[str]) -> list[str]:
    """Drops items from the front until the rest fit in a section. The last are the newest comments or failed checks."""
    size = 0
    for count, item in enumerate(reversed(items)):
        if (size := size + len(item) + 1) > SECTION_CHARS:
            return [f"[{len(items) - count:,} left out before these.]", *items[len(items) - count :]]
    return items
