"""Formats a message for an agent's prompt, with what it quotes and what is attached to it."""

from functools import cached_property
from typing import Any

import sqlalchemy as sa

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.core.erasure.copies import Passage, message_source
from orchestra.core.messages.attachments import image_tokens
from orchestra.core.messages.file_excerpts import excerpt_of
from orchestra.core.projects.workspaces import uses_workspace
from orchestra.core.text.counts import counted
from orchestra.core.text.sizes import shorten
from orchestra.protocol.history import Attached
from orchestra.queries.channels.attachments import chunk_of, content_id_of
from orchestra.queries.directory import runner_of
from orchestra.store.tables import Attachment, HistoryEntry, Host, Message, Turn, table_of
from orchestra.text import envelopes
from orchestra.text.times import stamp

QUOTE_TOKENS = 1_000
FILE_AUTHOR = "whoever made the attached file"
FILES_PER_PROMPT = 50
_MESSAGES_FOR_CREW = 5

_FILES, _HISTORY, _MESSAGES = table_of(Attachment), table_of(HistoryEntry), table_of(Message)
_NEWEST_WITH_FILES = (
    sa.select(_FILES.c.message_id)
    .distinct()
    .join(_MESSAGES, _MESSAGES.c.id == _FILES.c.message_id)
    .where(_FILES.c.channel_id == sa.bindparam("channel_id"), _MESSAGES.c.thread_id.is_(None))
    .where(_MESSAGES.c.author_kind == "human")
    .order_by(_FILES.c.message_id.desc())
    .limit(_MESSAGES_FOR_CREW)
)
_LAST_TURN = (
    sa.select(_HISTORY.c.turn_id)
    .where(_HISTORY.c.channel_id == sa.bindparam("channel_id"), _HISTORY.c.agent == sa.bindparam("agent"))
    .order_by(_HISTORY.c.id.desc())
    .limit(1)
)


class PromptMessages:
    """Formats the messages of one prompt, and collects their attachments so that the host can be given the list."""

    def __init__(self, locked: LockedChannel, turn: Turn) -> None:
        self._locked, self._turn = locked, turn
        self._files: dict[int, Attached] = {}

    @cached_property
    def opens_files(self) -> bool:
        """Whether the agent can open files in the workspace, which takes a host that can run its tools."""
        locked, agent = self._locked, self._locked.agents[self._turn.agent]
        kind = runner_of(agent, self._turn.fallback)["kind"]
        if not uses_workspace(kind, agent.permissions, has_projects=bool(locked.channel.projects)):
            return False
        generation = locked.live_generation(agent.handle)
        return generation is None or locked.db.one(Host, key=generation.host).sandbox != "missing"

    @cached_property
    def last_turn(self) -> int | None:
        """The id of the newest turn in the agent's history here, or None if this prompt is its first."""
        return next(iter(self._locked.db.column(_LAST_TURN, channel_id=self._locked.id, agent=self._turn.agent)), None)

    def body(self, message: Message) -> Passage:
        original = self._locked.db.first(Message, id=message.reply_to) if message.reply_to else None
        quote = [self._quote(original)] if original else []
        parts: list[Passage | str] = [*quote, *filter(None, [message.text]), *self._told_files(message)]
        return Passage.joined(parts).copy_of_message(message.id, message.edits)

    def files_for_crew(self) -> list[Passage]:
        """Names the files that people sent since a crew agent's last turn, unless the prompt already has them.

        Crew agents do not get the front lane's messages, but an instruction may mention a file that was sent there.
        A root message's files are for its thread alone.
        """
        db = self._locked.db
        if self._turn.role != "crew":
            return []
        if not (ids := tuple(db.column(_NEWEST_WITH_FILES, channel_id=self._locked.id))):
            return []
        since = db.one(Turn, id=self.last_turn).started_at if self.last_turn else None
        # A dispatch carries a file under a new id.
        carried, lines = {content_id_of(db, key) for key in self._files}, []
        for message in db.find(Message, id=ids):
            if since is None or message.created_at >= since:
                sent = map(attached_from, message.attachments or ())
                files = [file for file in sent if file.id not in carried]
                self._files |= {file.id: file for file in files}
                lines += [Passage(_named(file)).copy_of(message_source(message.id)) for file in files]
        about = "files that people sent, for read_attachment"
        listing = Passage.joined(lines, "\n").framed(envelopes.envelope, author="Orchestra", about=about)
        return [listing] if lines else []

    def attachments(self) -> list[Attached]:
        """Returns the prompt's attachments, oldest first. Call it after all the messages have been formatted.

        If there are too many, those of the messages that were formatted first are kept.
        """
        return sorted(list(self._files.values())[:FILES_PER_PROMPT], key=lambda file: file.id)

    def _quote(self, original: Message) -> Passage:
        """Formats a quoted message in a tag of its own, so that its words do not pass for the replier's."""
        if original.redacted_by:
            return Passage("[In reply to a message that has been redacted.]")
        parts = filter(None, [shorten(original.text, QUOTE_TOKENS), *self._told_files(original)])
        body = Passage.joined(parts).copy_of_message(original.id, original.edits)
        header = {"seq": str(original.seq), "at": stamp(original.created_at)}
        if original.author_kind == "system":
            framed = body.framed(envelopes.envelope, author=original.source or "Orchestra", about="", **header)
        else:
            framed = body.framed(envelopes.message, **{"from": f"{original.author} ({original.author_kind})"} | header)
        return Passage.joined(["In reply to:", framed], "\n")

    def _told_files(self, message: Message) -> list[str]:
        if not message.attachments:
            return []
        files = self._note(message)
        if message.source:
            # A webhook's text already stands for the body that is attached to it.
            return [f"{_named(file)} The whole body, for read_attachment." for file in files]
        return [_named(file) + self._excerpt(file, among=len(files)) for file in files]

    def _note(self, message: Message) -> list[Attached]:
        files = [attached_from(each) for each in message.attachments or ()]
        self._files |= {file.id: file for file in files}
        return files

    def _excerpt(self, file: Attached, among: int) -> str:
        """Returns what follows a file's name: a small text whole, the start of a large one, or how to read it."""
        if file.image_tokens:
            return ""
        try:
            excerpt = excerpt_of(chunk_of(self._locked.db, file.id, 0), file.size, file.name, among=among)
        except UnicodeDecodeError:
            return " Its encoding is not UTF-8. To read it, give read_attachment an `encoding`, such as cp1252."
        if excerpt is None:
            return " Use read_attachment to read it."
        if excerpt.is_whole:
            return "\n" + envelopes.envelope(excerpt.text, author=FILE_AUTHOR, about="the whole file")
        shape = f" It has {'about ' * excerpt.is_estimate}{counted(excerpt.lines, 'line')}"
        shape += f" and {excerpt.columns} columns." if excerpt.columns else "."
        if not excerpt.text:
            return f"{shape} Use read_attachment to read it."
        about = "only the first " + counted(excerpt.text.count("\n"), "line")
        start = envelopes.envelope(excerpt.text.removesuffix("\n"), author=FILE_AUTHOR, about=about)
        return f"{shape} Use read_attachment to read it all.\n{start}"


def with_file_names(message: Message) -> str:
    """Returns a message's text followed by the names of its attachments, for a transcript."""
    files = map(attached_from, message.attachments or ())
    return "\n\n".join(filter(None, [message.text, *map(_named, files)]))


def bare_copy(message: Message) -> Passage:
    """Returns a marked copy of a message's text and file names, without the files or the message that it quotes."""
    return Passage(with_file_names(message)).copy_of_message(message.id, message.edits)


def attached_from(summary: dict[str, Any]) -> Attached:
    tokens = image_tokens(summary["width"], summary["height"]) if "width" in summary else 0
    return Attached.model_validate(summary | {"image_tokens": tokens})


def _named(file: Attached) -> str:
    return f"[Attachment {file.id}: {file.name} ({file.media_type}, {file.size:,} bytes)]"
