"""Flags, notes and reviews. They emit no event and wake nobody, so no agent learns of them."""

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import entered
from orchestra.actions.context import Act
from orchestra.core import limits
from orchestra.core.errors import Conflict, NotFound
from orchestra.core.people.permissions import Caller
from orchestra.core.review import ReviewState, check_review, may_read_note
from orchestra.queries.directory import visit_as_is
from orchestra.queries.review.reviews import note_view, summaries, turn_in
from orchestra.schemas.reviews import ReviewNoteView, ReviewView
from orchestra.store.tables.reviews import Review, ReviewNote


def review_turn(act: Act, caller: Caller, channel: str, turn_id: int, state: ReviewState) -> ReviewView:
    """Flagging a turn that was reviewed puts it on the list again."""
    with entered(act, caller, channel) as room:
        turn = turn_in(act.db, room.channel, turn_id)
        review = act.db.first(Review, turn_id=turn.id)
        old = review.state if review else "none"
        check_review(caller, room.channel.owner, old, state, review.flagged_by if review else None)
        if state != old:
            review = review or act.db.insert(Review, turn_id=turn.id, channel_id=room.id, state=state)
            _change(act, caller, review, state)
            what = "cleared" if state == "none" else state
            audit(act, caller.handle, f"turn.{what}", channel=room.channel.name, subject=turn.agent, turn_id=turn.id)
        return summaries(act.db, {room.id: visit_as_is(act.db, caller, room.channel)}, [turn])[turn.id].review


def add_note(act: Act, caller: Caller, channel: str, turn_id: int, text: str) -> ReviewNoteView:
    with entered(act, caller, channel) as room:
        turn = turn_in(act.db, room.channel, turn_id)
        own = {"turn_id": turn.id, "author": caller.handle}
        if len(act.db.find(ReviewNote, **own)) >= limits.REVIEW_NOTES:
            raise Conflict(f"one person leaves at most {limits.REVIEW_NOTES} notes on a turn; delete one first")
        return note_view(act.db.insert(ReviewNote, channel_id=room.id, text=text, created_at=act.now, **own))


def delete_note(act: Act, caller: Caller, channel: str, note_id: int) -> None:
    with entered(act, caller, channel) as room:
        note = act.db.first(ReviewNote, id=note_id, channel_id=room.id)
        if note is None or not may_read_note(caller, room.channel.owner, note.author):
            raise NotFound(f"you can read no note {note_id} in this channel")
        act.db.delete(ReviewNote, id=note.id)
        audit(act, caller.handle, "note.deleted", channel=room.channel.name, subject=note.author, turn_id=note.turn_id)


def _change(act: Act, caller: Caller, review: Review, state: ReviewState) -> None:
    if state == "flagged":
        act.db.update(review, state=state, flagged_by=caller.handle, flagged_at=act.now)
    elif state == "reviewed":
        act.db.update(review, state=state, reviewed_by=caller.handle, reviewed_at=act.now)
    elif review.state == "flagged" and review.reviewed_by:
        # Otherwise a member could wipe a review out, by flagging the turn and taking the flag back.
        act.db.update(review, state="reviewed", flagged_by=None, flagged_at=None)
    elif review.state == "reviewed" and review.flagged_by:
        act.db.update(review, state="flagged", reviewed_by=None, reviewed_at=None)
    else:
        act.db.delete(Review, turn_id=review.turn_id)
