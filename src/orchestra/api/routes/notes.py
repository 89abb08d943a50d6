"""Routes for the punch list and agents' memories."""

from orchestra.actions import edits
from orchestra.actions.channels import notes as note_actions
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries.channels import notes
from orchestra.schemas.notes import MemoryChanges, MemoryView, NewMemory, NewTodo, TodoChanges, TodoView, WhichMemories
from orchestra.schemas.requests import Paging
from orchestra.schemas.views import Page

route = Operations()


@route("GET", "/channels/{name}/todos")
async def list_todos(call: ApiCall, name: str, query: Paging) -> Page[TodoView]:
    """Lists the items on the channel's punch list."""
    return await call.read_in(name, notes.todos_after, query.after, query.limit)


@route("POST", "/channels/{name}/todos", 201)
async def add_todo(call: ApiCall, name: str, body: NewTodo) -> TodoView:
    """Adds an item to the channel's punch list."""
    return notes.todo_view(await call.do(note_actions.add_todo, name, body.text))


@route("PATCH", "/channels/{name}/todos/{id}")
async def update_todo(call: ApiCall, name: str, id: int, body: TodoChanges) -> TodoView:
    """Ticks, unticks or rewords an item on the channel's punch list."""
    return notes.todo_view(await call.do(edits.edit_todo, name, id, body.edit))


@route("DELETE", "/channels/{name}/todos/{id}")
async def remove_todo(call: ApiCall, name: str, id: int) -> None:
    """Removes an item from the channel's punch list."""
    await call.do(note_actions.remove_todo, name, id)


@route("GET", "/memories")
async def list_memories(call: ApiCall, query: WhichMemories) -> Page[MemoryView]:
    """Lists the memories that agents keep for the channels that the caller owns, or all memories for an admin."""
    return await call.read(notes.memories_after, call.caller, query.agent, query.after, query.limit)


@route("POST", "/memories", 201)
async def add_memory(call: ApiCall, body: NewMemory) -> MemoryView:
    """Adds a memory that an agent can find in the channels that the caller owns."""
    return notes.memory_view(await call.do(note_actions.add_memory, body.agent, body.text))


@route("PATCH", "/memories/{id}")
async def update_memory(call: ApiCall, id: int, body: MemoryChanges) -> MemoryView:
    """Changes the text of an agent's memory."""
    return notes.memory_view(await call.do(edits.edit_memory, id, body.edit))


@route("DELETE", "/memories/{id}")
async def delete_memory(call: ApiCall, id: int) -> None:
    """Deletes one of an agent's memories."""
    await call.do(note_actions.delete_memory, id)
