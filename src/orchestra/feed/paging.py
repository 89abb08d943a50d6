"""Reads one page of a list."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import sqlalchemy as sa

from orchestra.schemas.views import Page
from orchestra.store.columns import Table
from orchestra.store.rows import Fixed, Reader, table_of

T = TypeVar("T", bound=Table)
V = TypeVar("V")


def rows_after(db: Reader, model: type[T], by: str, after: int, limit: int, **equal: object) -> list[T]:
    """One more than `limit`, if there are that many, which tells `page_of` that another page follows."""
    return db.fetch(_after(model, by, tuple(equal)), after=after, limit=limit + 1, **equal)


@cache
def _after(model: type[T], by: str, equal: tuple[str, ...]) -> Fixed[T]:
    table = table_of(model)
    wanted = [*(table.c[name] == sa.bindparam(name) for name in equal), table.c[by] > sa.bindparam("after")]
    return Fixed(model, sa.select(table).where(*wanted).order_by(table.c[by]).limit(sa.bindparam("limit")))


def page_of(rows: list[T], by: str, limit: int, view: Callable[[T], V]) -> Page[V]:
    return Page(items=[view(row) for row in rows[:limit]], next=getattr(rows[limit - 1], by) if rows[limit:] else None)


def slice_of(items: list[V], after: int, limit: int) -> Page[V]:
    """For a short list that only ever grows at its end, so a position is a good cursor."""
    return Page(items=items[after : after + limit], next=after + limit if items[after + limit :] else None)
