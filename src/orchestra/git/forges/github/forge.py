"""The forge interface on GitHub."""

from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote

from pydantic import BaseModel

from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.github import models
from orchestra.git.forges.interface import (
    Check,
    CheckState,
    Comment,
    Forge,
    Issue,
    Labelling,
    Listing,
    PullRequest,
    Verdict,
)

M = TypeVar("M", bound=BaseModel)

_PAGE = {"per_page": 100}
_STATES: dict[str, CheckState] = {
    "success": "passed",
    **dict.fromkeys(["failure", "error", "timed_out", "startup_failure"], "failed"),
    **dict.fromkeys(["neutral", "skipped", "cancelled", "stale"], "ignored"),
}
_VERDICTS: dict[str | None, Verdict] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes requested",
}


class GitHub(Forge):
    headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}  # noqa: RUF012

    @property
    def _root(self) -> str:
        return f"/repos/{self.repository}"

    async def find_repository(self) -> None:
        found = await self.api.call("GET", self._root, models.Repository)
        self.repository = f"{quote(found.owner.login, safe='')}/{quote(found.name, safe='')}"

    async def pull_request_of(self, branch: str) -> PullRequest | None:
        head = f"{self.repository.partition('/')[0]}:{branch}"
        query = {"head": head, "state": "all", "sort": "created", "direction": "desc"}
        found, _ = await self.api.pages(f"{self._root}/pulls", models.PullRequest, query | _PAGE)
        # Check the branch again, so that a filter that GitHub ignores cannot return someone else's pull request.
        ours = [_pull_request(each) for each in found if each.head.ref == branch]
        return next((each for each in ours if each.state == "open"), ours[0] if ours else None)

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self.api.call("GET", f"{self._root}/pulls/{number}", models.PullRequest))

    async def closed_pull_requests(
        self, is_enough: Callable[[list[PullRequest]], bool], page_size: int
    ) -> tuple[list[PullRequest], bool]:
        found, is_whole = await self.api.pages(
            f"{self._root}/pulls",
            models.PullRequest,
            {"state": "closed", "sort": "updated", "direction": "desc", "per_page": page_size},
            until=lambda found: is_enough(list(map(_pull_request, found))),
        )
        return list(map(_pull_request, found)), is_whole

    async def open_pull_request(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"title": title, "body": body, "head": branch, "base": base}
        return _pull_request(await self.api.call("POST", f"{self._root}/pulls", models.PullRequest, fields))

    async def update_pull_request(self, number: int, title: str, body: str) -> PullRequest:
        fields = {"title": title, "body": body}
        return _pull_request(await self.api.call("PATCH", f"{self._root}/pulls/{number}", models.PullRequest, fields))

    async def checks(self, pull: PullRequest) -> Listing[Check]:
        commit, gaps = f"/commits/{pull.commit}", list[str]()
        runs = await self._part("check runs", f"{commit}/check-runs", models.CheckRun, gaps, "check_runs")
        statuses = await self._part("statuses", f"{commit}/status", models.Status, gaps, "statuses")
        return Listing([*map(_check, runs), *map(_status, statuses)], gaps)

    async def job_output(self, check: Check) -> tuple[list[str], str]:
        path = f"{self._root}/check-runs/{check.job}/annotations"
        found, _ = await self.api.pages(path, models.Annotation, _PAGE)
        lines = [f"{each.annotation_level}: {each.path}:{each.start_line}: {each.message}" for each in found]
        return lines, await self.api.tail(f"{self._root}/actions/jobs/{check.job}/logs")

    async def comments(self, number: int) -> Listing[Comment]:
        gaps = list[str]()
        parts = {
            "review": await self._part("reviews", f"/pulls/{number}/reviews", models.Comment, gaps),
            "line": await self._part("comments on lines", f"/pulls/{number}/comments", models.Comment, gaps),
            "comment": await self._part("comments", f"/issues/{number}/comments", models.Comment, gaps),
        }
        found = [(kind, each) for kind, part in parts.items() for each in part if each.state != "PENDING"]
        found.sort(key=lambda pair: pair[1].submitted_at or pair[1].created_at or "")
        comments = (_comment(kind, each) for kind, each in found)
        return Listing([each for each in comments if each.body or each.verdict], gaps)

    async def reply(self, number: int, to: Comment | None, body: str) -> None:
        if to and to.conversation:
            path = f"{self._root}/pulls/{number}/comments/{to.conversation}/replies"
            await self.api.call("POST", path, models.Comment, {"body": body})
        else:
            await self.comment_on_issue(number, body)

    async def may_write(self, login: str) -> bool:
        path = f"{self._root}/collaborators/{quote(login, safe='')}/permission"
        try:
            return (await self.api.call("GET", path, models.Permission)).permission in ("admin", "write")
        except ForgeFailed as failure:
            if failure.status == 404:
                return False
            raise

    async def labelled_issues(self, label: str) -> list[Issue]:
        query = {"labels": label, "state": "open", "sort": "created", "direction": "desc"}
        found, _ = await self.api.pages(f"{self._root}/issues", models.Issue, query | _PAGE)
        return [
            Issue(
                number=it.number,
                url=it.html_url,
                title=it.title,
                body=it.body or "",
                author=_login(it.user),
                updated_at=it.updated_at,
            )
            for it in found
            if not it.pull_request
        ]

    async def labelling(self, number: int, label: str) -> Labelling | None:
        found, is_whole = await self.api.pages(f"{self._root}/issues/{number}/events", models.IssueEvent, _PAGE)
        for event in reversed(found) if is_whole else ():
            if event.event == "labeled" and event.label and (event.label.name or "").casefold() == label.casefold():
                return Labelling(id=str(event.id), by=_login(event.actor))
        return None

    async def comment_on_issue(self, number: int, body: str) -> None:
        await self.api.call("POST", f"{self._root}/issues/{number}/comments", models.Comment, {"body": body})

    async def _part(self, what: str, path: str, shape: type[M], gaps: list[str], under: str = "") -> list[M]:
        """Reads one of several lists. A token may read comments and yet lack the permission for checks."""
        try:
            items, is_whole = await self.api.pages(self._root + path, shape, _PAGE, under=under)
        except ForgeFailed as failure:
            gaps.append(f"The {what} could not be read: {failure}.")
            return []
        if not is_whole:
            gaps.append(f"There are more {what} on GitHub.")
        return items


def _login(user: models.User | None) -> str | None:
    return user.login if user else None


def _pull_request(pull: models.PullRequest) -> PullRequest:
    return PullRequest(
        number=pull.number,
        url=pull.html_url,
        title=pull.title,
        body=pull.body or "",
        state="merged" if pull.merged_at else "open" if pull.state == "open" else "closed",
        branch=pull.head.ref,
        commit=pull.head.sha,
        base=pull.base.ref,
        updated_at=pull.updated_at,
        has_conflict=pull.mergeable is False,
    )


def _check(run: models.CheckRun) -> Check:
    outcome = run.conclusion or run.status
    summary = "\n".join(filter(None, [run.output.title, run.output.summary, run.output.text]))
    state = _STATES.get(outcome, "pending")
    return Check(name=run.name, state=state, outcome=outcome, url=run.html_url or "", summary=summary, job=str(run.id))


def _status(status: models.Status) -> Check:
    state, url = _STATES.get(status.state, "pending"), status.target_url or ""
    return Check(name=status.context, state=state, outcome=status.state, url=url, summary=status.description or "")


def _comment(kind: str, comment: models.Comment) -> Comment:
    return Comment(
        id=f"{kind}-{comment.id}",
        author=_login(comment.user),
        body=comment.body or "",
        verdict=_VERDICTS.get(comment.state),
        path=comment.path,
        line=comment.line or comment.original_line,
        is_outdated=bool(comment.original_line and not comment.line),
        is_reply=comment.in_reply_to_id is not None,
        # GitHub takes an answer only to the first comment of a conversation.
        conversation=str(comment.in_reply_to_id or comment.id) if kind == "line" else "",
    )
