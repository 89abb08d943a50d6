"""Puts a pull request's checks and comments into text for an agent."""

from collections.abc import Iterable
from textwrap import indent

from orchestra.core.text.sizes import one_line
from orchestra.git.forges.interface import Check, Comment, Forge, PullRequest

# Sized so that both sections fit in one tool result.
SECTION_CHARS = 18_000
ITEM_CHARS = 4_000


async def feedback(forge: Forge, pull: PullRequest) -> str:
    checks, comments = await forge.checks(pull), await forge.comments(pull.number)
    failed_last = sorted(checks.items, key=lambda check: check.state == "failed")
    sections = [
        f"#{pull.number} {one_line(pull.title, 300)}\n{pull.url}\nIt is {pull.state}, at {pull.commit[:8]}.",
        _section("Checks", map(check_item, failed_last), [*checks.gaps, *checks.caveats]),
        _section("Reviews and comments", map(comment_item, comments.items), comments.gaps),
    ]
    if any(check.state == "failed" and check.job for check in checks.items):
        sections.insert(2, "For a check's log and annotations, call this again with its name as `check`.")
    return "\n\n".join(sections)


def check_item(check: Check) -> str:
    details = "" if check.state == "passed" else "\n".join(filter(None, [check.url, check.summary]))
    return _item(f"{check.name}: {check.outcome}", details)


def comment_item(comment: Comment) -> str:
    head = f"[{comment.id}] {comment.author or 'a deleted account'}" + (" replied" if comment.is_reply else "")
    if comment.path:
        head += f" on {comment.path}" + (f":{comment.line}" if comment.line else "")
        head += " (outdated)" if comment.is_outdated else ""
    return _item(f"{head}: {comment.verdict}" if comment.verdict else head, comment.body)


def _section(title: str, items: Iterable[str], gaps: list[str]) -> str:
    return "\n".join([f"## {title}", *([*_fitting(list(items)), *(f"[{gap}]" for gap in gaps)] or ["None."])])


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
