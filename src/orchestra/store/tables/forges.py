"""Tables of the pull requests and issues that are followed on forges. Neither holds anybody's words."""

from datetime import datetime

from sqlmodel import Field

from orchestra.store.tables.columns import Table, big, json


class PullRequestWatch(Table, table=True):
    """Says that a channel or thread is woken by news of its pull request, from its first push until the merge."""

    __tablename__ = "pull_request_watches"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    project: str = Field(primary_key=True, foreign_key="projects.name")
    # The turn that published last. News wakes its agent, on behalf of the human that it worked for.
    turn_id: int = big(foreign_key="turns.id")
    # Null until a poll has found the open pull request.
    number: int | None = big(default=None)
    # The keys of the events that have been told or ignored. Only hosts interpret them.
    seen: list[str] = json(default=[])
    # The time of the last push or news.
    active_at: datetime


class LabelledIssue(Table, table=True):
    """An issue that was found with a channel's label."""

    __tablename__ = "labelled_issues"

    channel_id: int = big(primary_key=True, foreign_key="channels.id")
    project: str = Field(primary_key=True, foreign_key="projects.name")
    number: int = big(primary_key=True)
    # The forge's values when it was last examined. Only hosts interpret them. `updated_at` is empty once the project's
    # address has changed, until a poll finds this number there: it may now be another issue's.
    updated_at: str
    labelling: str
    # Null if whoever put the label on may not write to the repository.
    thread_id: int | None = big(default=None, foreign_key="channels.id")
    # Whether the issue has yet to get the thread's link.
    awaits_link: bool = False
