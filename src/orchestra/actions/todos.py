"""A channel's punch list, which its humans and agents keep together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestra.actions.act import Act
from orchestra.actions.entering import entered
from orchestra.actions.room import Room
from orchestra.core import limits
from orchestra.core.access import Caller, may_read_backstage
from orchestra.core.errors import Conflict, Forbidden, NotFound
from orchestra.core.words import Lane
from orchestra.store.notes import Todo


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
