"""The forge interface on GitHub."""

from collections.abc import Callable
from urllib.parse import quote

from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.github import models
from orchestra.git.forges.github.checks import checks_of, job_output
from orchestra.git.forges.github.lists import PAGE, Lists
from orchestra.git.forges.interface import Check, Comment, Forge, Issue, Labelling, Listing, PullRequest, Verdict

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
        found, _ = await self.api.pages(f"{self._root}/pulls", models.PullRequest, query | PAGE)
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
        return await checks_of(Lists(self.api, self._root), pull.commit)

    async def job_output(self, check: Check) -> tuple[list[str], str]:
        return await job_output(self.api, self._root, check.job)

    async def comments(self, number: int) -> Listing[Comment]:
        lists = Lists(self.api, self._root)
        parts = {
            "review": await lists.part("reviews", f"/pulls/{number}/reviews", models.Comment),
            "line": await lists.part("comments on lines", f"/pulls/{number}/comments", models.Comment),
            "comment": await lists.part("comments", f"/issues/{number}/comments", models.Comment),
        }
        # The token's owner may be in the middle of a review, which only they can see.
        drafts = {each.id for each in parts["review"] if each.state == "PENDING"}
        found = [
            (kind, each)
            for kind, part in parts.items()
            for each in part
            if each.state != "PENDING" and each.pull_request_review_id not in drafts
        ]
        found.sort(key=lambda pair: pair[1].submitted_at or pair[1].created_at or "")
        comments = (_comment(kind, each) for kind, each in found)
        return Listing([each for each in comments if each.body or each.verdict], lists.gaps)

    async def reply(self, number: int, to: Comment | None, body: str) -> None:
        if to and to.conversation:
            path = f"{self._root}/pulls/{number}/comments/{to.conversation}/replies"
            await self.api.call("POST", path, models.Comment, {"body": body})
        else:
            # Only comments on lines have conversations. A mention would set a bot to work.
            mention = f"@{to.author}\n\n" if to and to.author and not _is_bot(to.author) else ""
            await self.comment_on_issue(number, mention + body)

    async def may_write(self, login: str) -> bool:
        """A bot never counts, since it may repeat what a stranger wrote, or answer each answer."""
        if _is_bot(login):
            return False
        path = f"{self._root}/collaborators/{quote(login, safe='')}/permission"
        try:
            return (await self.api.call("GET", path, models.Permission)).permission in ("admin", "write")
        except ForgeFailed as failure:
            if failure.status == 404:
                return False
            raise

    async def labelled_issues(self, label: str) -> list[Issue]:
        # The filter would take a name with a comma for two labels.
        query = {"state": "open", "sort": "created", "direction": "desc"} | ({} if "," in label else {"labels": label})
        found, _ = await self.api.pages(f"{self._root}/issues", models.Issue, query | PAGE)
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
            if it.pull_request is None and any(_is_named(each, label) for each in it.labels)
        ]

    async def labelling(self, number: int, label: str) -> Labelling | None:
        found, is_whole = await self.api.pages(f"{self._root}/issues/{number}/events", models.IssueEvent, PAGE)
        for event in reversed(found) if is_whole else ():
            if event.event == "labeled" and event.label and _is_named(event.label, label):
                return Labelling(id=str(event.id), by=_login(event.actor))
        return None

    async def issue_comments(self, number: int) -> list[str]:
        found, _ = await self.api.pages(f"{self._root}/issues/{number}/comments", models.Comment, PAGE)
        return [each.body or "" for each in found]

    async def comment_on_issue(self, number: int, body: str) -> None:
        await self.api.call("POST", f"{self._root}/issues/{number}/comments", models.Comment, {"body": body})


def _is_bot(login: str) -> bool:
    return login.endswith("[bot]") or login == "Copilot"


def _is_named(label: models.Label | str, name: str) -> bool:
    return (label if isinstance(label, str) else label.name or "").casefold() == name.casefold()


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
