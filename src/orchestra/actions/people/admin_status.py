"""Grants and revokes admin status, and disables and enables people."""

from collections.abc import Sequence

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.edits import require_confirmation
from orchestra.actions.inbox import channels_waiting_for
from orchestra.actions.people.access_changes import changing_access
from orchestra.core.errors import Conflict, Consequence, Invalid
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.directory import human_named, memberships_of
from orchestra.queries.people.accounts import links_made_by
from orchestra.queries.people.dependents import channels_depending_on
from orchestra.schemas import events
from orchestra.store.tables import Human, Membership, Token


def set_admin(
    ctx: ActionContext, caller: Caller, handle: str, *, admin: bool, confirmed: Sequence[str] | None = None
) -> Human:
    human = _subject(ctx, caller, handle, "change who is an admin")
    if human.admin == admin:
        return human
    if human.disabled_at:
        raise Conflict(f"@{human.handle} is disabled; enable them first")
    if not admin:
        _another_admin(ctx, human)
    audit(ctx, caller.handle, "admin.granted" if admin else "admin.revoked", subject=human.handle)
    channel_ids = _channels_of(ctx, human)
    with require_confirmation(ctx, confirmed, channel_ids) as consequences, changing_access(ctx, channel_ids):
        if not admin:
            consequences += _revoke_links_made_by(ctx, human)
        return ctx.db.update(human, admin=admin)


def disable(
    ctx: ActionContext, caller: Caller, handle: str, heir: str | None = None, confirmed: Sequence[str] | None = None
) -> Human:
    """Disables a human, revokes their tokens, and gives the channels that they own to `heir`.

    Their password and OpenID identity stay, but no longer sign them in. Push subscriptions end with their sessions.
    """
    human = _subject(ctx, caller, handle, "disable people")
    if human.disabled_at:
        return human
    fallback = _another_admin(ctx, human)
    if heir is None:
        is_there = caller.handle != human.handle and ctx.db.first(Human, handle=caller.handle, disabled_at=None)
        heir = caller.handle if is_there else fallback.handle
    if heir == human.handle or ctx.db.first(Human, handle=heir, disabled_at=None) is None:
        raise Invalid(f"heir: {heir!r} is not another human who can sign in")
    revoked = ctx.db.delete(Token, subject=human.handle, kind=("api", "session", "link"))
    channel_ids = _channels_of(ctx, human)
    with require_confirmation(ctx, confirmed, channel_ids) as consequences, changing_access(ctx, channel_ids):
        consequences += _revoke_links_made_by(ctx, human)
        disabled = ctx.db.update(human, disabled_at=ctx.now, admin=False)
        handed = _tell_channels(ctx, caller, human.handle, heir, channel_ids)
    detail = {"was_admin": human.admin, "tokens": revoked, "channels": handed, "heir": heir if handed else None}
    audit(ctx, caller.handle, "person.disabled", channel=None, subject=human.handle, **detail)
    return disabled


def enable(ctx: ActionContext, caller: Caller, handle: str) -> Human:
    """Enables a disabled human, who is back in their channels but regains neither admin status nor ownership."""
    human = _subject(ctx, caller, handle, "enable people")
    if human.disabled_at:
        with changing_access(ctx, channel_ids := _channels_of(ctx, human)):
            human = ctx.db.update(human, disabled_at=None)
            _tell_channels(ctx, caller, human.handle, human.handle, channel_ids)
        audit(ctx, caller.handle, "person.enabled", subject=human.handle)
    return human


def _subject(ctx: ActionContext, caller: Caller, handle: str, to: str) -> Human:
    require_admin(caller, to)
    ctx.lock_directory()
    return human_named(ctx.db, handle)


def _another_admin(ctx: ActionContext, human: Human) -> Human:
    """Returns the oldest admin account other than this human's, or raises `Conflict` if there is none."""
    if others := [each for each in ctx.db.find(Human, admin=True) if each.handle != human.handle]:
        return min(others, key=lambda each: each.created_at)
    raise Conflict(f"there would be no admin without @{human.handle}; make someone else one first")


def _revoke_links_made_by(ctx: ActionContext, human: Human) -> list[Consequence]:
    """Revokes the sign-in links that a human made, since they could use a copy to sign in as someone else."""
    links = links_made_by(ctx.db, human.handle, ctx.now)
    ctx.db.delete(Token, digest=tuple(link.digest for link in links))
    return [
        Consequence(f"link:{link.subject}", f"revokes the sign-in link that they made for @{link.subject}")
        for link in links
    ]


def _channels_of(ctx: ActionContext, human: Human) -> list[int]:
    """Returns the ids of the channels that depend on a human's access, in the order in which to lock them."""
    return sorted(channels_depending_on(ctx.db, human.handle) | channels_waiting_for(ctx, human.handle))


def _tell_channels(ctx: ActionContext, caller: Caller, handle: str, heir: str, channel_ids: list[int]) -> list[str]:
    """Announces a change to a human's access in their channels, and gives those that they own to `heir`.

    Returns the names of the channels that got a new owner.
    """
    handed = []
    joined = {membership.channel_id for membership in memberships_of(ctx.db, handle)}
    for channel_id in channel_ids:
        with lock_channel(ctx, channel_id) as locked:
            changed = ["members"]
            if locked.channel.owner == handle and not is_thread(locked.channel):
                if heir not in locked.members:
                    locked.db.insert(Membership, channel_id=locked.id, human=heir)
                locked.reload(locked.db.update(locked.channel, owner=heir))
                locked.note(f"@{heir} now owns this channel, since @{handle} no longer has access.")
                handed.append(locked.channel.name)
                changed.append("owner")
            if channel_id in joined:
                locked.emit(events.ChannelUpdated(by=caller.handle, changed=changed))
    return handed
