"""Changes a channel's punch list, and agents' memories."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestra.actions.channels.channel_lock import entered
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.core import limits
from orchestra.core.errors import Conflict, Forbidden, NotFound
from orchestra.core.people.permissions import Caller, may_manage, may_read_backstage
from orchestra.core.types import Lane
from orchestra.queries.directory import agent_named
from orchestra.store.tables.notes import Memory, Todo


@dataclass(frozen=True)
class PunchList:
    """As one human or agent may use it."""

    room: Room
    author: str
    reads_backstage: bool
    writes_in: Lane = "front"

    def items(self) -> list[Todo]:
        todos = self.room.db.find(Todo, channel_id=self.room.id)
        return [todo for todo in todos if todo.lane == "front" or self.reads_backstage]

    def add(self, text: str) -> Todo:
        if len(self.room.db.find(Todo, channel_id=self.room.id)) >= limits.TODOS:
            raise Conflict(f"a punch list holds at most {limits.TODOS} items; remove some that are done")
        values = {"lane": self.writes_in, "author": self.author, "text": text, "created_at": self.room.now}
        return self._told(self.room.db.insert(Todo, channel_id=self.room.id, **values), "added")

    def update(self, todo_id: int, text: str | None, done: bool | None) -> Todo:
        todo = self._item(todo_id)
        if text is not None and (self.writes_in, todo.lane) == ("backstage", "front"):
            raise Forbidden("you cannot reword an item that everyone reads; tick it, or add one of your own")
        changed = self.room.db.update(todo, text=text or todo.text, done=todo.done if done is None else done)
        return self._told(changed, "changed")

    def remove(self, todo_id: int) -> None:
        self.room.db.delete(Todo, id=self._told(self._item(todo_id), "removed").id)

    def _item(self, todo_id: int) -> Todo:
        if todo := next((todo for todo in self.items() if todo.id == todo_id), None):
            return todo
        raise NotFound(f"there is no item {todo_id} on the punch list")

    def _told(self, todo: Todo, what: str) -> Todo:
        self.room.emit(f"todo.{what}", lane=todo.lane, todo_id=todo.id, by=self.author, text=todo.text, done=todo.done)
        return todo


def add_todo(act: Act, caller: Caller, channel: str, text: str) -> Todo:
    with _list_for(act, caller, channel) as todos:
        return todos.add(text)


def update_todo(act: Act, caller: Caller, channel: str, todo_id: int, text: str | None, done: bool | None) -> Todo:
    with _list_for(act, caller, channel) as todos:
        return todos.update(todo_id, text, done)


def remove_todo(act: Act, caller: Caller, channel: str, todo_id: int) -> None:
    with _list_for(act, caller, channel) as todos:
        todos.remove(todo_id)


@contextmanager
def _list_for(act: Act, caller: Caller, channel: str) -> Iterator[PunchList]:
    with entered(act, caller, channel) as room:
        yield PunchList(room, caller.handle, may_read_backstage(caller, room.channel.owner, room.channel.backstage))


def save(act: Act, owner: str, agent: str, text: str, channel_id: int | None = None) -> Memory:
    """Saving the same note again, as a replay may, adds nothing."""
    kept, here = act.db.find(Memory, owner=owner, agent=agent), [channel_id] if channel_id else []
    if same := next((memory for memory in kept if memory.text == text), None):
        return act.db.update(same, saved_in=sorted({*same.saved_in, *here}))
    if len(kept) >= limits.MEMORIES:
        raise Conflict(f"an agent keeps at most {limits.MEMORIES:,} notes for one owner; delete some first")
    return act.db.insert(Memory, owner=owner, agent=agent, text=text, saved_in=here, created_at=act.now)


def add_memory(act: Act, caller: Caller, agent: str, text: str) -> Memory:
    return save(act, caller.handle, agent_named(act.db, agent).handle, text)


def update_memory(act: Act, caller: Caller, memory_id: int, text: str) -> Memory:
    return act.db.update(_own(act, caller, memory_id), text=text)


def delete_memory(act: Act, caller: Caller, memory_id: int) -> None:
    act.db.delete(Memory, id=_own(act, caller, memory_id).id)


def _own(act: Act, caller: Caller, memory_id: int) -> Memory:
    if (memory := act.db.first(Memory, id=memory_id)) and may_manage(caller, memory.owner):
        return memory
    raise NotFound(f"the memory {memory_id} has been deleted, or is not yours")
