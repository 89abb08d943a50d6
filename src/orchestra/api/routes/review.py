"""Routes for looking back: transcripts, a turn or a chain in full, flags and notes."""

from orchestra.actions import reviews
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries.review import chains, inspection, transcripts
from orchestra.queries.turns import generations
from orchestra.schemas.inspection import ChainView, Inspection, PreambleView
from orchestra.schemas.requests import Done, Paging
from orchestra.schemas.reviews import NewNote, NewReview, ReviewNoteView, ReviewView, Transcript, WhichTranscripts

route = Operations()


@route("GET", "/transcripts")
async def list_transcripts(call: ApiCall, query: WhichTranscripts) -> Transcript:
    """Messages and turns of every channel and lane that the caller may read. `review=flagged` lists what is flagged."""
    return await call.read(transcripts.transcript, call.caller, query)


@route("GET", "/channels/{name}/turns/{id}")
async def inspect_turn(call: ApiCall, name: str, id: int) -> Inspection:
    """Why it woke, each step of each attempt, and how it ended."""
    return await call.read_in(name, inspection.inspect, call.server.actions.drafts, id)


@route("GET", "/channels/{name}/agents/{handle}/generations/{id}")
async def get_generation(call: ApiCall, name: str, handle: str, id: int) -> PreambleView:
    """By its number: its preamble, and what changed since the generation before. For the owner and admins."""
    return await call.read_in(name, generations.preamble_view, handle, id)


@route("GET", "/channels/{name}/chains/{id}")
async def get_chain(call: ApiCall, name: str, id: int, query: Paging) -> ChainView:
    """What opened it, its totals, and a page of its turns, with who woke each."""
    return await call.read_in(name, chains.chain_view, call.server.actions.clock(), id, query.after, query.limit)


@route("POST", "/channels/{name}/turns/{id}/review")
async def review_turn(call: ApiCall, name: str, id: int, body: NewReview) -> ReviewView:
    """Anyone in the channel may flag a turn; its owner and admins mark it reviewed. `none` takes the last mark back."""
    return await call.do(reviews.review_turn, name, id, body.state)


@route("POST", "/channels/{name}/turns/{id}/notes", 201)
async def add_review_note(call: ApiCall, name: str, id: int, body: NewNote) -> ReviewNoteView:
    """Leaves a note, which its author, the channel's owner and admins can read."""
    return await call.do(reviews.add_note, name, id, body.text)


@route("DELETE", "/channels/{name}/review-notes/{id}")
async def delete_review_note(call: ApiCall, name: str, id: int) -> Done:
    """Deletes a note."""
    await call.do(reviews.delete_note, name, id)
    return Done()
