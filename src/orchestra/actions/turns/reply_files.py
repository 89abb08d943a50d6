"""Keeps the files of a turn until it ends, and then posts them with its reply or discards them.

They belong to the turn and not to an attempt, because a replay is told that its earlier calls are done.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from orchestra.actions.channels.attachments import discard, pass_on, summary
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.core import limits
from orchestra.core.errors import NotFound, TooLarge
from orchestra.core.messages.file_links import FileLink
from orchestra.core.messages.markdown import file_links_in
from orchestra.protocol.turns import FoundLink
from orchestra.queries.channels.attachments import attachment_for_agent, chunk_of, posted_in_chain, saved_as
from orchestra.store.rows import Reader
from orchestra.store.tables import Attachment, Message, Turn
from orchestra.store.tables.attachments import CHUNK_BYTES

# Files are compared under the channel's lock, so a larger one that was attached twice is posted twice.
_COMPARED_BYTES = 4 * CHUNK_BYTES


@dataclass(frozen=True)
class ReplyFiles:
    files: Sequence[Attachment] = ()
    # By a file's id: the targets of the reply's links to it.
    links: dict[int, list[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.files)

    @property
    def summaries(self) -> list[dict[str, Any]] | None:
        """What the message stores of them."""
        links = {key: {"links": targets} for key, targets in self.links.items()}
        return [summary(file) | links.get(file.id, {}) for file in self.files] or None

    def tie_to(self, locked: LockedChannel, message: Message) -> Message:
        for file in self.files:
            locked.db.update(file, message_id=message.id, path="")
        return message


def files_of(locked: LockedChannel, turn: Turn) -> list[Attachment]:
    """Returns the files that a turn holds and has not posted, whole or not."""
    return locked.db.find(Attachment, channel_id=locked.id, message_id=None, turn_id=turn.id)


def require_room(held: Collection[Attachment]) -> None:
    if len(held) >= limits.ATTACHMENTS:
        raise TooLarge(f"a reply holds at most {limits.ATTACHMENTS} files. Put several in one archive")


def attach_existing(locked: LockedChannel, turn: Turn, attachment_id: int) -> Attachment:
    """Adds to a turn's files one that its agent may read, unless the turn has it already."""
    original = attachment_for_agent(locked.db, locked.channel, turn.agent, attachment_id)
    held = [file for file in files_of(locked, turn) if file.is_whole]
    if same := next((file for file in held if file.content_id == (original.content_id or original.id)), None):
        return same
    require_room(held)
    return pass_on(locked, turn, original)


def take_files(locked: LockedChannel, turn: Turn, reply: str, found: Sequence[FoundLink] = ()) -> ReplyFiles:
    """Returns the files that go with a turn's reply, and discards its others. `found` is from the host."""
    by_host = {each.target: each.attachment for each in found}
    linked = {
        link.target: by_host[link.target] if link.target in by_host else _meant_by(locked, turn, link)
        for link in file_links_in(reply)
    }
    held = files_of(locked, turn)
    wanted = [file for file in held if file.is_whole and (file.id in linked.values() or not file.is_for_link)]
    kept = _without_repeats(locked.db, wanted)
    files = [file for file in wanted if kept[file.id] == file.id]
    links: dict[int, list[str]] = {}
    for target, key in linked.items():
        if key and key in kept:
            links.setdefault(kept[key], []).append(target)
    if unused := tuple(file.id for file in held if file not in files):
        discard(locked.db, id=unused)
    return ReplyFiles(files, links)


def discard_files(locked: LockedChannel, turn: Turn) -> None:
    if held := files_of(locked, turn):
        discard(locked.db, id=tuple(file.id for file in held))


def _without_repeats(db: Reader, files: Sequence[Attachment]) -> dict[int, int]:
    """Returns, by each file's id, the id of the one that is posted for it: itself, or one of the same name and bytes.

    A Secretary that shares its crew's workspace may both pass a file on, and attach or link its path. The one that was
    passed on is kept, so that it goes with its original.
    """
    ordered = sorted(files, key=lambda file: file.copy_of is None)
    return {file.id: next(first.id for first in ordered if _is_same(db, first, file)) for file in files}


def _is_same(db: Reader, one: Attachment, other: Attachment) -> bool:
    if one.id == other.id:
        return True
    if (one.name, one.size) != (other.name, other.size) or one.size > _COMPARED_BYTES:
        return False
    numbers = range(one.size // CHUNK_BYTES + 1)
    return all(chunk_of(db, one.id, number) == chunk_of(db, other.id, number) for number in numbers)


def _meant_by(locked: LockedChannel, turn: Turn, link: FileLink) -> int | None:
    """Returns the id of the turn's file for a link that the host sent no file for, if it means one.

    Models link to what they have attached under a folder that they made up, and a Secretary repeats its crew's links.
    So the link is matched by name with the turn's files, with the copies of attachments in a workspace, and then with
    the files that agents have posted in its chain.
    """
    if link.names_a_line:
        return None
    with suppress(NotFound, TooLarge):
        if link.attachment_id:
            return attach_existing(locked, turn, link.attachment_id).id
        for file in reversed(files_of(locked, turn)):
            if file.is_whole and not file.is_for_link and file.name in link.names:
                return file.id
        copied = next(filter(None, (saved_as(locked.db, name) for name in link.names)), None)
        if named := copied or posted_in_chain(locked.db, turn, link.names):
            return attach_existing(locked, turn, named.id).id
    return None
