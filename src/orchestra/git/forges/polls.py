"""Answers the server's polls of pull requests and issues. Import it on first use, because it loads an HTTP client."""

from orchestra.core.projects.own_comments import is_own, mark_as_own
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.connection import connect
from orchestra.git.forges.interface import Check, Comment, Forge, Issue, PullRequest
from orchestra.git.forges.merges import has_merged
from orchestra.protocol.forges import (
    ForgeAnswer,
    FoundIssue,
    FoundIssues,
    IssueComment,
    IssuesQuery,
    PullRequestEvent,
    PullRequestNews,
    PullRequestQuery,
)

# The rest come with the next poll.
MOST_AT_ONCE = 30
# Well above what the server keeps, since it must mask secrets before it cuts.
_TEXT_CHARS = 40_000


class _Writers:
    """Asks once for each account in a poll. What someone did waits for a later poll if the forge does not tell."""

    def __init__(self, forge: Forge) -> None:
        self._forge, self._known = forge, dict[str, bool | None]()
        self.fault = ""

    async def include(self, login: str | None) -> bool | None:
        if login and login not in self._known:
            try:
                self._known[login] = await self._forge.may_write(login)
            except ForgeFailed as failure:
                self._known[login], self.fault = None, f"Who may write to the repository could not be read: {failure}."
        return self._known[login] if login else False


async def pull_request_news(query: PullRequestQuery) -> PullRequestNews:
    try:
        async with connect(query.remote, finds_repository=query.number is None) as forge:
            number = query.number
            if number is None and (found := await forge.pull_request_of(query.published.branch)):
                number = found.number
            if number is None:
                return PullRequestNews()
            pull = await forge.pull_request(number)
            if pull.state == "open":
                return await _news(forge, pull, set(query.seen))
    except ForgeFailed as failure:
        return PullRequestNews(fault=f"{failure}.")
    # One that a poll has seen open since the last push has that push, whatever people have added to it.
    is_merged = pull.state == "merged" if query.number else has_merged(pull, query.published)
    # One that has ended may be an earlier one of the branch, so the next poll looks for the branch's again.
    return PullRequestNews(url=pull.url, is_merged=is_merged)


async def _news(forge: Forge, pull: PullRequest, seen: set[str]) -> PullRequestNews:
    checks, comments = await forge.checks(pull), await forge.comments(pull.number)
    events = [_conflict(pull)] if pull.has_conflict else []
    events += (_failure(pull, check) for check in checks.items if check.state == "failed")
    ignored, writers = [], _Writers(forge)
    for comment in (each for each in comments.items if each.id not in seen):
        if wakes := not is_own(comment.body) and await writers.include(comment.author):
            events.append(_remark(comment))
        elif wakes is not None:
            ignored.append(comment.id)
    fault = " ".join([*checks.gaps, *comments.gaps, writers.fault]).strip()
    new = list({event.key: event for event in events if event.key not in seen}.values())[:MOST_AT_ONCE]
    return PullRequestNews(number=pull.number, url=pull.url, events=new, ignored=ignored, fault=fault)


def _conflict(pull: PullRequest) -> PullRequestEvent:
    headline = f"{pull.commit[:8]} conflicts with {pull.base}"
    return PullRequestEvent(key=f"conflict {pull.commit}", headline=headline, needs_confirming=True)


def _failure(pull: PullRequest, check: Check) -> PullRequestEvent:
    headline = f"The check {check.name} failed on {pull.commit[:8]}"
    text = "\n".join(filter(None, [check.url, check.summary]))[:_TEXT_CHARS]
    return PullRequestEvent(key=f"check {pull.commit} {check.name}", headline=headline, text=text)


def _remark(comment: Comment) -> PullRequestEvent:
    did = {"approved": "approved", "changes requested": "requested changes", None: "commented"}[comment.verdict]
    place = f" on {comment.path}" + (f":{comment.line}" if comment.line else "") if comment.path else ""
    headline = f"{comment.author} {did}{place} ({comment.id})"
    return PullRequestEvent(key=comment.id, headline=headline, text=comment.body[:_TEXT_CHARS])


async def labelled_issues(query: IssuesQuery) -> FoundIssues:
    found: list[FoundIssue] = []
    try:
        async with connect(query.remote, finds_repository=False) as forge:
            listed, writers = await forge.labelled_issues(query.label), _Writers(forge)
            changed = [issue for issue in reversed(listed) if query.known.get(issue.number) != issue.updated_at]
            for issue in changed[:MOST_AT_ONCE]:
                if examined := await _examined(forge, issue, query.label, writers):
                    found.append(examined)
    except ForgeFailed as failure:
        return FoundIssues(issues=found, fault=f"{failure}.")
    return FoundIssues(issues=found, fault=writers.fault)


async def _examined(forge: Forge, issue: Issue, label: str, writers: _Writers) -> FoundIssue | None:
    labelling = await forge.labelling(issue.number, label)
    by = labelling.by if labelling else None
    if (is_allowed := await writers.include(by)) is None:
        return None
    return FoundIssue(
        **vars(issue) | {"body": issue.body[:_TEXT_CHARS]},
        labelling=labelling.id if labelling else "",
        labelled_by=by,
        is_allowed=is_allowed,
    )


async def comment_on_issue(comment: IssueComment) -> ForgeAnswer:
    """Posts a comment unless the issue has it. The server asks again if it crashed, or never got the answer."""
    body = mark_as_own(comment.text)
    try:
        async with connect(comment.remote) as forge:
            try:
                posted = await forge.issue_comments(comment.number)
            except ForgeFailed as failure:
                # The issue was deleted. Trying for ever would hold up the links of all later ones.
                if failure.status in (404, 410):
                    return ForgeAnswer()
                raise
            if body.split() not in map(str.split, posted):
                await forge.comment_on_issue(comment.number, body)
    except ForgeFailed as failure:
        return ForgeAnswer(fault=f"The link could not be posted to issue #{comment.number}: {failure}.")
    return ForgeAnswer()
