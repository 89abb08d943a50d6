"""What a backup lacks of a channel's workspace, in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.core.text.sizes import one_line


@dataclass(frozen=True)
class BackupGap:
    """With neither `other_host` nor `unread`, the local host's workspace is missing as a whole."""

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
        """For the operator."""
        return f"Of #{self.channel}, the backup lacks {self.what}."

    @property
    def note(self) -> str:
        """For the channel."""
        if self.other_host:
            then = " Work that was not published is safe only if that host still has it."
        else:
            then = " Work that was not published is gone, and projects are cloned again." if self.is_lost else ""
        return f"Orchestra was restored from a backup that lacks {self.what}.{then}"
