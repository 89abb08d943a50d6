"""Changes someone's standing: admin or not, disabled or not."""

from collections.abc import Sequence

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import locked
from orchestra.actions.context import Act
from orchestra.actions.edits import asking_first
from orchestra.actions.inbox import channels_waiting_for
from orchestra.actions.people.access_changes import changing_access
from orchestra.core.errors import Conflict, Consequence, Invalid
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.directory import human_named
from orchestra.queries.people.accounts import links_made_by
from orchestra.queries.people.dependents import channels_depending_on
from orchestra.store.tables.directory import Human, Membership, Token


def set_admin(act: Act, caller: Caller, handle: str, *, admin: bool, confirmed: Sequence[str] | None = None) -> Human:
    human = _subject(act, caller, handle, "change who is an admin")
    if human.admin == admin:
        return human
    if human.disabled_at:
        raise Conflict(f"@{human.handle} is disabled; enable them first")
    if not admin:
        _another_admin(act, human)
    audit(act, caller.handle, "admin.granted" if admin else "admin.revoked", subject=human.handle)
    channel_ids = _channels_of(act, human)
    with asking_first(act, confirmed, channel_ids) as consequences, changing_access(act, channel_ids):
        if not admin:
            consequences += _revoke_links_made_by(act, human)
        return act.db.update(human, admin=admin)


def disable(
    act: Act, caller: Caller, handle: str, heir: str | None = None, confirmed: Sequence[str] | None = None
) -> Human:
    """Their password and identity stay, and open nothing. Push subscriptions go with their sessions."""
    human = _subject(act, caller, handle, "disable people")
    if human.disabled_at:
        return human
    fallback = _another_admin(act, human)
    if heir is None:
        is_there = caller.handle != human.handle and act.db.first(Human, handle=caller.handle, disabled_at=None)
        heir = caller.handle if is_there else fallback.handle
    if heir == human.handle or act.db.first(Human, handle=heir, disabled_at=None) is None:
        raise Invalid(f"heir: {heir!r} is not another human who can sign in")
    revoked = act.db.delete(Token, subject=human.handle, kind=("api", "session", "link"))
    channel_ids = _channels_of(act, human)
    with asking_first(act, confirmed, channel_ids) as consequences, changing_access(act, channel_ids):
        consequences += _revoke_links_made_by(act, human)
        disabled = act.db.update(human, disabled_at=act.now, admin=False)
        handed = _tell_channels(act, caller, human.handle, heir, channel_ids)
    detail = {"was_admin": human.admin, "tokens": revoked, "channels": handed, "heir": heir if handed else None}
    audit(act, caller.handle, "person.disabled", channel=None, subject=human.handle, **detail)
    return disabled


def enable(act: Act, caller: Caller, handle: str) -> Human:
    """They are back in their channels, as a plain member."""
    human = _subject(act, caller, handle, "enable people")
    if human.disabled_at:
        with changing_access(act, channel_ids := _channels_of(act, human)):
            human = act.db.update(human, disabled_at=None)
            _tell_channels(act, caller, human.handle, human.handle, channel_ids)
        audit(act, caller.handle, "person.enabled", subject=human.handle)
    return human


def _subject(act: Act, caller: Caller, handle: str, to: str) -> Human:
    require_admin(caller, to)
    act.lock_directory()
    return human_named(act.db, handle)


def _another_admin(act: Act, human: Human) -> Human:
    if others := [each for each in act.db.find(Human, admin=True) if each.handle != human.handle]:
        return min(others, key=lambda each: each.created_at)
    raise Conflict(f"there would be no admin without @{human.handle}; make someone else one first")


def _revoke_links_made_by(act: Act, human: Human) -> list[Consequence]:
    """Whoever made a sign-in link may have kept it, and it would let them in as someone else."""
    links = links_made_by(act.db, human.handle, act.now)
    act.db.delete(Token, digest=tuple(link.digest for link in links))
    return [
        Consequence(f"link:{link.subject}", f"revokes the sign-in link that they made for @{link.subject}")
        for link in links
    ]


def _channels_of(act: Act, human: Human) -> list[int]:
    """The channels in which their standing matters, in the order in which to lock them."""
    return sorted(channels_depending_on(act.db, human.handle) | channels_waiting_for(act, human.handle))


def _tell_channels(act: Act, caller: Caller, handle: str, heir: str, channel_ids: list[int]) -> list[str]:
    """Returns the names of those that changed hands."""
    handed = []
    joined = {membership.channel_id for membership in act.db.find(Membership, human=handle)}
    for channel_id in channel_ids:
        with locked(act, channel_id) as room:
            changed = ["members"]
            if room.channel.owner == handle:
                if heir not in room.members:
                    room.db.insert(Membership, channel_id=room.id, human=heir)
                room.reload(room.db.update(room.channel, owner=heir))
                room.note(f"@{heir} now owns this channel, since @{handle} no longer has access.")
                handed.append(room.channel.name)
                changed.append("owner")
            if channel_id in joined:
                room.emit("channel.updated", by=caller.handle, changed=changed)
    return handed
