"""Implements the tools for the punch list and an agent's memory."""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.channels.notes import PunchList, save
from orchestra.core.errors import NotFound
from orchestra.core.search.patterns import keywords
from orchestra.core.search.terms import plain
from orchestra.core.types import lane_of
from orchestra.schemas import tool_arguments as given
from orchestra.store.tables import Memory, Turn
from orchestra.text import envelopes

_FOUND = 10


def todo_list(locked: LockedChannel, turn: Turn, _: given.NoArguments) -> str:
    lines = [f"{todo.id}. [{'x' if todo.done else ' '}] {todo.text}" for todo in _punch_list(locked, turn).items()]
    return "\n".join(lines) or "The punch list is empty."


def todo_add(locked: LockedChannel, turn: Turn, arguments: given.TodoAddArguments) -> str:
    return f"Added as item {_punch_list(locked, turn).add(arguments.text).id}."


def todo_update(locked: LockedChannel, turn: Turn, arguments: given.TodoUpdateArguments) -> str:
    todo = _punch_list(locked, turn).update(arguments.id, arguments.text, arguments.done)
    return f"Item {todo.id} is {'done' if todo.done else 'open'}."


def todo_remove(locked: LockedChannel, turn: Turn, arguments: given.IdArguments) -> str:
    _punch_list(locked, turn).remove(arguments.id)
    return f"Item {arguments.id} is removed."


def memory_save(locked: LockedChannel, turn: Turn, arguments: given.MemorySaveArguments) -> str:
    return f"Saved as note {save(locked.ctx, locked.channel.owner, turn.agent, arguments.text, locked.id).id}."


def memory_search(locked: LockedChannel, turn: Turn, arguments: given.MemorySearchArguments) -> str:
    """Searches an agent's notes, ranking them by how many of the query's words they hold, then newest first."""
    words = keywords(arguments.query)
    kept = locked.db.find(Memory, owner=locked.channel.owner, agent=turn.agent)
    texts = {memory.id: plain(memory.text) for memory in kept}
    scores = {id: sum(word in text for word in words) for id, text in texts.items()}
    found = [memory for memory in kept if scores[memory.id] or not words]
    found.sort(key=lambda memory: (scores[memory.id], memory.id), reverse=True)
    if not found:
        return f"No note matches. You have {len(kept)} in all."
    notes = "\n\n".join(f"Note {each.id}, {each.created_at:%Y-%m-%d}: {each.text}" for each in found[:_FOUND])
    about = f"{len(found[:_FOUND])} of {len(found)} notes"
    return envelopes.envelope(notes, author="you, in earlier work", about=about)


def memory_delete(locked: LockedChannel, turn: Turn, arguments: given.IdArguments) -> str:
    if not locked.db.delete(Memory, id=arguments.id, owner=locked.channel.owner, agent=turn.agent):
        raise NotFound(f"you have no note {arguments.id}")
    return f"Note {arguments.id} is deleted."


def _punch_list(locked: LockedChannel, turn: Turn) -> PunchList:
    return PunchList(locked, turn.agent, reads_backstage=turn.role != "peer", writes_in=lane_of(turn.role))
