"""Routes for agents' work: their tool calls, approvals, questions, the punch list and memories."""

from orchestra.actions import deciding, editing, memories, retrying, todos
from orchestra.api.operations import Call, Operations
from orchestra.feed import cards, notes, turns
from orchestra.feed.paging import slice_of
from orchestra.schemas.cards import Answer, ApprovalView, Decision, GrantView, QuestionView
from orchestra.schemas.notes import MemoryChanges, MemoryView, NewMemory, NewTodo, TodoChanges, TodoView, WhichMemories
from orchestra.schemas.requests import Done, Paging
from orchestra.schemas.views import CallView, Page, RetriedView

route = Operations()


@route("GET", "/channels/{name}/turns/{id}/calls")
async def list_calls(call: Call, name: str, id: int, query: Paging) -> Page[CallView]:
    """A turn's tool calls, in all its attempts. In Secretary mode they are backstage."""
    return await call.read_in(name, turns.calls_after, id, query.after, query.limit)


@route("POST", "/channels/{name}/turns/{id}/retry")
async def retry_turn(call: Call, name: str, id: int) -> RetriedView:
    """Has the agent take a failed turn's inputs again, in a new turn. A repeat answers with the same one."""
    return RetriedView(turn_id=await call.do(retrying.retry_turn, name, id))


@route("GET", "/channels/{name}/approvals")
async def list_approvals(call: Call, name: str, query: Paging) -> Page[ApprovalView]:
    """Its approvals that the caller may read, also those that a rule decided."""
    return await call.read_in(name, cards.approvals_after, query.after, query.limit)


@route("POST", "/approvals/{id}")
async def decide(call: Call, id: int, body: Decision) -> ApprovalView:
    """Accepts or declines an approval that is pending."""
    accept = body.decision == "accept"
    return await call.do(deciding.decide, id, accept=accept, remember=body.remember, comment=body.comment)


@route("GET", "/channels/{name}/questions")
async def list_questions(call: Call, name: str, query: Paging) -> Page[QuestionView]:
    """What its agents have asked."""
    return await call.read_in(name, cards.questions_after, query.after, query.limit)


@route("POST", "/questions/{id}")
async def answer(call: Call, id: int, body: Answer) -> QuestionView:
    """Answers a question that is pending."""
    return await call.do(deciding.answer, id, body.answer)


@route("GET", "/channels/{name}/grants")
async def list_grants(call: Call, name: str, query: Paging) -> Page[GrantView]:
    """What has been allowed in this channel."""
    return slice_of(await call.read_in(name, cards.grants), query.after, query.limit)


@route("DELETE", "/channels/{name}/grants/{id}")
async def revoke_grant(call: Call, name: str, id: int) -> Done:
    """Makes the agent ask again."""
    await call.do(deciding.revoke_grant, name, id)
    return Done()


@route("GET", "/channels/{name}/todos")
async def list_todos(call: Call, name: str, query: Paging) -> Page[TodoView]:
    """Its punch list."""
    return await call.read_in(name, notes.todos_after, query.after, query.limit)


@route("POST", "/channels/{name}/todos", 201)
async def add_todo(call: Call, name: str, body: NewTodo) -> TodoView:
    """Adds an item."""
    return notes.todo_view(await call.do(todos.add_todo, name, body.text))


@route("PATCH", "/channels/{name}/todos/{id}")
async def update_todo(call: Call, name: str, id: int, body: TodoChanges) -> TodoView:
    """Ticks or rewords an item."""
    return notes.todo_view(await call.do(editing.edit_todo, name, id, body.edit))


@route("DELETE", "/channels/{name}/todos/{id}")
async def remove_todo(call: Call, name: str, id: int) -> Done:
    """Removes an item."""
    await call.do(todos.remove_todo, name, id)
    return Done()


@route("GET", "/memories")
async def list_memories(call: Call, query: WhichMemories) -> Page[MemoryView]:
    """What agents have noted in the caller's channels; for an admin, in all."""
    return await call.read(notes.memories_after, call.caller, query.agent, query.after, query.limit)


@route("POST", "/memories", 201)
async def add_memory(call: Call, body: NewMemory) -> MemoryView:
    """Gives an agent a note, for the channels that the caller owns."""
    return notes.memory_view(await call.do(memories.add_memory, body.agent, body.text))


@route("PATCH", "/memories/{id}")
async def update_memory(call: Call, id: int, body: MemoryChanges) -> MemoryView:
    """Corrects a note."""
    return notes.memory_view(await call.do(editing.edit_memory, id, body.edit))


@route("DELETE", "/memories/{id}")
async def delete_memory(call: Call, id: int) -> Done:
    """Deletes a note."""
    await call.do(memories.delete_memory, id)
    return Done()
