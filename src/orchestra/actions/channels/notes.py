"""Changes a channel's punch list, and agents' memories."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.core import limits
from orchestra.core.errors import Conflict, Forbidden, NotFound
from orchestra.core.people.permissions import Caller, may_manage, may_read_backstage
from orchestra.core.types import Lane
from orchestra.queries.directory import agent_named
from orchestra.schemas import events
from orchestra.store.tables import Memory, Todo


@dataclass(frozen=True)
class PunchList:
    """A channel's punch list, limited to what one human or agent may read and write."""

    locked: LockedChannel
    author: str
    reads_backstage: bool
    writes_in: Lane = "front"

    def items(self) -> list[Todo]:
        todos = self.locked.db.find(Todo, channel_id=self.locked.id)
        return [todo for todo in todos if todo.lane == "front" or self.reads_backstage]

    def add(self, text: str) -> Todo:
        if len(self.locked.db.find(Todo, channel_id=self.locked.id)) >= limits.TODOS:
            raise Conflict(f"a punch list holds at most {limits.TODOS} items; remove some that are done")
        values = {"lane": self.writes_in, "author": self.author, "text": text, "created_at": self.locked.now}
        return self._announce(self.locked.db.insert(Todo, channel_id=self.locked.id, **values), events.TodoAdded)

    def update(self, todo_id: int, text: str | None, done: bool | None) -> Todo:
        todo = self._item(todo_id)
        if text is not None and (self.writes_in, todo.lane) == ("backstage", "front"):
            raise Forbidden("you cannot reword an item that everyone reads; tick it, or add one of your own")
        changed = self.locked.db.update(todo, text=text or todo.text, done=todo.done if done is None else done)
        return self._announce(changed, events.TodoChanged)

    def remove(self, todo_id: int) -> None:
        self.locked.db.delete(Todo, id=self._announce(self._item(todo_id), events.TodoRemoved).id)

    def _item(self, todo_id: int) -> Todo:
        if todo := next((todo for todo in self.items() if todo.id == todo_id), None):
            return todo
        raise NotFound(f"there is no item {todo_id} on the punch list")

    def _announce(self, todo: Todo, kind: type[events.TodoAdded | events.TodoChanged | events.TodoRemoved]) -> Todo:
        self.locked.emit(kind(todo_id=todo.id, by=self.author, text=todo.text, done=todo.done), lane=todo.lane)
        return todo


def add_todo(ctx: ActionContext, caller: Caller, channel: str, text: str) -> Todo:
    with punch_list_for(ctx, caller, channel) as todos:
        return todos.add(text)


def update_todo(
    ctx: ActionContext, caller: Caller, channel: str, todo_id: int, text: str | None, done: bool | None
) -> Todo:
    with punch_list_for(ctx, caller, channel) as todos:
        return todos.update(todo_id, text, done)


def remove_todo(ctx: ActionContext, caller: Caller, channel: str, todo_id: int) -> None:
    with punch_list_for(ctx, caller, channel) as todos:
        todos.remove(todo_id)


@contextmanager
def punch_list_for(ctx: ActionContext, caller: Caller, channel: str) -> Iterator[PunchList]:
    with lock_channel_as(ctx, caller, channel) as locked:
        reads_backstage = may_read_backstage(caller, locked.channel.owner, locked.channel.backstage)
        yield PunchList(locked, caller.handle, reads_backstage)


def save(ctx: ActionContext, owner: str, agent: str, text: str, channel_id: int | None = None) -> Memory:
    """Saves a note in an agent's memory. Saving the same text again, as a replay may, adds no second note."""
    kept, here = ctx.db.find(Memory, owner=owner, agent=agent), [channel_id] if channel_id else []
    if same := next((memory for memory in kept if memory.text == text), None):
        return ctx.db.update(same, saved_in=sorted({*same.saved_in, *here}))
    if len(kept) >= limits.MEMORIES:
        raise Conflict(f"an agent keeps at most {limits.MEMORIES:,} notes for one owner; delete some first")
    return ctx.db.insert(Memory, owner=owner, agent=agent, text=text, saved_in=here, created_at=ctx.now)


def add_memory(ctx: ActionContext, caller: Caller, agent: str, text: str) -> Memory:
    return save(ctx, caller.handle, agent_named(ctx.db, agent).handle, text)


def update_memory(ctx: ActionContext, caller: Caller, memory_id: int, text: str) -> Memory:
    return ctx.db.update(_own(ctx, caller, memory_id), text=text)


def delete_memory(ctx: ActionContext, caller: Caller, memory_id: int) -> None:
    ctx.db.delete(Memory, id=_own(ctx, caller, memory_id).id)


def _own(ctx: ActionContext, caller: Caller, memory_id: int) -> Memory:
    if (memory := ctx.db.first(Memory, id=memory_id)) and may_manage(caller, memory.owner):
        return memory
    raise NotFound(f"the memory {memory_id} has been deleted, or is not yours")
