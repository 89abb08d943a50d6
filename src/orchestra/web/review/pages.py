"""The review pages: transcripts, the turn inspector and the chain view."""

import asyncio
from collections.abc import Iterable
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.responses import Response

from orchestra.api.operations import ApiCall
from orchestra.api.routes.review import get_chain, get_generation, inspect_turn, list_transcripts
from orchestra.core.errors import Invalid, NotFound
from orchestra.queries.access import channel_access
from orchestra.queries.channels.channel_list import channel_names_if_few
from orchestra.queries.channels.sidebar import MOST_LISTED
from orchestra.queries.review.transcripts import handles
from orchestra.queries.threads.coverage import thread_titles
from orchestra.schemas.requests import Paging
from orchestra.schemas.reviews import Transcript, WhichTranscripts
from orchestra.schemas.validation_errors import validated
from orchestra.schemas.views import MessageView
from orchestra.text.cards import caption, details
from orchestra.web.errors import refused
from orchestra.web.review.chain_chart import BAR, ROW, chart_of
from orchestra.web.shell import RenderedHtml, Routes, page
from orchestra.web.site import site_of
from orchestra.web.templating import render

ENTRIES_PER_PAGE = 50
TURNS_PER_PAGE = 200
# How much of each message a transcript shows. The channel and the inspector have the rest.
EXCERPT_CHARS = 1_500

route = Routes()


@route.page("/transcripts")
async def transcripts(call: ApiCall) -> Response:
    """Renders the transcripts page. An invalid filter is shown with its cause, so that it can be corrected."""
    typed = {name: value for name, value in call.request.query_params.items() if value.strip()}
    query, found, refusal = None, Transcript(items=[], next=None), None
    try:
        query = validated(WhichTranscripts, {"order": "newest", "limit": ENTRIES_PER_PAGE} | typed)
        found = await list_transcripts(call, query)
    except (Invalid, NotFound) as error:
        refusal = error
    filters = {name: value for name, value in typed.items() if name != "after"}
    agents, humans = await call.read(handles)
    response = await page(
        call,
        "review/transcripts.html",
        found=found,
        titles=await call.read(thread_titles, [entry.channel for entry in found.items]),
        bodies=await _bodies(call, (message for entry in found.items for message in entry.messages), EXCERPT_CHARS),
        excerpt_chars=EXCERPT_CHARS,
        caption=caption,
        details=details,
        chosen=filters | (query.model_dump(mode="json", exclude_none=True) if query else {}),
        address=f"/transcripts?{urlencode(filters)}",
        by_turn=query and query.selects_turns,
        names=await call.read(channel_names_if_few, call.caller, MOST_LISTED),
        agents=agents,
        humans=humans,
        refusal=refusal,
    )
    return refused(response, refusal)


@route.page("/channels/{name}/turns/{id:int}")
async def turn(call: ApiCall, name: str, id: int) -> Response:
    found = await inspect_turn(call, name, _number(id))
    messages = [*found.messages, *(each.message for each in found.inputs if each.message)]
    bodies, access = await _bodies(call, messages), await call.read(channel_access, call.caller, name)
    titles = await call.read(thread_titles, [found.channel])
    return await page(call, "review/turn.html", turn=found, bodies=bodies, access=access, titles=titles, now=call.now())


@route.page("/channels/{name}/chains/{id:int}")
async def chain(call: ApiCall, name: str, id: int) -> Response:
    query = validated(Paging, {"limit": TURNS_PER_PAGE} | dict(call.request.query_params))
    found, now = await get_chain(call, name, _number(id), query), call.now()
    chart = chart_of(found, now, is_first_page=not query.after)
    opening = [found.opening.message] if found.opening and found.opening.message else []
    bodies = await _bodies(call, opening, EXCERPT_CHARS)
    values = {"chain": found, "chart": chart, "bodies": bodies, "after": query.after, "row": ROW, "thickness": BAR}
    titles = await call.read(thread_titles, [found.channel or "", *(row.channel for row in found.rows)])
    renderer = site_of(call.request).renderer
    replies = {turn.id: await renderer.finished(turn.reply, frozenset()) for turn in found.items if turn.reply}
    return await page(
        call, "review/chain.html", now=now, replies=replies, titles=titles, excerpt_chars=EXCERPT_CHARS, **values
    )


@route.private("GET", "/channels/{name}/agents/{handle}/generations/{id}")
async def preamble(call: ApiCall, name: str, handle: str, id: int) -> RenderedHtml:
    found = await get_generation(call, name, handle, id)
    return RenderedHtml(html=await asyncio.to_thread(render, "review/preamble.html", generation=found))


def _number(id: int) -> int:
    if id >= 2**63:
        raise NotFound("there is no page at this address")
    return id


async def _bodies(call: ApiCall, messages: Iterable[MessageView], chars: int | None = None) -> dict[int, Markup]:
    """Renders messages' Markdown, by id. Orchestra's notes, automated text and card items are plain, and left out."""
    renderer = site_of(call.request).renderer
    return {
        message.id: await renderer.finished(message.text[:chars], frozenset())
        for message in messages
        if message.author_kind != "system" and not message.card
    }
