"""Runs histories one after another in this process, which it takes over: its clock, its dice and its logs."""

import gc
import itertools
import logging
import os
import random
import time
import traceback
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from orchestra.actions.agents.settings import create_agent
from orchestra.actions.context import Actions
from orchestra.actions.hosts import connections
from orchestra.actions.people import accounts
from orchestra.actions.projects import save_project
from orchestra.actions.providers import create_provider
from orchestra.core import limits
from orchestra.core.people.permissions import OPERATOR
from orchestra.host import link, orders, program
from orchestra.host.concurrency import first_cause
from orchestra.host.jobs import orders as job_orders
from orchestra.host.runners.interface import RunnerLost
from orchestra.host.web import search as web_search
from orchestra.live.notifier import Listener, Notification
from orchestra.orchestrator.cluster import postgres_node
from orchestra.orchestrator.loops import erasure
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.providers import ProviderSpec
from orchestra.schemas.specs import AgentSpec, HumanSpec
from orchestra.settings import Settings
from orchestra.store import nodes
from simulation import cluster, coding_agent, host, search
from simulation.chance import Chance
from simulation.invariants.promise import Broken
from simulation.invariants.unattended import WINDOW_S
from simulation.loop import Loop
from simulation.people import AGENTS
from simulation.record import ADMIN, MAX_CONCURRENT, MEMBER, OUTSIDER, OWNER, PROJECT, PROVIDER
from simulation.storage import Injected, Store
from simulation.world import World

# Never called. With a window this wide an agent is sent its whole history, so all that it was told can be counted.
_RUNNER = {"kind": "model", "model": f"{PROVIDER}:dice", "context_tokens": 10**6}


@dataclass(frozen=True)
class Outcome:
    seed: int
    reached: set
    commits: int
    turns: int
    seconds: float
    cpu_s: float
    failure: str | None
    # The number of the promise, if one was broken.
    invariant: int | None


class Simulator:
    def __init__(self, folder, database_url=None):
        """The database must be empty."""
        self._folder = folder
        settings = Settings(data=folder / "data", database_url=database_url, secret_key="a simulation's secret")
        with closing((actions := Actions.open(settings)).database):
            _install(actions)
        self._installed = {name: getattr(actions, name) for name in ("vault", "preambles", "card_life")}
        self._store = Store(actions.database.engine)
        self._errors = _Errors(logging.ERROR)
        logging.basicConfig(level=logging.ERROR, handlers=[self._errors], force=True)
        # The collector runs between histories, since in one it would finalize things at no fixed point.
        gc.disable()

    def run(self, seed, show=None):
        loop = self._errors.loop = Loop()
        chance, failure, began = Chance(seed, loop, show), None, time.process_time()
        with self._store.for_one_history(), TemporaryDirectory(dir=self._folder) as folder, _seams(loop, seed):
            world = World(loop, chance, self._store, self._installed, Path(folder))
            try:
                loop.run(world.run())
            except Exception as error:
                failure = error
        gc.collect()
        gc.freeze()
        is_broken = isinstance(failure, Broken)
        account = str(failure) if is_broken else failure and "".join(traceback.format_exception(failure))
        sizes = (world.judge.commits, len(world.record.turns), loop.now, time.process_time() - began)
        return Outcome(seed, chance.reached, *sizes, account, failure.number if is_broken else None)


class _Errors(logging.Handler):
    """An exception that the product logs and survives is a failure too, unless it was injected."""

    def emit(self, record):
        if record.exc_info and not isinstance(first_cause(record.exc_info[1]), Injected | RunnerLost):
            self.loop.fail(record.exc_info[1])


def _install(actions):
    for human in (ADMIN, OWNER, MEMBER, OUTSIDER):
        actions.run_from_command(accounts.add_human, OPERATOR, HumanSpec(handle=human.handle, admin=human.admin))
    provider = {"name": PROVIDER, "kind": "openai", "base_url": "http://127.0.0.1"}
    actions.run_from_command(create_provider, ADMIN, ProviderSpec(**provider, max_concurrent=MAX_CONCURRENT))
    project = ProjectSpec(name=PROJECT, source="https://forge.example/app.git", base="main", users=[OWNER.handle])
    actions.run_from_command(save_project, ADMIN, project, None)
    for place, handle in enumerate(AGENTS):
        approvals = "ask" if handle == AGENTS[-1] else "auto"
        spec = AgentSpec(
            handle=handle,
            runner=_RUNNER,
            fallbacks=[_RUNNER] * place,
            permissions=["shell", "web", "tasks.close"],
            approvals=approvals,
        )
        actions.run_from_command(create_agent, ADMIN, spec)


def _seams(loop, seed):
    """All that is replaced in the product, besides the database."""
    random.seed(seed)
    entropy, numbers = random.Random(seed).randbytes, itertools.count()

    async def no_survivors(*_):
        pass

    seams = ExitStack()
    for owner, name, replacement in (
        (limits, "UNATTENDED_WINDOW_S", WINDOW_S),
        (limits, "POSTS_PER_TURN", 2),
        (time, "monotonic", loop.time),
        (time, "time_ns", lambda: round((1 + loop.now) * 1e9)),
        (os, "urandom", entropy),
        (random, "_urandom", entropy),
        # Sets of these would be in the order of addresses: their own, and that of None.
        (Listener, "__hash__", lambda listener: vars(listener).setdefault("number", next(numbers))),
        (Notification, "__hash__", lambda notification: hash((notification.topic, notification.detail or 0))),
        (postgres_node, "Presence", cluster.Presence),
        (nodes, "name_sessions", lambda engine, node: None),
        (nodes, "notify_everyone", cluster.notify_everyone),
        (connections, "present_nodes", cluster.present_nodes),
        (erasure, "empty_log", lambda database: None),
        (link, "connect", host.connect),
        (program, "Sandbox", host.Sandbox),
        (program, "runner_for", coding_agent.runner_for),
        (program, "found_presets", tuple),
        (orders, "Limiter", host.Limiter),
        (orders, "GenerationResources", host.GenerationResources),
        (web_search, "find_key", lambda settings: None),
        (web_search, "connect_to_search", search.connect),
        (job_orders, "RunningJob", host.Job),
        (job_orders, "end_survivors", no_survivors),
    ):
        seams.enter_context(patch.object(owner, name, replacement))
    return seams
