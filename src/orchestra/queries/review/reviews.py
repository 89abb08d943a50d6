"""Reads brief views of turns, with their flags and the review notes that the caller may read."""

from collections import defaultdict
from collections.abc import Iterable

from orchestra.core.review import may_read_note
from orchestra.protocol.turns import Usage
from orchestra.queries.access import AccessById
from orchestra.schemas.reviews import ReviewNoteView, ReviewView, TurnSummary
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Review, ReviewNote, Turn

_MARKS = ("state", "flagged_by", "flagged_at", "reviewed_by", "reviewed_at")
_SHARED = ("id", "agent", "role", "state", "attempt", "created_at", "started_at", "ended_at")


def note_view(note: ReviewNote) -> ReviewNoteView:
    return ReviewNoteView.model_validate(note, from_attributes=True)


def turn_summaries_by_id(db: Reader, accesses: AccessById, turns: Iterable[Turn]) -> dict[int, TurnSummary]:
    """Returns a brief view of each turn, by its id. Turns outside the channels in `accesses` are left out."""
    seen = {turn.id: turn for turn in turns if turn.channel_id in accesses}
    marks = {row.turn_id: {name: getattr(row, name) for name in _MARKS} for row in db.find(Review, turn_id=tuple(seen))}
    agents = db.find(Agent, handle=tuple({turn.agent for turn in seen.values()}))
    scripted = {agent.handle for agent in agents if agent.runner["kind"] == "script"}
    notes = defaultdict(list)
    for note in db.find(ReviewNote, turn_id=tuple(seen)):
        access = accesses[note.channel_id]
        if may_read_note(access.caller, access.channel.owner, note.author):
            notes[note.turn_id].append(note_view(note))
    return {
        turn.id: TurnSummary(
            **{name: getattr(turn, name) for name in _SHARED},
            channel=accesses[turn.channel_id].channel.name,
            scripted=turn.agent in scripted,
            chain=turn.chain_id,
            usage=Usage.model_validate(turn.usage),
            review=ReviewView(**marks.get(turn.id, {}), notes=notes[turn.id]),
        )
        for turn in seen.values()
    }
