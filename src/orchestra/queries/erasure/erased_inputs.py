"""Finds the unfinished turns that have nothing left to answer once some text is erased."""

from collections.abc import Collection

from orchestra.core.review import wakes
from orchestra.core.turns.states import STOPPABLE
from orchestra.store.rows import Reader
from orchestra.store.tables import Input, Message, Turn

_PAGE = 200


def messages_of(db: Reader, inputs: list[Input]) -> dict[int, Message]:
    """Returns the inputs' messages by id.

    They are read in pages, because a held turn can gather more inputs than a statement may have parameters.
    """
    ids = tuple(each.message_id for each in inputs if each.message_id)
    pages = (ids[start : start + _PAGE] for start in range(0, len(ids), _PAGE))
    return {message.id: message for page in pages for message in db.find(Message, id=page)}


def is_erased(row: Input, messages: dict[int, Message]) -> bool:
    """Whether a redaction or retention has removed all of an input's text."""
    return bool(messages[row.message_id].redacted_by) if row.message_id else not row.text


def turns_without_a_reason(db: Reader, channel_id: int, about_to_go: Collection[int] = ()) -> list[Turn]:
    """Returns the unfinished turns whose waking inputs are all erased, or are among the messages `about_to_go`."""
    found = []
    for turn in db.find(Turn, ended_at=None, channel_id=channel_id, state=STOPPABLE):
        reasons = [each for each in db.find(Input, turn_id=turn.id, stopped=False) if _is_a_reason(each, turn)]
        messages = messages_of(db, reasons)
        if reasons and all(is_erased(each, messages) or each.message_id in about_to_go for each in reasons):
            found.append(turn)
    return found


def _is_a_reason(row: Input, turn: Turn) -> bool:
    """Whether a turn has to answer this input. The output of a job that it started itself is no reason to go on."""
    if row.kind == "job" and row.cause_turn_id == turn.id:
        return False
    has_cause, has_message = row.cause_turn_id is not None, row.message_id is not None
    return wakes(row.kind, has_cause=has_cause, has_message=has_message, human_woken=turn.human_woken)
