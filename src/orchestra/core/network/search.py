"""The rules for web searches: who may make them, and which of their sources are shown with a reply."""

import re
from collections.abc import Collection, Iterable

from typing_extensions import TypedDict

from orchestra.core.network.rules import PUBLIC
from orchestra.core.text.sizes import one_line
from orchestra.core.types import MASK

SEARCHES_PER_TURN = 30
SOURCES_PER_SEARCH = 10
SOURCES_PER_REPLY = 50
_URL_CHARS = 2000
_TITLE_CHARS = 200
# The host is plain ASCII with no user name before it, so the host that a page shows is the one that a browser goes to.
_LINK = re.compile(r"https?://(?P<host>[A-Za-z0-9_.-]+)(:[0-9]{1,5})?([/?#][!-~]*)?")


class WebSource(TypedDict):
    url: str
    title: str


def admits_search(networks: Iterable[Collection[str] | bool]) -> bool:
    """Whether the `network` settings of an agent and its projects allow a search.

    A search sends a query out and brings text from any site, so each setting must admit the whole public internet.
    """
    return all(each if isinstance(each, bool) else PUBLIC in each for each in networks)


def host_of(url: str) -> str:
    """Returns the host that a URL leads to, or "" unless it is a web address that is safe to link to."""
    link = _LINK.fullmatch(url) if len(url) <= _URL_CHARS and MASK not in url else None
    return link["host"].lower() if link else ""


def distinct_sources(sources: Iterable[WebSource], most: int) -> list[WebSource]:
    """Returns the first `most` sources that are safe to link to, each once and with a title of one line."""
    titles: dict[str, str] = {}
    for source in sources:
        if host_of(url := source["url"]) and not titles.get(url):
            titles[url] = one_line(source["title"], _TITLE_CHARS)
    return [WebSource(url=url, title=title) for url, title in titles.items()][:most]
