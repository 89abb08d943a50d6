"""The forge interface on GitLab, where a pull request is a merge request and a comment is a note."""

import re
from collections.abc import Callable
from datetime import datetime
from urllib.parse import quote

from orchestra.core.text.sizes import one_line
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.gitlab import models
from orchestra.git.forges.gitlab.pipelines import CheckReader
from orchestra.git.forges.gitlab.quick_actions import without_quick_actions
from orchestra.git.forges.gitlab.traces import plain_text
from orchestra.git.forges.interface import Check, Comment, Forge, Issue, Labelling, Listing, PullRequest, Verdict

_PAGE = {"per_page": 100}
_NEWEST_FIRST = {"order_by": "created_at", "sort": "desc"}
_DEVELOPER = 30
_TITLE_CHARS = 255
_DRAFT = re.compile(r"draft:|\[draft\]|\(draft\)", re.IGNORECASE)
# Only GitLab's own notes give each verdict an id and a time. They are in English whatever the user's language.
_VERDICTS: dict[str, Verdict] = {
    "approved this merge request": "approved",
    "requested changes": "changes requested",
}


class GitLab(Forge):
    @property
    def _root(self) -> str:
        return f"/projects/{self.repository.replace('/', '%2F')}"

    async def find_repository(self) -> None:
        self.repository = quote((await self.api.call("GET", self._root, models.Project)).path_with_namespace)

    async def pull_request_of(self, branch: str) -> PullRequest | None:
        query = {"source_branch": branch, "state": "all"} | _NEWEST_FIRST
        found, _ = await self.api.pages(f"{self._root}/merge_requests", models.MergeRequest, query | _PAGE)
        # Anyone can give a fork a branch of the same name.
        ours = [
            _pull_request(each)
            for each in found
            if each.source_branch == branch and each.source_project_id == each.target_project_id
        ]
        return next((each for each in ours if each.state == "open"), ours[0] if ours else None)

    async def pull_request(self, number: int) -> PullRequest:
        return _pull_request(await self._merge_request(number))

    async def closed_pull_requests(
        self, is_enough: Callable[[list[PullRequest]], bool], page_size: int
    ) -> tuple[list[PullRequest], bool]:
        found, is_whole = await self.api.pages(
            f"{self._root}/merge_requests",
            models.MergeRequest,
            {"state": "merged", "order_by": "updated_at", "sort": "desc", "per_page": page_size},
            until=lambda found: is_enough(list(map(_pull_request, found))),
        )
        return list(map(_pull_request, found)), is_whole

    async def open_pull_request(self, branch: str, base: str, title: str, body: str) -> PullRequest:
        fields = _words(title, body) | {"source_branch": branch, "target_branch": base}
        return _pull_request(await self.api.call("POST", f"{self._root}/merge_requests", models.MergeRequest, fields))

    async def update_pull_request(self, number: int, title: str, body: str) -> PullRequest:
        # The title's prefix is what makes a draft, so a new title alone would mark it as ready.
        if (await self._merge_request(number)).draft and not _DRAFT.match(title):
            title = f"Draft: {title}"
        path = f"{self._root}/merge_requests/{number}"
        return _pull_request(await self.api.call("PUT", path, models.MergeRequest, _words(title, body)))

    async def checks(self, pull: PullRequest) -> Listing[Check]:
        return await CheckReader(self.api, self._root).read(pull) if pull.commit else Listing([])

    async def job_output(self, check: Check) -> tuple[list[str], str]:
        return [], plain_text(await self.api.tail(f"{self._root}/jobs/{check.job}/trace"))

    async def comments(self, number: int) -> Listing[Comment]:
        try:
            path = f"{self._root}/merge_requests/{number}/discussions"
            discussions, is_whole = await self.api.pages(path, models.Discussion, _PAGE)
            notes = [(note, each) for each in discussions for note in each.notes if _is_for_agents(note)]
            head = (await self._merge_request(number)).sha if any(note.position for note, _ in notes) else None
        except ForgeFailed as failure:
            return Listing([], [f"The comments could not be read: {failure}."])
        notes.sort(key=lambda pair: (pair[0].created_at, pair[0].id))
        comments = [_comment(note, discussion, head) for note, discussion in notes]
        return Listing(comments, [] if is_whole else ["There are more comments on GitLab."])

    async def reply(self, number: int, to: Comment | None, body: str) -> None:
        discussion = f"/discussions/{to.conversation}" if to and to.conversation else ""
        await self._add_note(f"/merge_requests/{number}{discussion}", body)

    async def may_write(self, login: str) -> bool:
        users, _ = await self.api.pages("/users", models.User, {"username": login})
        if (user := next((each for each in users if each.username.casefold() == login.casefold()), None)) is None:
            return False
        try:
            # With `all`, it is the highest role, also from a parent group or an invited one.
            member = await self.api.call("GET", f"{self._root}/members/all/{user.id}", models.Member)
        except ForgeFailed as failure:
            if failure.status == 404:
                return False
            raise
        return member.state == "active" and member.access_level >= _DEVELOPER

    async def labelled_issues(self, label: str) -> list[Issue]:
        # The filter of issues minds letter case, and the search for labels does not.
        labels, _ = await self.api.pages(f"{self._root}/labels", models.Label, {"search": label} | _PAGE)
        issues: dict[int, models.Issue] = {}
        for name in {each.name for each in labels if each.name.casefold() == label.casefold()}:
            query = {"labels": name, "state": "opened"} | _NEWEST_FIRST
            found, _ = await self.api.pages(f"{self._root}/issues", models.Issue, query | _PAGE)
            # Check the label again, because the filter gives "Any" and "None" other meanings.
            issues |= {each.iid: each for each in found if name in each.labels}
        return [_issue(issues[number]) for number in sorted(issues, reverse=True)]

    async def labelling(self, number: int, label: str) -> Labelling | None:
        path = f"{self._root}/issues/{number}/resource_label_events"
        events, is_whole = await self.api.pages(path, models.LabelEvent, _PAGE)
        for event in sorted(events, key=lambda event: -event.id) if is_whole else ():
            if event.action == "add" and event.label and event.label.name.casefold() == label.casefold():
                return Labelling(id=str(event.id), by=_username(event.user))
        return None

    async def issue_comments(self, number: int) -> list[str]:
        found, _ = await self.api.pages(f"{self._root}/issues/{number}/notes", models.Note, _PAGE)
        return [each.body for each in found]

    async def comment_on_issue(self, number: int, body: str) -> None:
        await self._add_note(f"/issues/{number}", body)

    async def _merge_request(self, number: int) -> models.MergeRequest:
        return await self.api.call("GET", f"{self._root}/merge_requests/{number}", models.MergeRequest)

    async def _add_note(self, path: str, body: str) -> None:
        await self.api.call("POST", f"{self._root}{path}/notes", models.Note, {"body": without_quick_actions(body)})


def _words(title: str, body: str) -> dict[str, str]:
    return {"title": one_line(title, _TITLE_CHARS), "description": without_quick_actions(body)}


def _username(user: models.User | None) -> str | None:
    return user.username if user else None


def _stamp(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def _pull_request(request: models.MergeRequest) -> PullRequest:
    return PullRequest(
        number=request.iid,
        url=request.web_url,
        title=request.title,
        body=request.description or "",
        # It is `locked` while it is being merged, which can still fail.
        state="merged" if request.state == "merged" else "closed" if request.state == "closed" else "open",
        branch=request.source_branch,
        commit=request.sha or "",
        base=request.target_branch,
        updated_at=_stamp(request.updated_at),
        # GitLab also sets `has_conflicts` when the branch is missing or has no commits.
        has_conflict=bool(request.has_conflicts and request.sha and request.detailed_merge_status != "commits_status"),
    )


def _is_for_agents(note: models.Note) -> bool:
    """An internal note is left out, because an agent could repeat it where everyone reads."""
    return note.body in _VERDICTS if note.system else not note.internal


def _comment(note: models.Note, discussion: models.Discussion, head: str | None) -> Comment:
    author = _username(note.author)
    if note.system:
        return Comment(id=f"review-{note.id}", author=author, body="", verdict=_VERDICTS[note.body])
    place = note.position or models.Position()
    return Comment(
        id=f"note-{note.id}",
        author=author,
        body=note.body,
        path=place.new_path or place.old_path,
        line=place.new_line or place.old_line,
        # GitLab moves a note to each new commit, until its line changes.
        is_outdated=place.head_sha not in (None, head),
        is_reply=note is not discussion.notes[0],
        conversation=discussion.id,
    )


def _issue(issue: models.Issue) -> Issue:
    return Issue(
        number=issue.iid,
        url=issue.web_url,
        title=issue.title,
        body=issue.description or "",
        author=_username(issue.author),
        updated_at=_stamp(issue.updated_at),
    )
