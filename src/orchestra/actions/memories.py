"""Agents' memories. Each belongs to a channel's owner, who may read and correct it, as admins may."""

from orchestra.actions.act import Act
from orchestra.core import limits
from orchestra.core.access import Caller, may_manage
from orchestra.core.errors import Conflict, NotFound
from orchestra.feed.directory import agent_named
from orchestra.store.notes import Memory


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
