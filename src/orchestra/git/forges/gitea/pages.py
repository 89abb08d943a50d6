"""Reads Gitea's lists by page number.

Many have no `Link` header, and one that has it leads to the site's configured address, which may not be the project's.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

from pydantic import BaseModel

from orchestra.git.forges.client import ApiClient

M = TypeVar("M", bound=BaseModel)

# The most that a site allows by default. It may give fewer, so a short page does not end a list.
PAGE_SIZE = 50
PAGES = 20


async def read_pages(
    api: ApiClient,
    path: str,
    shape: type[M],
    query: Mapping[str, str | int] | None = None,
    *,
    until: Callable[[list[M]], bool] | None = None,
    under: str = "",
    is_counted: bool = True,
) -> tuple[list[M], bool]:
    """Fetches a list's pages, or only `until` the items are enough. Returns them, and whether they are all.

    `is_counted` is false for a list whose `X-Total-Count` counts only the page.
    """
    items, previous = list[M](), list[M]()
    for number in range(1, PAGES + 1):
        page, total = await api.page(path, shape, {"limit": PAGE_SIZE, **(query or {}), "page": number}, under)
        # Some lists come whole, whichever page is asked for.
        if not page or page == previous:
            return items, True
        items += (previous := page)
        if is_counted and total is not None and len(items) >= total:
            return items, True
        if until and until(items):
            break
    return items, False
