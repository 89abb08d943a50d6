"""The server's part of `read_attachment`: who may read a file, and how the result is stored. The host reads it."""

import json
import re
from contextlib import suppress

from orchestra.actions.channels.attachments import summary
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.prompt_messages import FILE_AUTHOR, attached_from
from orchestra.core import limits
from orchestra.core.erasure.copies import Passage, message_source
from orchestra.core.errors import NotFound
from orchestra.core.messages.attachments import FOLDER
from orchestra.protocol.history import Attached
from orchestra.protocol.host_tools import AttachmentArguments
from orchestra.queries.channels.attachments import attachment_for_agent
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import ToolUse, Turn
from orchestra.text import envelopes

_IN_THE_WORKSPACE = re.compile(rf"\b{FOLDER}/([0-9]{{1,18}})-")


def file_to_read(locked: LockedChannel, turn: Turn, attachment_id: int) -> Attached:
    return attached_from(summary(attachment_for_agent(locked.db, locked.channel, turn.agent, attachment_id)))


def result_to_store(locked: LockedChannel, turn: Turn, use: ToolUse, text: str) -> tuple[Passage | str, bool]:
    """Returns a host's result as it is to be stored, and whether it has become an error.

    What was read from an attachment is marked as a copy of its message, so that a redaction finds it. Access is checked
    again, because a redaction that came while the host was reading has not seen this copy.
    """
    if use.name == "read_attachment":
        attachment_id = validated(AttachmentArguments, json.loads(use.arguments)).id
        if not (source := _source_of(locked, turn, attachment_id)):
            return "Error: the attachment has been removed from the channel.", True
        page = Passage(text[: limits.RESULT_CHARS - 500]).copy_of(source)
        return page.framed(envelopes.envelope, author=FILE_AUTHOR, about=f"attachment {attachment_id}"), False
    copy = _IN_THE_WORKSPACE.search(use.arguments) if use.name == "read_file" else None
    source = _source_of(locked, turn, int(copy[1])) if copy else None
    return Passage(text).copy_of(source) if source else text, False


def _source_of(locked: LockedChannel, turn: Turn, attachment_id: int) -> str | None:
    with suppress(NotFound):
        if message_id := attachment_for_agent(locked.db, locked.channel, turn.agent, attachment_id).message_id:
            return message_source(message_id)
    return None
