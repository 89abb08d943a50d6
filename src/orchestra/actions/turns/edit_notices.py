"""Tells an agent, at the start of a turn, of the messages that were edited after it had read them.

Each agent's row in a channel holds the seq up to which edits have been looked at, so it is told once however many there
were. A thread's agents look at the parent's edits too, which spares an edit from visiting every thread.
"""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.build_prompt import turn_window
from orchestra.core.erasure.copies import Passage
from orchestra.queries.channels.ancestors import home_of, is_thread
from orchestra.queries.channels.message_versions import readers_of_edited
from orchestra.queries.turns.outdated_copies import has_history, outdated_among
from orchestra.store.tables import Message, Turn
from orchestra.text.edit_notices import edit_notice
from orchestra.text.prompts import BacklogMessage

_PAGE = 200


def take_edit_notice(locked: LockedChannel, turn: Turn) -> Passage | None:
    """Returns the notice that begins a turn's prompt, if there is one, and marks the edits so far as told.

    Call it before building the rest of the prompt. A parent is not locked, so an edit there could otherwise be marked
    as told just after the prompt took the old text.
    """
    db, channel = locked.db, locked.channel
    parent = home_of(db, channel) if is_thread(channel) else None
    newest = {"edited_seq": channel.edited_seq, "parent_edited_seq": parent.edited_seq if parent else 0}
    if not any(newest.values()):
        return None
    entry = locked.roster_entry(turn.agent)
    if all(getattr(entry, name) == seq for name, seq in newest.items()):
        return None
    db.update(entry, **newest)
    if not has_history(db, turn):
        return None
    own = readers_of_edited(db, locked.id, entry.edited_seq)
    ids = (*own, *(readers_of_edited(db, parent.id, entry.parent_edited_seq) if parent else ()))
    pages = (db.find(Message, id=ids[start : start + _PAGE]) for start in range(0, len(ids), _PAGE))
    if not (edited := [message for page in pages for message in page if not message.redacted_by]):
        return None
    outdated = outdated_among(db, turn, edited) | {each for each, agents in own.items() if turn.agent in agents}
    told = [_as_it_reads(message) for message in sorted(edited, key=lambda it: it.id) if message.id in outdated]
    return edit_notice(told, turn_window(locked, turn) // 4) if told else None


def _as_it_reads(message: Message) -> BacklogMessage:
    body = Passage(message.text).copy_of_message(message.id, message.edits)
    return BacklogMessage(message.author, message.author_kind, body, message.created_at)
