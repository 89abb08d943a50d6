"""Holds the steps that schedules and webhooks share when they are created, changed or deleted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestra.actions.agents.settings import merged
from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.threads.opening import new_thread
from orchestra.core import limits
from orchestra.core.errors import Conflict, Invalid
from orchestra.core.names import did_you_mean
from orchestra.core.people.permissions import Caller, may_use, require_manager
from orchestra.queries.automation import lapse_of, named
from orchestra.queries.channels.ancestors import is_thread
from orchestra.schemas import events
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import Delivery, Message, OutgoingWebhook, Schedule, ThreadActivity
from orchestra.store.tables.automation import Automation

A = TypeVar("A", bound=Automation)
M = TypeVar("M", bound=BaseModel)


@contextmanager
def lock_as_manager(ctx: ActionContext, caller: Caller, channel: str) -> Iterator[LockedChannel]:
    """Locks a channel, and requires that the caller may manage its schedules and webhooks."""
    with lock_channel_as(ctx, caller, channel) as locked:
        require_manager(caller, locked.channel.owner, "manage its schedules and webhooks")
        yield locked


def add(locked: LockedChannel, caller: Caller, kind: type[A], **values: Any) -> A:
    """Inserts a schedule or webhook, unless its name is taken or the channel has too many of its kind."""
    _require_threads_possible(locked, values)
    others = locked.db.find(kind, channel_id=locked.id)
    if any(other.name == values["name"] for other in others):
        raise Conflict(f"the {kind.noun} {values['name']!r} is already in this channel")
    if len(others) >= limits.AUTOMATIONS:
        raise Conflict(f"a channel holds at most {limits.AUTOMATIONS} {kind.noun}s")
    row = locked.db.insert(kind, channel_id=locked.id, set_by=caller.handle, **values)
    record(locked, caller, kind, row, "created")
    return row


def changed_spec(spec: type[M], row: Automation, changes: Mapping[str, Any], **known: object) -> M:
    """Returns the validated spec of a schedule or webhook with `changes` applied.

    A null resets a field to its default. `known` supplies the fields that are not columns of the row.
    """
    if changes.get("name", row.name) != row.name:
        raise Invalid.at("name", "cannot be changed")
    fields = {name: getattr(row, name) for name in spec.model_fields if name not in known}
    return validated(spec, merged(fields, changes) | known)


def update(
    locked: LockedChannel, caller: Caller, kind: type[A], row: A, values: Mapping[str, Any]
) -> tuple[A, set[str]]:
    """Updates a schedule or webhook, and returns the row and the names of the columns that changed.

    The caller becomes responsible for it (`set_by`) by changing anything but `paused`, or by reviving it after it
    lapsed because its last editor lost access.
    """
    _require_threads_possible(locked, values)
    changed = {name: value for name, value in values.items() if getattr(row, name) != value}
    is_revived = not values.get("paused", row.paused) and bool(lapse_of(locked.db, locked.channel, row))
    if (changed.keys() - {"paused"} or is_revived) and row.set_by != caller.handle:
        changed["set_by"] = caller.handle
    if changed:
        row = locked.db.update(row, **changed)
        record(locked, caller, kind, row, "updated", changed=sorted(name.removeprefix("sealed_") for name in changed))
    return row, set(changed)


def remove(ctx: ActionContext, caller: Caller, channel: str, kind: type[Automation], name: str) -> None:
    """Deletes a schedule or webhook, and the deliveries of an outgoing webhook."""
    with lock_as_manager(ctx, caller, channel) as locked:
        row = named(locked.db, kind, locked.channel, name)
        if kind is OutgoingWebhook:
            locked.db.lock(kind, id=row.id)
            locked.db.delete(Delivery, outgoing_id=row.id)
            locked.db.delete(ThreadActivity, outgoing_id=row.id)
        if kind is Schedule:
            locked.db.delete(ThreadActivity, schedule_id=row.id)
        locked.db.delete(kind, id=row.id)
        record(locked, caller, kind, row, "deleted")


def record(
    locked: LockedChannel, caller: Caller, kind: type[Automation], row: Automation, verb: str, **detail: object
) -> None:
    """Writes the audit entry and the event for a change to a schedule or webhook."""
    what = f"{kind.noun.replace(' ', '_')}.{verb}"
    locked.audit(caller.handle, what, subject=row.name, **detail)
    event = events.BY_KIND[what].model_validate({"name": row.name, "by": caller.handle})
    locked.emit(event, lane="front" if kind.noun == "schedule" else "backstage")


def require_wakeable(locked: LockedChannel, field: str, agent: str | None) -> None:
    """Raises `Invalid` if a schedule or webhook in this channel may not wake the agent."""
    if agent is None:
        return
    if agent not in locked.agents:
        raise Invalid.at(field, f"there is no agent {agent!r} in this channel{did_you_mean(agent, locked.agents)}")
    if locked.role(agent) == "crew":
        raise Invalid.at(field, f"@{agent} is crew. Name the Secretary, @{locked.secretary}, who can dispatch to it")
    if not may_use(owner := locked.channel.owner, locked.agents[agent].users):
        raise Invalid.at(field, f"it would act for the owner, @{owner}, who is not one of @{agent}'s users")


@contextmanager
def place_of_work(locked: LockedChannel, root: Message | None) -> Iterator[LockedChannel]:
    """Yields where a schedule or webhook wakes its agent: a new thread that hangs from `root`, or else the channel."""
    if root:
        with new_thread(locked, root, "system") as thread:
            yield thread
    else:
        yield locked


def _require_threads_possible(locked: LockedChannel, values: Mapping[str, Any]) -> None:
    if values.get("thread") and is_thread(locked.channel):
        raise Invalid.at("thread", "a thread cannot have threads")
