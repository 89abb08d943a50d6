"""Reads a web page as Markdown, with its main part first."""

import json
from contextlib import suppress
from functools import partial
from urllib.parse import urljoin

from turbohtml import Document, Element, Markdown, parse

from orchestra.core.text.encodings import REPLACEMENT
from orchestra.host.documents.errors import Unreadable

_NOT_TEXT = "script, style, template, svg, canvas, iframe, object, select, datalist, annotation"
# One in <noscript> is usually a tracker, on a page that needs JavaScript.
_SHOWN_FRAMES = "frame[src], iframe[src]:not(noscript *)"
_KEPT_ATTRIBUTES = ("href", "src", "alt", "colspan", "rowspan")
# A page that has scripts and fewer characters than this has probably not been drawn.
_LITTLE_CHARS = 300
_FRAMES = 5
# No escapes, because a model reads the text and would copy them.
_MARKDOWN = Markdown(
    inline=Markdown.Inline(sub="~", sup="^"),
    tables=Markdown.Tables(header="detect", cell_blocks="text"),
    escaping=Markdown.Escaping(mode="none", asterisks=False, underscores=False),
)
_NEEDS_JAVASCRIPT = (
    "The page has no text until its JavaScript runs, and web_fetch runs none. "
    "Look for the same content elsewhere, such as in an API, a feed or a file."
)


def read(data: bytes) -> str:
    """`data` is a line of JSON, with the `url` and the header's `charset`, and then the page."""
    line, _, html = data.partition(b"\n")
    facts = json.loads(line)
    page = _parsed(html, facts["charset"])
    base, refresh, has_scripts = facts["url"], None, page.select_one("script") is not None
    # A browser too ignores either of these if its address is not valid.
    with suppress(ValueError):
        base = page.base_url(base)
    with suppress(ValueError):
        refresh = page.meta_refresh(base)
    frames = [_absolute(base, str(frame.attrs["src"])) for frame in page.select(_SHOWN_FRAMES)]
    page.remove(_NOT_TEXT)
    title = " ".join(element.text.split()) if (element := page.select_one("title")) else ""
    body = page.select_one("body") or page
    notes = [f"[The page leads on to {refresh[1]}]"] if refresh and refresh[1] not in (base, facts["url"]) else []
    if _chars_in(body) < _LITTLE_CHARS:
        notes += [f"[The page has a frame that shows {url}]" for url in frames[:_FRAMES] if url.startswith("http")]
    if has_scripts and not notes and _chars_in(body) < _LITTLE_CHARS:
        if _chars_in(body) == sum(map(_chars_in, body.select("noscript"))):
            raise Unreadable(_NEEDS_JAVASCRIPT)
        notes.append("[The page may show more once its JavaScript runs, and web_fetch runs none.]")
    _simplify(body, base)
    text = _markdown(body)
    if REPLACEMENT in text:
        notes.append(
            f"[{REPLACEMENT} stands for bytes that could not be decoded. If the page does not declare its encoding, "
            "give `encoding`, such as cp1252 or shift_jis.]"
        )
    return "\n\n".join(filter(None, [title and f"Title: {title}", *notes, text or "[The page has no text.]"]))


def _parsed(html: bytes, charset: str) -> Document:
    """Parses a page in the encoding of its byte-order mark, its header or its <meta>, and otherwise as UTF-8."""
    # A browser too ignores a charset that it does not know.
    with suppress(LookupError):
        if charset:
            return parse(html, encoding=charset, positions=False)
    page = parse(html, positions=False)
    is_guessed = page.encoding_confidence != "certain" and page.encoding != "UTF-8"
    return parse(html, encoding="utf-8", positions=False) if is_guessed else page


def _chars_in(node: Document | Element) -> int:
    return len("".join(node.text.split()))


def _simplify(body: Document | Element, base: str) -> None:
    """Makes links absolute, and drops the markup that would cost tokens and tell a model nothing."""
    body.remove('img:not([alt]), img[alt=""]')
    for link in body.select('a[href^="#"], a[href^="javascript:" i], a[href^="data:" i]'):
        link.unwrap()
    for image in body.select('img[src^="data:" i]'):
        del image.attrs["src"]
    # A table that Markdown cannot hold is written as HTML.
    for element in body.select("table, table *:not(pre, code)"):
        for name in [name for name in element.attrs if name not in _KEPT_ATTRIBUTES]:
            del element.attrs[name]
    body.rewrite_links(partial(_absolute, base))


def _absolute(base: str, link: str) -> str:
    try:
        return urljoin(base, link.strip())
    except ValueError:
        return link


def _markdown(body: Document | Element) -> str:
    """Puts the part that a page marks as its main one before its menus. Nothing is left out on a guess."""
    marked = body.select('main, [role="main"]')
    main = max(marked, key=_chars_in).extract().to_markdown(_MARKDOWN).strip() if marked else ""
    rest = body.to_markdown(_MARKDOWN).strip()
    return f"{main}\n\n[The rest of the page:]\n\n{rest}" if main and rest else main or rest
