"""What changing a schedule and changing a webhook have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestra.actions.agents.settings import merged
from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import entered
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.core import limits
from orchestra.core.errors import Conflict, Invalid
from orchestra.core.names import did_you_mean
from orchestra.core.people.permissions import Caller, may_use, require_manager
from orchestra.queries.automation import lapse_of, named
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables.automation import Automation, Delivery, OutgoingWebhook

A = TypeVar("A", bound=Automation)
M = TypeVar("M", bound=BaseModel)


@contextmanager
def managed(act: Act, caller: Caller, channel: str) -> Iterator[Room]:
    with entered(act, caller, channel) as room:
        require_manager(caller, room.channel.owner, "manage its schedules and webhooks")
        yield room


def add(room: Room, caller: Caller, kind: type[A], **values: Any) -> A:
    others = room.db.find(kind, channel_id=room.id)
    if any(other.name == values["name"] for other in others):
        raise Conflict(f"the {kind.noun} {values['name']!r} is already in this channel")
    if len(others) >= limits.AUTOMATIONS:
        raise Conflict(f"a channel holds at most {limits.AUTOMATIONS} {kind.noun}s")
    row = room.db.insert(kind, channel_id=room.id, set_by=caller.handle, **values)
    record(room, caller, kind, row, "created")
    return row


def respecified(spec: type[M], row: Automation, changes: Mapping[str, Any], **known: object) -> M:
    """A null puts a field back to its default. `known` has the fields that are no columns."""
    if changes.get("name", row.name) != row.name:
        raise Invalid.at("name", "cannot be changed")
    fields = {name: getattr(row, name) for name in spec.model_fields if name not in known}
    return validated(spec, merged(fields, changes) | known)


def amend(room: Room, caller: Caller, kind: type[A], row: A, values: Mapping[str, Any]) -> tuple[A, set[str]]:
    """Returns the row and what changed. Whoever changes what it does answers for it, as does whoever revives it."""
    changed = {name: value for name, value in values.items() if getattr(row, name) != value}
    is_revived = not values.get("paused", row.paused) and bool(lapse_of(room.db, room.channel, row))
    if (changed.keys() - {"paused"} or is_revived) and row.set_by != caller.handle:
        changed["set_by"] = caller.handle
    if changed:
        row = room.db.update(row, **changed)
        record(room, caller, kind, row, "updated", changed=sorted(name.removeprefix("sealed_") for name in changed))
    return row, set(changed)


def remove(act: Act, caller: Caller, channel: str, kind: type[Automation], name: str) -> None:
    with managed(act, caller, channel) as room:
        row = named(room.db, kind, room.channel, name)
        if kind is OutgoingWebhook:
            room.db.lock(kind, id=row.id)
            room.db.delete(Delivery, outgoing_id=row.id)
        room.db.delete(kind, id=row.id)
        record(room, caller, kind, row, "deleted")


def record(room: Room, caller: Caller, kind: type[Automation], row: Automation, verb: str, **detail: object) -> None:
    what = f"{kind.noun.replace(' ', '_')}.{verb}"
    audit(room.act, caller.handle, what, channel=room.channel.name, subject=row.name, **detail)
    room.emit(what, lane="front" if kind.noun == "schedule" else "backstage", name=row.name, by=caller.handle)


def require_wakeable(room: Room, field: str, agent: str | None) -> None:
    if agent is None:
        return
    if agent not in room.agents:
        raise Invalid.at(field, f"there is no agent {agent!r} in this channel{did_you_mean(agent, room.agents)}")
    if room.role(agent) == "crew":
        raise Invalid.at(field, f"@{agent} is crew. Name the Secretary, @{room.secretary}, who can dispatch to it")
    if not may_use(owner := room.channel.owner, room.agents[agent].users):
        raise Invalid.at(field, f"it would act for the owner, @{owner}, who is not one of @{agent}'s users")
