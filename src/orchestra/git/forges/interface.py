"""What Orchestra needs of a forge, in terms that are the same for all of them.

Anyone may have written the texts in these. A method raises `ForgeFailed` if the forge refuses or cannot be reached.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Generic, Literal, TypeVar

from orchestra.git.forges.client import ApiClient

T = TypeVar("T")
CheckState = Literal["passed", "failed", "pending", "ignored"]
Verdict = Literal["approved", "changes requested"]


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    number: int
    url: str
    title: str
    body: str
    state: Literal["open", "closed", "merged"]
    branch: str
    commit: str
    base: str
    # In UTC and of one length, so later times compare as greater.
    updated_at: str
    # False while the forge has yet to work it out, and in a list that does not say.
    has_conflict: bool = False


@dataclass(frozen=True, kw_only=True)
class Check:
    """The newest run of a CI job on a commit, or the newest status that a service gave it."""

    name: str
    # One that was cancelled, or that may fail, has not `failed`: nobody has to act on it.
    state: CheckState
    # The forge's own word, such as `timed_out`.
    outcome: str
    url: str = ""
    summary: str = ""
    # How the forge finds its log and annotations. Empty if it has none.
    job: str = ""


@dataclass(frozen=True, kw_only=True)
class Comment:
    """A review that was submitted, a comment on a line, or a comment on the whole pull request."""

    # Unique in its pull request, the same on every reading, and short enough for an agent to copy.
    id: str
    # None for an account that was deleted.
    author: str | None
    body: str
    verdict: Verdict | None = None
    path: str | None = None
    line: int | None = None
    is_outdated: bool = False
    is_reply: bool = False
    # How the forge finds the conversation that an answer joins. Empty if it stands alone.
    conversation: str = ""


@dataclass(frozen=True, kw_only=True)
class Issue:
    number: int
    url: str
    title: str
    body: str
    author: str | None
    # Changes when a label is put on.
    updated_at: str


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """The event of putting a label on an issue."""

    id: str
    by: str | None


@dataclass(frozen=True)
class Listing(Generic[T]):
    items: list[T]
    # A sentence for each part that is missing, because there were too many or the token may not read it.
    gaps: list[str] = field(default_factory=list)
    # A sentence for each part that no token of this kind can read. Agents are told, but it is nobody's fault to fix.
    caveats: list[str] = field(default_factory=list)


class Forge(ABC):
    """One repository on a forge. Calls are made one after another, as GitHub's secondary rate limits require."""

    headers: ClassVar[Mapping[str, str]] = {}

    def __init__(self, api: ApiClient, repository: str) -> None:
        """`repository` is its path, such as `owner/name`, quoted for a URL except for the slashes."""
        self.api, self.repository = api, repository

    @abstractmethod
    async def find_repository(self) -> None:
        """Checks the token, and looks up the repository's current name, since it may have moved."""

    @abstractmethod
    async def pull_request_of(self, branch: str) -> PullRequest | None:
        """Returns the open pull request of a branch of this repository (not of a fork), or else its newest."""

    @abstractmethod
    async def pull_request(self, number: int) -> PullRequest: ...

    @abstractmethod
    async def closed_pull_requests(
        self, is_enough: Callable[[list[PullRequest]], bool], page_size: int
    ) -> tuple[list[PullRequest], bool]:
        """Returns those that have ended, last updated first, until `is_enough`, and whether they are all.

        It has at least the merged ones.
        """

    @abstractmethod
    async def open_pull_request(self, branch: str, base: str, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    async def update_pull_request(self, number: int, title: str, body: str) -> PullRequest: ...

    @abstractmethod
    async def checks(self, pull: PullRequest) -> Listing[Check]:
        """Returns the checks of a pull request's newest commit."""

    @abstractmethod
    async def job_output(self, check: Check) -> tuple[list[str], str]:
        """Returns the annotations of a check that has a `job`, a line each, and the end of its log."""

    @abstractmethod
    async def comments(self, number: int) -> Listing[Comment]:
        """Returns what people wrote on a pull request, oldest first, without drafts and the forge's own notes."""

    @abstractmethod
    async def reply(self, number: int, to: Comment | None, body: str) -> None:
        """Answers a comment where its author will see it, or with None comments on the whole pull request."""

    @abstractmethod
    async def may_write(self, login: str) -> bool:
        """Returns whether an account may push to the repository."""

    @abstractmethod
    async def labelled_issues(self, label: str) -> list[Issue]:
        """Returns the open issues that have a label, in any letter case, newest first and without pull requests."""

    @abstractmethod
    async def labelling(self, number: int, label: str) -> Labelling | None:
        """Returns the last time that a label was put on an issue, or None if the forge does not say."""

    @abstractmethod
    async def issue_comments(self, number: int) -> list[str]:
        """Returns the texts of an issue's comments."""

    @abstractmethod
    async def comment_on_issue(self, number: int, body: str) -> None: ...
