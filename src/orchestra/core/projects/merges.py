"""The states of a thread's wait for the merge of what it published to one project. Each push starts it again."""

from collections.abc import Mapping
from typing import Literal

MergeState = Literal[
    "published",  # the remote has yet to be asked about this push
    "awaited",  # it was not merged when the remote was last asked
    "paused",  # its thread is resolved, so the remote is not asked
    "reopened",  # the remote has yet to be asked what happened while it was paused
    "resolving",  # it is merged, and its thread is resolved once its work has ended
    "merged",
]
MergeChanges = Mapping[MergeState | None, MergeState]

WATCHED: tuple[MergeState, ...] = ("published", "awaited", "reopened")

ON_CLOSE: MergeChanges = {"published": "paused", "awaited": "paused", "reopened": "paused", "resolving": "merged"}
ON_REOPEN: MergeChanges = {"paused": "reopened"}
ON_UNMERGED: MergeChanges = {"published": "awaited", "reopened": "awaited"}
# Whoever reopened a thread after its merge wants it open.
ON_MERGED: MergeChanges = {"published": "resolving", "awaited": "resolving", "reopened": "merged"}
