"""Routes for reviewing past work: transcripts, turn and chain details, flags and notes."""

from orchestra.actions import reviews
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries.review import chains, inspection, transcripts
from orchestra.queries.turns import generations
from orchestra.schemas.inspection import ChainView, Inspection, PreambleView
from orchestra.schemas.requests import Paging
from orchestra.schemas.reviews import NewNote, NewReview, ReviewNoteView, ReviewView, Transcript, WhichTranscripts

route = Operations()


@route("GET", "/transcripts")
async def list_transcripts(call: ApiCall, query: WhichTranscripts) -> Transcript:
    """Lists messages and turns from every channel and lane that the caller may read.

    Use `review=flagged` to list only flagged turns.
    """
    return await call.read(transcripts.transcript, call.caller, query)


@route("GET", "/channels/{name}/turns/{id}")
async def inspect_turn(call: ApiCall, name: str, id: int) -> Inspection:
    """Returns a turn in detail: what woke it, each step of each attempt, and how it ended."""
    return await call.read_in(name, inspection.inspect, call.server.actions.drafts, id)


@route("GET", "/channels/{name}/agents/{handle}/generations/{id}")
async def get_generation(call: ApiCall, name: str, handle: str, id: int) -> PreambleView:
    """Returns the preamble of an agent's generation, and what changed since the one before.

    `id` is the generation's number. For the channel's owner and admins.
    """
    return await call.read_in(name, generations.preamble_view, handle, id)


@route("GET", "/channels/{name}/chains/{id}")
async def get_chain(call: ApiCall, name: str, id: int, query: Paging) -> ChainView:
    """Returns what opened a chain, its totals, and a page of its turns with who woke each one."""
    return await call.read_in(name, chains.chain_view, call.now(), id, query.after, query.limit)


@route("POST", "/channels/{name}/turns/{id}/review")
async def review_turn(call: ApiCall, name: str, id: int, body: NewReview) -> ReviewView:
    """Sets a turn's review state.

    Any member may flag a turn, and the channel's owner and admins may mark it reviewed. `none` removes the last mark.
    """
    return await call.do(reviews.review_turn, name, id, body.state)


@route("POST", "/channels/{name}/turns/{id}/notes", 201)
async def add_review_note(call: ApiCall, name: str, id: int, body: NewNote) -> ReviewNoteView:
    """Adds a review note to a turn. Only its author, the channel's owner and admins can read it."""
    return await call.do(reviews.add_note, name, id, body.text)


@route("DELETE", "/channels/{name}/review-notes/{id}")
async def delete_review_note(call: ApiCall, name: str, id: int) -> None:
    """Deletes a review note."""
    await call.do(reviews.delete_note, name, id)
