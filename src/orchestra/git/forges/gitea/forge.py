"""The forge interface on Gitea and Forgejo."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar
from urllib.parse import quote

from pydantic import BaseModel, JsonValue

from orchestra.core.projects.remotes import branch_of
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.gaps import Gaps
from orchestra.git.forges.gitea import checks, comments, models, writers
from orchestra.git.forges.gitea.pages import read_pages
from orchestra.git.forges.gitea.writers import unless_hidden
from orchestra.git.forges.interface import Check, Comment, Forge, Issue, Labelling, Listing, PullRequest

M = TypeVar("M", bound=BaseModel)

# The commit that each pull request merged, by its API and its address. It never changes, and polls ask again and again.
_merged_commits: dict[tuple[str | None, str, str], str] = {}
_MOST_MERGED_COMMITS = 10_000


class Gitea(Forge):
    @property
    def _root(self) -> str:
        return f"/repos/{self.repository}"

    async def find_repository(self) -> None:
        found = await self.api.call("GET", self._root, models.Repository)
        self.repository = f"{quote(found.owner.login, safe='')}/{quote(found.name, safe='')}"

    async def pull_request_of(self, branch: str) -> PullRequest | None:
        def among(pulls: list[models.PullRequest]) -> models.PullRequest | None:
            return next((it for it in pulls if it.head.label == branch and it.head.repo_id == it.base.repo_id), None)

        # The list cannot be filtered by branch.
        path = f"{self._root}/pulls"
        pulls, _ = await read_pages(
            self.api, path, models.PullRequest, {"state": "open"}, until=lambda it: bool(among(it))
        )
        if (found := among(pulls)) is None:
            # This gives any one of the branch's. If there is none, the long list of closed ones need not be read.
            pair = f"{path}/{quote(self.api.remote.base or '', safe='')}/{quote(branch)}"
            any_one = await unless_hidden(self.api.call("GET", pair, models.PullRequest))
            pulls, _ = await read_pages(
                self.api, path, models.PullRequest, {"state": "closed"}, until=lambda it: bool(among(it) or not any_one)
            )
            found = among([*pulls, any_one] if any_one else pulls)
        return await self._exact(found) if found else None

    async def pull_request(self, number: int) -> PullRequest:
        return await self._exact(await self.api.call("GET", f"{self._root}/pulls/{number}", models.PullRequest))

    async def closed_pull_requests(
        self, is_enough: Callable[[list[PullRequest]], bool], page_size: int
    ) -> tuple[list[PullRequest], bool]:
        found, is_whole = await read_pages(
            self.api,
            f"{self._root}/pulls",
            models.PullRequest,
            {"state": "closed", "sort": "recentupdate", "limit": page_size},
            until=lambda found: is_enough(list(map(_pull_request, found))),
        )
        ours = branch_of("")
        return [
            await self._exact(it) if it.head.label.startswith(ours) else _pull_request(it) for it in found
        ], is_whole

    async def open_pull_request(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = {"title": title, "body": body, "head": branch, "base": base}
        return _pull_request(await self.api.call("POST", f"{self._root}/pulls", models.PullRequest, fields))

    async def update_pull_request(self, number: int, title: str, body: str) -> PullRequest:
        path = f"{self._root}/pulls/{number}"
        return _pull_request(await self.api.call("PATCH", path, models.PullRequest, {"title": title, "body": body}))

    async def checks(self, pull: PullRequest) -> Listing[Check]:
        gaps = Gaps(self.api.name)
        statuses = await self._part("statuses", f"/commits/{pull.commit}/status", models.Status, gaps, "statuses")
        return Listing([checks.check_of(status, pull) for status in statuses], gaps)

    async def job_output(self, check: Check) -> tuple[list[str], str]:
        return [], await checks.job_log(self.api, self._root, check)

    async def comments(self, number: int) -> Listing[Comment]:
        gaps, lines, path = Gaps(self.api.name), list[models.Comment](), f"/pulls/{number}/reviews"
        reviews = list(filter(comments.is_submitted, await self._part("reviews", path, models.Review, gaps)))
        try:
            for review in (each for each in reviews if each.comments_count):
                lines += (await self.api.pages(f"{self._root}{path}/{review.id}/comments", models.Comment, {}))[0]
        except ForgeFailed as failure:
            gaps.note_failure("comments on lines", failure)
        others = await self._part("comments", f"/issues/{number}/comments", models.Comment, gaps)
        return Listing(comments.in_order(reviews, lines, others), gaps)

    async def reply(self, number: int, to: Comment | None, body: str) -> None:
        if to and to.conversation and to.line:
            path = f"{self._root}/pulls/{number}/reviews"
            reviews, is_whole = await read_pages(self.api, path, models.Review)
            # An answer is a review of the same line. It would also submit a draft of the token's account.
            if is_whole and all(review.state != "PENDING" for review in reviews):
                comment: JsonValue = {"path": to.path, to.conversation: to.line, "body": body}
                await self.api.call("POST", path, models.Review, {"event": "COMMENT", "comments": [comment]})
                return
        await self.comment_on_issue(number, body)

    async def may_write(self, login: str) -> bool:
        return await writers.may_write(self.api, self._root, login)

    async def labelled_issues(self, label: str) -> list[Issue]:
        query = {"state": "open", "type": "issues", "labels": await self._label_filter(label)}
        found, _ = await read_pages(self.api, f"{self._root}/issues", models.Issue, query)
        return [
            Issue(
                number=it.number,
                url=it.html_url,
                title=it.title,
                body=it.body or "",
                author=models.login_of(it.user),
                updated_at=it.updated_at.isoformat(timespec="seconds"),
            )
            for it in sorted(found, key=lambda it: -it.number)
            if _spellings(label, it.labels or [])
        ]

    async def labelling(self, number: int, label: str) -> Labelling | None:
        path = f"{self._root}/issues/{number}/timeline"
        found, is_whole = await read_pages(self.api, path, models.TimelineEvent, is_counted=False)
        for event in reversed(found) if is_whole else ():
            if event.type == "label" and event.body == "1" and event.label and _spellings(label, [event.label]):
                return Labelling(id=str(event.id), by=models.login_of(event.user))
        return None

    async def issue_comments(self, number: int) -> list[str]:
        # For a deleted issue, this gives 404 where its comments would give 500.
        await self.api.call("GET", f"{self._root}/issues/{number}", models.Issue)
        found, _ = await read_pages(self.api, f"{self._root}/issues/{number}/comments", models.Comment)
        return [each.body or "" for each in found]

    async def comment_on_issue(self, number: int, body: str) -> None:
        await self.api.call("POST", f"{self._root}/issues/{number}/comments", models.Comment, {"body": body})

    async def _label_filter(self, label: str) -> str:
        """Returns the name to filter issues by, or "" if all must be read.

        The filter knows only the repository's own labels, in their exact case, and takes a comma to part two names.
        """
        own, _ = await read_pages(self.api, f"{self._root}/labels", models.Label)
        if len(names := _spellings(label, own)) != 1 or "," in label:
            return ""
        path = f"/orgs/{self.repository.partition('/')[0]}/labels"
        shared, _ = await unless_hidden(read_pages(self.api, path, models.Label)) or ([], True)
        return "" if _spellings(label, shared) else names[0]

    async def _exact(self, pull: models.PullRequest) -> PullRequest:
        """Gives a merged pull request the commit that it merged. Gitea may show its branch's newest instead."""
        if not (pull.merged and pull.head.ref == pull.head.label):
            return _pull_request(pull)
        if (commit := _merged_commits.get(key := (self.api.remote.forge_api, pull.html_url, pull.head.sha))) is None:
            path = f"{self._root}/git/refs/pull/{pull.number}/head"
            found = await unless_hidden(self.api.call("GET", path, models.Refs))
            refs = [] if found is None else found.root if isinstance(found.root, list) else [found.root]
            if len(_merged_commits) >= _MOST_MERGED_COMMITS:
                _merged_commits.clear()
            commit = _merged_commits[key] = refs[0].object.sha if refs else ""
        return replace(_pull_request(pull), commit=commit)

    async def _part(self, what: str, path: str, shape: type[M], gaps: Gaps, under: str = "") -> list[M]:
        return await gaps.read(what, read_pages(self.api, self._root + path, shape, under=under))


def _spellings(name: str, labels: list[models.Label]) -> list[str]:
    return [label.name for label in labels if label.name.casefold() == name.casefold()]


def _pull_request(pull: models.PullRequest) -> PullRequest:
    # A draft is never `mergeable`, nor is one still being checked. One that has all of its base cannot conflict.
    may_conflict = pull.state == "open" and not pull.draft and pull.merge_base != pull.base.sha
    return PullRequest(
        number=pull.number,
        url=pull.html_url,
        title=pull.title,
        body=pull.body or "",
        state="merged" if pull.merged else "open" if pull.state == "open" else "closed",
        branch=pull.head.label,
        commit=pull.head.sha,
        base=pull.base.label,
        updated_at=pull.updated_at.isoformat(timespec="seconds"),
        has_conflict=may_conflict and not pull.mergeable,
    )
