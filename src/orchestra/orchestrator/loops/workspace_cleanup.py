"""Asks hosts to free the workspaces of closed channels and idle threads."""

import asyncio
import logging
from contextlib import suppress

from orchestra.actions.channels.workspaces import release_idle_workspace, workspace_released
from orchestra.actions.context import Actions
from orchestra.core.errors import Unavailable
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.orchestrator.loops.idle import IdlePeriod
from orchestra.protocol.projects import RELEASE, ReleaseWorkspace
from orchestra.queries.idle_workspaces import idle_thread_ids
from orchestra.queries.projects import checkouts_on_host
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Workspace

log = logging.getLogger(__name__)

_EVERY_S = 1.0
_RELEASE_TIMEOUT_S = 10 * 60


async def keep_releasing(actions: Actions, host_registry: HostRegistry) -> None:
    """Asks this node's hosts to free workspaces as they fall due, until it is cancelled.

    This is separate from `DeadlineWatcher`, because deleting a workspace can take minutes.
    """
    idle = IdlePeriod(actions)
    while True:
        await asyncio.sleep(_EVERY_S)
        try:
            if idle.is_over() and not await release_due(actions, host_registry):
                idle.begin()
        except Exception:
            log.exception("Could not release workspaces")


async def release_due(actions: Actions, host_registry: HostRegistry) -> bool:
    """Releases the workspaces that are due on hosts connected to this node, and returns whether there were any."""
    for thread_id in await actions.database.read(idle_thread_ids, actions.clock()):
        await actions.do(release_idle_workspace, thread_id)
    found = await actions.database.read(lambda db: db.find(Workspace, state=("releasing", "discarding")))
    for due in (ours := [each for each in found if host_registry.is_online(each.host)]):
        if order := await actions.database.read(_order, due.channel_id):
            with suppress(Unavailable):
                answer = await host_registry.ask(due.host, RELEASE, order, _RELEASE_TIMEOUT_S)
                await actions.do(workspace_released, due.channel_id, due.host, answer.left)
    return bool(ours)


def _order(db: Reader, channel_id: int) -> ReleaseWorkspace | None:
    """Returns the order to release a workspace, or None if it is no longer due.

    The row is read again, since an earlier release may have taken a long time.
    """
    if (workspace := db.first(Workspace, channel_id=channel_id, state=("releasing", "discarding"))) is None:
        return None
    name, checkouts = db.one(Channel, id=channel_id).name, checkouts_on_host(db, channel_id)
    return ReleaseWorkspace(channel=name, checkouts=checkouts, discard=workspace.state == "discarding")
