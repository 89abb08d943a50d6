"""Implements `attach_file` for a file that is already in the channel. The host runs it for one in the workspace."""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.reply_files import attach_existing
from orchestra.core.errors import Invalid
from orchestra.core.messages.attachments import attached_text
from orchestra.core.projects.workspaces import uses_workspace
from orchestra.store.tables import Turn


def pass_on_file(locked: LockedChannel, turn: Turn, attachment_id: int) -> str:
    # The result leaves out the file's name, which would outlast its redaction here.
    return attached_text(f"Attachment {attachment_id}", attach_existing(locked, turn, attachment_id).size)


def require_workspace(locked: LockedChannel, turn: Turn, runner_kind: str) -> None:
    permissions = locked.agents[turn.agent].permissions
    if not uses_workspace(runner_kind, permissions, has_projects=bool(locked.channel.projects)):
        raise Invalid("path: you have no workspace here. Give `attachment`, the id of a file that was sent")
