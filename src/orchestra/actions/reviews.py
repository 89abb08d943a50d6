"""Flags, annotates and reviews turns. This emits no event and wakes nobody, so no agent learns of it."""

from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.context import ActionContext
from orchestra.core import limits
from orchestra.core.errors import Conflict, NotFound
from orchestra.core.people.permissions import Caller
from orchestra.core.review import ReviewState, check_review, may_read_note
from orchestra.queries.review.reviews import note_view, turn_summaries_by_id
from orchestra.queries.turns.tool_calls import turn_in
from orchestra.schemas.reviews import ReviewNoteView, ReviewView
from orchestra.store.tables import Review, ReviewNote


def review_turn(ctx: ActionContext, caller: Caller, channel: str, turn_id: int, state: ReviewState) -> ReviewView:
    """Sets a turn's review state. Flagging a turn that was reviewed puts it on the review list again."""
    with lock_channel_as(ctx, caller, channel) as locked:
        turn = turn_in(ctx.db, locked.channel, turn_id)
        review = ctx.db.first(Review, turn_id=turn.id)
        old = review.state if review else "none"
        check_review(caller, locked.channel.owner, old, state, review.flagged_by if review else None)
        if state != old:
            review = review or ctx.db.insert(Review, turn_id=turn.id, channel_id=locked.id, state=state)
            _change(ctx, caller, review, state)
            what = "cleared" if state == "none" else state
            locked.audit(caller.handle, f"turn.{what}", subject=turn.agent, turn_id=turn.id)
        return turn_summaries_by_id(ctx.db, {locked.id: locked.access_of(caller)}, [turn])[turn.id].review


def add_note(ctx: ActionContext, caller: Caller, channel: str, turn_id: int, text: str) -> ReviewNoteView:
    with lock_channel_as(ctx, caller, channel) as locked:
        turn = turn_in(ctx.db, locked.channel, turn_id)
        own = {"turn_id": turn.id, "author": caller.handle}
        if len(ctx.db.find(ReviewNote, **own)) >= limits.REVIEW_NOTES:
            raise Conflict(f"one person leaves at most {limits.REVIEW_NOTES} notes on a turn; delete one first")
        return note_view(ctx.db.insert(ReviewNote, channel_id=locked.id, text=text, created_at=ctx.now, **own))


def delete_note(ctx: ActionContext, caller: Caller, channel: str, note_id: int) -> None:
    with lock_channel_as(ctx, caller, channel) as locked:
        note = ctx.db.first(ReviewNote, id=note_id, channel_id=locked.id)
        if note is None or not may_read_note(caller, locked.channel.owner, note.author):
            raise NotFound(f"you can read no note {note_id} in this channel")
        ctx.db.delete(ReviewNote, id=note.id)
        locked.audit(caller.handle, "note.deleted", subject=note.author, turn_id=note.turn_id)


def _change(ctx: ActionContext, caller: Caller, review: Review, state: ReviewState) -> None:
    if state == "flagged":
        ctx.db.update(review, state=state, flagged_by=caller.handle, flagged_at=ctx.now)
    elif state == "reviewed":
        ctx.db.update(review, state=state, reviewed_by=caller.handle, reviewed_at=ctx.now)
    elif review.state == "flagged" and review.reviewed_by:
        # Otherwise a member could wipe a review out, by flagging the turn and taking the flag back.
        ctx.db.update(review, state="reviewed", flagged_by=None, flagged_at=None)
    elif review.state == "reviewed" and review.flagged_by:
        ctx.db.update(review, state="flagged", reviewed_by=None, reviewed_at=None)
    else:
        ctx.db.delete(Review, turn_id=review.turn_id)
