"""The search page."""

import asyncio
from dataclasses import dataclass
from urllib.parse import urlencode

from starlette.responses import Response

from orchestra.api.operations import ApiCall
from orchestra.core.errors import Invalid, NotFound
from orchestra.core.names import tidy_channel_name
from orchestra.core.search.query_parser import Marked, marked, parse, snippet
from orchestra.queries.channels.channel_list import channel_names_if_few
from orchestra.queries.channels.sidebar import MOST_LISTED
from orchestra.queries.search import chains_of, search
from orchestra.queries.threads.coverage import thread_titles
from orchestra.schemas.search import Search
from orchestra.schemas.validation_errors import validated
from orchestra.schemas.views import MessageView
from orchestra.text.cards import caption, details
from orchestra.web.errors import refused
from orchestra.web.shell import Routes, page

_HITS = 25

route = Routes()


@dataclass(frozen=True)
class Hit:
    message: MessageView
    caption: str
    words: Marked
    # The names of its attachments, a question's options or an approval's tool, each with a label.
    extras: list[tuple[str, Marked]]
    chain: int | None


@route.page("/search")
async def search_page(call: ApiCall) -> Response:
    given = call.request.query_params
    form = {"q": given.get("q", ""), "channel": tidy_channel_name(given.get("channel", ""))}
    form["order"] = given.get("order", "newest")
    hits, more, refusal = [], None, None
    try:
        asked = validated(Search, form | {"after": given.get("after", 0), "limit": _HITS})
        found = await call.read(search, call.caller, asked)
        hits = await asyncio.to_thread(_hits, found.items, asked.q, await call.read(chains_of, found.items))
        more = found.next and f"/search?{urlencode(form | {'after': found.next})}"
    except (Invalid, NotFound) as error:
        refusal = error
    names = await call.read(channel_names_if_few, call.caller, MOST_LISTED)
    values = {"form": form, "names": names, "hits": hits, "more": more, "error": refusal}
    values["titles"] = await call.read(thread_titles, [hit.message.channel for hit in hits])
    return refused(await page(call, "review/search.html", **values), refusal)


def _hits(messages: list[MessageView], typed: str, chains: dict[int, int]) -> list[Hit]:
    query = parse(typed)

    def hit(message: MessageView) -> Hit:
        files = [("Attached", marked(file.name, query)) for file in message.attachments]
        extras = files + [(label, snippet(text, query)) for label, text in details(message)]
        return Hit(message, caption(message), snippet(message.text, query), extras, chains.get(message.id))

    return [hit(message) for message in messages]
