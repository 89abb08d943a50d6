"""A channel's page, and what it loads on demand: more of its lanes, turns and tool calls."""

import asyncio
from dataclasses import dataclass

from markupsafe import Markup
from pydantic import BaseModel, Field
from starlette.responses import RedirectResponse, Response

from orchestra.actions.context import Actions
from orchestra.api.operations import ApiCall
from orchestra.core import limits
from orchestra.core.types import Lane
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.channels.channel_list import channel_names
from orchestra.queries.channels.channel_state import ChannelState, channel_state_of
from orchestra.queries.channels.entries import MessageEntry
from orchestra.queries.channels.messages import message_in
from orchestra.queries.channels.thread_parts import count_busy_threads, summaries_by_id
from orchestra.queries.channels.timeline import MESSAGES_PER_PAGE, FirstPage, LanePage, history, history_from, open_at
from orchestra.queries.inbox.unread import unread_by_thread
from orchestra.queries.turns.status import calls_after
from orchestra.queries.turns.tool_calls import readable_turn, turn_details_of
from orchestra.schemas.fields import Id
from orchestra.schemas.requests import Paging, Query
from orchestra.schemas.validation_errors import validated
from orchestra.schemas.views import View
from orchestra.store.rows import Reader
from orchestra.web.channel.root_message import draw_root, root_entry_of
from orchestra.web.channel.socket_frames import draw_entries, layout_of
from orchestra.web.filters import quoted_line
from orchestra.web.shell import RenderedHtml, Routes, page
from orchestra.web.site import PRIVATE, site_of
from orchestra.web.templating import render

route = Routes()


class PageAnchor(Query):
    at: Id | None = None


class LaneQuery(Query):
    """Selects a page of a lane's history. With neither `before` nor `start`, it selects the newest page."""

    lane: Lane
    before: Id | None = None
    start: Id | None = None


class WantedLines(BaseModel):
    # `js/channel/thread-lines.js` asks for no more than this at once.
    ids: list[Id] = Field(max_length=100)


class RenderedLanePage(RenderedHtml):
    older: int | None
    newer: int | None


class SourceText(View):
    # The text as it was written, including its Markdown.
    text: str


class MessageSource(SourceText):
    author: str
    # The one-line excerpt that a quote of the message shows.
    line: str


@route.page("/")
async def home(call: ApiCall) -> Response:
    if channels := await call.read(channel_names, call.caller):
        return RedirectResponse(f"/channels/{channels[0].name}", 303)
    return RedirectResponse("/welcome", 303) if call.caller.admin else await page(call, "channel/no-channels.html")


@route.page("/channels/{name}")
async def channel(call: ApiCall, name: str) -> Response:
    return await _channel_page(call, name, is_pane=False)


@route.page(f"{PRIVATE}/channels/{{name}}/pane")
async def pane(call: ApiCall, name: str) -> Response:
    """Renders a channel's page for the frame beside one of its threads. It is the only page that may be framed."""
    response = await _channel_page(call, name, is_pane=True)
    response.headers["X-Frame-Options"] = "SAMEORIGIN"
    return response


@route.private("GET", "/channels/{name}/history")
async def more(call: ApiCall, name: str, query: LaneQuery) -> RenderedLanePage:
    return await _render_lane_page(call, *await call.read_in(name, _more, call.server.actions, query))


@route.private("POST", "/channels/{name}/thread-lines")
async def thread_lines(call: ApiCall, name: str, body: WantedLines) -> RenderedHtml:
    """Renders the lines of these threads. An id that is no thread of the channel gets none."""

    def draw(db: Reader, access: ChannelAccess) -> str:
        summaries = summaries_by_id(db, access, body.ids)
        unread = unread_by_thread(db, access.caller.handle, summaries if access.is_member else ())
        return render("channel/thread-updates.html", lines=summaries.values(), unread=unread)

    return RenderedHtml(html=await call.read_in(name, draw))


@route.private("GET", "/channels/{name}/messages/{id}/source")
async def message_source(call: ApiCall, name: str, id: int) -> MessageSource:
    message = await call.read_in(name, message_in, id)
    return MessageSource(text=message.text, author=message.source or message.author, line=quoted_line(message))


@route.private("GET", "/channels/{name}/turns/{id}/source")
async def partial_source(call: ApiCall, name: str, id: int) -> SourceText:
    """Returns the partial text of a turn that was stopped or failed."""
    return SourceText(text=(await call.read_in(name, readable_turn, id)).partial_text)


@route.private("GET", "/channels/{name}/turns/{id}/narration")
async def narration(call: ApiCall, name: str, id: int) -> RenderedHtml:
    """Renders what a turn wrote before each of its tool calls."""
    turn, renderer = await call.read_in(name, readable_turn, id), site_of(call.request).renderer
    texts = [await renderer.finished(text, frozenset()) for text in turn.narration]
    return RenderedHtml(html="".join(Markup('<div class="prose narrated">{}</div>').format(text) for text in texts))


@route.private("GET", "/channels/{name}/turns/{id}/story")
async def details(call: ApiCall, name: str, id: int) -> RenderedHtml:
    it = await call.read_in(name, turn_details_of, id)
    found = await call.read_in(name, calls_after, id, 0, limits.PAGE_DEFAULT) if it.shows_calls else None
    html = render("channel/turn/details.html", details=it, calls=found, url=f"turns/{id}", channel=name)
    return RenderedHtml(html=html)


@route.private("GET", "/channels/{name}/turns/{id}/calls")
async def calls(call: ApiCall, name: str, id: int, query: Paging) -> RenderedHtml:
    """Renders one line for each of a turn's tool calls. Long arguments and results load only when one is opened."""
    found = await call.read_in(name, calls_after, id, query.after, query.limit)
    return RenderedHtml(html=render("channel/turn/tool-calls.html", calls=found, url=f"turns/{id}"))


@route.private("GET", "/channels/{name}/turns/{id}/call")
async def one_call(call: ApiCall, name: str, id: int, query: Paging) -> RenderedHtml:
    """Renders the first tool call after the cursor, with its full arguments and result."""
    found = await call.read_in(name, calls_after, id, query.after, 1)
    return RenderedHtml(html=await asyncio.to_thread(render, "channel/turn/tool-call.html", calls=found.items))


@dataclass(frozen=True)
class _Opened:
    state: ChannelState
    first: FirstPage
    # A thread has a root message, and any other channel may have busy threads.
    root: MessageEntry | None
    busy_threads: int


async def _channel_page(call: ApiCall, name: str, *, is_pane: bool) -> Response:
    at = validated(PageAnchor, dict(call.request.query_params)).at
    opened = await call.read_in(name, _open, call.server.actions, at)
    state, root = opened.state, opened.root
    if name != state.access.channel.name or (is_pane and root):
        return RedirectResponse(f"/channels/{state.access.channel.name}{f'?at={at}' if at else ''}", 303)
    lanes = {lane: await _render_lane_page(call, state, each) for lane, each in opened.first.lanes.items()}
    position = {"layout": layout_of(state), "at": at, "unread": opened.first.unread, "now": call.now()}
    root_html = await draw_root(site_of(call.request).renderer, state, root, call.caller) if root else ""
    threads = {"root": root, "root_html": root_html, "busy_threads": opened.busy_threads, "is_pane": is_pane}
    return await page(call, "channel/page.html", state=state, lanes=lanes, **position, **threads)


def _open(db: Reader, access: ChannelAccess, actions: Actions, at: int | None) -> _Opened:
    """Reads a channel's state and first page in one snapshot, so the page's socket can resume from exactly its seq."""
    first = open_at(db, access, at)
    root = root_entry_of(db, access.channel) if is_thread(access.channel) else None
    authors = [entry.author for each in first.lanes.values() for entry in each.entries] + (
        [root.author] if root else []
    )
    state = channel_state_of(db, access, actions.drafts, actions.clock(), authors)
    return _Opened(state, first, root, 0 if root else count_busy_threads(db, access.channel.id))


def _more(db: Reader, access: ChannelAccess, actions: Actions, query: LaneQuery) -> tuple[ChannelState, LanePage]:
    if query.start is None:
        before = access.channel.seq + 1 if query.before is None else query.before
        found = history(db, access, query.lane, before, MESSAGES_PER_PAGE)
    else:
        found = history_from(db, access, query.lane, query.start, MESSAGES_PER_PAGE)
    authors = (entry.author for entry in found.entries)
    return channel_state_of(db, access, actions.drafts, actions.clock(), authors), found


async def _render_lane_page(call: ApiCall, state: ChannelState, found: LanePage) -> RenderedLanePage:
    html = await draw_entries(site_of(call.request).renderer, state, found.entries)
    return RenderedLanePage(html=html, older=found.older, newer=found.newer)
