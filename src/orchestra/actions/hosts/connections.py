"""Records that hosts have connected or disconnected, and retires the generations that they have lost."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.generations import retire
from orchestra.core.errors import Conflict
from orchestra.core.turns.states import State
from orchestra.core.types import Sandboxing
from orchestra.live.notifier import DIRECTORY, Notification
from orchestra.store import search_compaction
from orchestra.store.nodes import present_nodes
from orchestra.store.tables import Generation, Host, Turn
from orchestra.store.tables.directory import host_key


class HostConnectionId(NamedTuple):
    """Identifies one connection of a host by its node and its number. A newer connection has a higher number."""

    node: int
    number: int


def server_started(ctx: ActionContext, url: str) -> None:
    """Records the server's URL, and disconnects the hosts that an earlier server left marked as connected.

    Their generations stay live, since runners survive a restart of the server.
    """
    ctx.db.update(ctx.lock_directory(), url=url)
    if ctx.db.connection.dialect.name == "sqlite":
        search_compaction.rebuild_past(ctx.db, search_compaction.LEVELS_AT_START)
    nodes_left(ctx)


def nodes_left(ctx: ActionContext) -> None:
    """Disconnects the hosts of every node that is not present."""
    ctx.lock_directory()
    connected, present = ctx.db.find(Host, connected=True), present_nodes(ctx.db)
    for host in connected:
        if host.node not in present:
            host_is_leaving(ctx, host.key)


def host_arrived(
    ctx: ActionContext,
    name: str,
    host_id: str,
    boot_id: str,
    holds: Collection[int],
    sandbox: Sandboxing = "on",
    presets: Collection[str] = (),
    line: HostConnectionId | None = None,
) -> None:
    """Marks a host as connected, retires the generations that it no longer `holds`, and starts waiting turns."""
    ctx.lock_directory()
    key = host_key(name, host_id)
    state = {
        "boot_id": boot_id,
        "connected": True,
        "sandbox": sandbox,
        "presets": list(presets),
        "node": line and line.node,
        "link": line and line.number,
    }
    if host := ctx.db.lock(Host, key=key):
        # A node that was frozen may handle a hello long after it was sent, when its `holds` is out of date.
        if line and host.connected and (host.link or 0) > line.number:
            raise Conflict("the host has connected again since")
        ctx.db.update(host, **state)
    else:
        ctx.db.insert(Host, key=key, name=name, host_id=host_id, **state)

    def is_gone(generation: Generation) -> bool:
        # If the host has not restarted and the generation never reported, the host has yet to get the order to start
        # it.
        never_ordered = generation.boot_id == boot_id and generation.last_report == 0
        return generation.id not in holds and not never_ordered

    _retire_and_resume(ctx, key, is_gone, "its host restarted", lost=True)


def host_is_leaving(ctx: ActionContext, key: str, link: int | None = None) -> Host | None:
    """Marks a host as disconnected, so that it gets no new turns.

    Does nothing and returns None if `link` is given and is not the number of the host's newest connection.
    """
    if (host := ctx.db.lock(Host, key=key)) is None or link not in (None, host.link or 0):
        return None
    ctx.notifications.add(Notification(DIRECTORY))
    return ctx.db.update(host, connected=False)


def host_link_dropped(ctx: ActionContext, key: str, link: int | None = None) -> Host | None:
    """Records that a host's connection has closed. Its turns in flight go on until it has been silent for too long."""
    return (host := host_is_leaving(ctx, key, link)) and ctx.db.update(host, node=None)


def host_left(ctx: ActionContext, key: str, link: int | None = None, *, said_goodbye: bool) -> None:
    """Disconnects a host that has shut down or timed out, and retires all of its generations."""
    ctx.lock_directory()
    if not host_link_dropped(ctx, key, link):
        return
    reason = "its host shut down" if said_goodbye else "its host went silent"
    _retire_and_resume(ctx, key, lambda _: True, reason, lost=not said_goodbye)


def resume_channel(ctx: ActionContext, channel_id: int) -> None:
    """Starts whichever of a channel's queued turns can now start."""
    with lock_channel(ctx, channel_id) as locked:
        locked.resume()


def _retire_and_resume(
    ctx: ActionContext, key: str, is_gone: Callable[[Generation], bool], reason: str, *, lost: bool
) -> None:
    affected = {each.channel_id for each in ctx.db.find(Generation, retired_at=None, host=key) if is_gone(each)}
    waiting = {turn.channel_id for turn in ctx.db.find(Turn, ended_at=None, state=State.QUEUED)}
    for channel_id in sorted(affected | waiting):
        with lock_channel(ctx, channel_id) as locked:
            for generation in locked.db.find(Generation, channel_id=channel_id, retired_at=None, host=key):
                if is_gone(generation):
                    retire(locked, generation, reason, lost=lost)
        resume_channel(ctx, channel_id)
