"""Describes the parts of a channel's workspace that are missing from a backup."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.core.text.sizes import one_line


@dataclass(frozen=True)
class BackupGap:
    """What a backup lacks of one channel's workspace.

    If neither `other_host` nor `unread` is set, the whole workspace on the local host is missing.
    """

    channel: str
    other_host: str | None = None
    unread: Sequence[str] = ()

    @property
    def is_lost(self) -> bool:
        return not (self.other_host or self.unread)

    @property
    def what(self) -> str:
        if self.other_host:
            return f"the workspace, which is on another host, '{self.other_host}'"
        if not self.unread:
            return "the workspace"
        more = f" and {len(self.unread) - 3:,} more" if len(self.unread) > 3 else ""
        return f"what it could not read: {', '.join(one_line(path, 120) for path in self.unread[:3])}{more}"

    @property
    def line(self) -> str:
        """The sentence that tells the operator about the gap."""
        return f"Of #{self.channel}, the backup lacks {self.what}."

    @property
    def note(self) -> str:
        """The note that is posted in the channel after a restore."""
        if self.other_host:
            then = " Work that was not published is safe only if that host still has it."
        else:
            then = " Work that was not published is gone, and projects are cloned again." if self.is_lost else ""
        return f"Orchestra was restored from a backup that lacks {self.what}.{then}"
