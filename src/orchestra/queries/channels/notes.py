"""Reads the punch list and agents' memories."""

from orchestra.core.people.permissions import Caller
from orchestra.queries.access import ChannelAccess
from orchestra.queries.paging import page_of, rows_after
from orchestra.schemas.notes import MemoryView, TodoView
from orchestra.schemas.views import Page
from orchestra.store.rows import Reader
from orchestra.store.tables import Memory, Todo


def todo_view(todo: Todo) -> TodoView:
    return TodoView.model_validate(todo, from_attributes=True)


def memory_view(memory: Memory) -> MemoryView:
    return MemoryView.model_validate(memory, from_attributes=True)


def todos_after(db: Reader, access: ChannelAccess, after: int, limit: int) -> Page[TodoView]:
    lanes = {} if access.reads_backstage else {"lane": "front"}
    rows = rows_after(db, Todo, "id", after, limit, channel_id=access.channel.id, **lanes)
    return page_of(rows, "id", limit, todo_view)


def memories_after(db: Reader, caller: Caller, agent: str | None, after: int, limit: int) -> Page[MemoryView]:
    filters = ({} if caller.admin else {"owner": caller.handle}) | ({"agent": agent} if agent else {})
    return page_of(rows_after(db, Memory, "id", after, limit, **filters), "id", limit, memory_view)
