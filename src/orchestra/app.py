"""Builds the server's ASGI app, and owns the background tasks that run beside its requests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette

from orchestra.actions.context import Actions
from orchestra.api.mount import api_mount
from orchestra.api.server import Server
from orchestra.orchestrator.attachments import keep_sweeping
from orchestra.orchestrator.cluster.node import STRANDED, Node
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.orchestrator.loops.deadlines import DeadlineWatcher
from orchestra.orchestrator.loops.erasure import keep_deleting_upgrade_backups, keep_erasing
from orchestra.orchestrator.loops.forges import ForgeWatcher
from orchestra.orchestrator.loops.merges import MergeWatcher
from orchestra.orchestrator.loops.push import keep_sending_pushes
from orchestra.orchestrator.loops.schedules_and_webhooks import keep_automating
from orchestra.orchestrator.loops.search_index import keep_compacting
from orchestra.orchestrator.loops.timeouts import TimeoutWatcher
from orchestra.orchestrator.loops.workspace_cleanup import keep_releasing
from orchestra.settings import Settings
from orchestra.web.routes import web_mount


def build_app(settings: Settings, actions: Actions) -> Starlette:
    node = _node(settings, actions)
    server = Server(settings, actions, HostRegistry(actions, settings.host_timeout, node, settings.outbound_networks))
    node.on(STRANDED, lambda *_: server.feeds.disconnect_all("the server cannot reach its database"))

    async def keep_timers() -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(TimeoutWatcher(actions, settings.coding_turn_limit).run())
            tasks.create_task(keep_sweeping(actions))
            tasks.create_task(keep_sending_pushes(actions, settings.outbound_networks))
            tasks.create_task(keep_automating(actions, settings))
            tasks.create_task(MergeWatcher(actions, server.host_registry).run())
            tasks.create_task(ForgeWatcher(actions, server.host_registry, settings.public_url).run())

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            loops = [
                node.run(keep_timers),
                DeadlineWatcher(actions, server.host_registry).run(),
                keep_releasing(actions, server.host_registry),
                keep_erasing(actions, server.host_registry, settings.retention_days),
                keep_compacting(actions),
                keep_deleting_upgrade_backups(settings.data),
            ]
            running = [tasks.create_task(loop) for loop in loops]
            await node.ready()
            yield
            for task in running:
                task.cancel()

    return Starlette(routes=[api_mount(server), web_mount(server)], lifespan=lifespan)


def _node(settings: Settings, actions: Actions) -> Node:
    if actions.database.engine.name == "sqlite":
        return Node()
    from orchestra.orchestrator.cluster.postgres_node import PostgresNode

    return PostgresNode(actions, settings.host_timeout)
