"""Recognises a forge's events that a poll of a pull request also finds, so that one piece of news wakes one agent."""

from collections.abc import Mapping
from typing import Any

from orchestra.core.webhooks.conditions import has_failed
from orchestra.core.webhooks.json_paths import values_at

_COMMITS = (
    "workflow_run.head_sha",
    "workflow_job.head_sha",
    "check_run.head_sha",
    "check_suite.head_sha",
    "run.commit_sha",
    "object_attributes.sha",
    "sha",
)
_REMARKS = {
    "issue_comment",
    "note",
    "pull_request_approved",
    "pull_request_comment",
    "pull_request_rejected",
    "pull_request_review",
    "pull_request_review_comment",
}
_PULL_REQUESTS = ("pull_request.html_url", "issue.html_url", "merge_request.url")


def polled_subjects(when: Mapping[str, Any], data: object, event: str | None) -> frozenset[str]:
    """Returns the commit of a failed check, or the address of the pull request that was reviewed or commented on.

    A `when` that picks out comments may be for other work than answering them, so those are left to it.
    """
    paths = _COMMITS if has_failed(data, event) else _PULL_REQUESTS if event in _REMARKS and not when else ()
    return frozenset(value for path in paths for value in values_at(data, path) if isinstance(value, str))
