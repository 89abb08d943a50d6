"""Builds the server, and owns what runs beside its requests."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from orchestra.actions.act import Actions
from orchestra.actions.audit import Witness
from orchestra.api.routes import api_mount
from orchestra.api.server import Server
from orchestra.orchestrator.attachments import keep_sweeping
from orchestra.orchestrator.automation import keep_automating
from orchestra.orchestrator.erasing import keep_erasing
from orchestra.orchestrator.long_limits import LongLimits
from orchestra.orchestrator.notifying import keep_notifying
from orchestra.orchestrator.releasing import keep_releasing
from orchestra.orchestrator.switchboard import Switchboard
from orchestra.orchestrator.watcher import Watcher
from orchestra.settings import Settings
from orchestra.store.directory import Installation
from orchestra.web.routes import web_mount


def build_app(settings: Settings, actions: Actions) -> Starlette:
    actions.database.witness = Witness(actions)
    server = Server(settings, actions, Switchboard(actions, settings.host_timeout))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with asyncio.TaskGroup() as tasks:
            loops = [
                Watcher(actions, server.switchboard).run(),
                LongLimits(actions, settings.coding_turn_limit).run(),
                keep_releasing(actions, server.switchboard),
                keep_sweeping(actions),
                keep_erasing(actions, server.switchboard, settings.retention_days),
                keep_notifying(actions, settings.outbound_networks),
                keep_automating(actions, settings),
            ]
            running = [tasks.create_task(loop) for loop in loops]
            yield
            for task in running:
                task.cancel()

    async def healthz(_: Request) -> Response:
        await actions.database.read(lambda db: db.one(Installation, id=1))
        return JSONResponse({"status": "ok"})

    return Starlette(routes=[Route("/healthz", healthz), api_mount(server), web_mount(server)], lifespan=lifespan)
