"""Where a hand-off's time goes: by thread in a real server, and within its one action."""

import asyncio
import statistics
import time
from collections.abc import Iterator
from contextlib import closing

from benchmarks.handoff import WARM_UP
from benchmarks.harness import Bench, Row, Server, cpu_seconds
from benchmarks.harness.rally import FIRST_TURNS, REPLIES, add_players, rally
from orchestra.actions.context import ActionContext
from orchestra.actions.turns.host_reports import report_end
from orchestra.protocol.history import Response
from orchestra.protocol.turns import EndReport
from orchestra.store.tables import Turn
from support.action_harness import HOST, ActionHarness
from support.statements import recorded_statements


def seconds_by_part(server: Server) -> list[float]:
    """Of the server's event loop, its other threads, and the host."""
    [loop] = (it.user_time + it.system_time for it in server.process.threads() if it.id == server.process.pid)
    return [loop, cpu_seconds(server.process) - loop, cpu_seconds(server.host)]


def by_thread(bench: Bench, count: int) -> Row:
    with bench.site() as site, site.serve() as server:
        add_players(server)
        rally(server, WARM_UP)
        before, ms = seconds_by_part(server), rally(server, count).ms
        used = zip(before, seconds_by_part(server), strict=True)
        loop, writer, host = ((late - early) * 1000 / (count + FIRST_TURNS) for early, late in used)
    parts = f"processor time: database threads {writer:.2f} ms, event loop {loop:.2f} ms, host {host:.2f} ms"
    return Row(f"A hand-off, over {count:,}", f"{ms:.2f} ms", parts)


async def one_action(harness: ActionHarness) -> tuple[float, ...]:
    """The seconds in statements, in the rest of the action and in its commit; and the number of statements."""
    [turn] = harness.rows(Turn, ended_at=None)
    report = EndReport(**harness.about(turn), outcome="done", response=Response(text=REPLIES[turn.agent]))

    def timed_action(ctx: ActionContext) -> tuple[float, float]:
        began = time.perf_counter()
        report_end(ctx, HOST, report)
        return began, time.perf_counter()

    with recorded_statements(harness.actions.database.engine) as sent:
        began, ended = await harness.actions.do(timed_action)
        committed = time.perf_counter()
    # The last writes are held until the action has returned.
    within, held = (sum(each.seconds for each in sent if (each.began > ended) is is_held) for is_held in (False, True))
    return within + held, ended - began - within, committed - ended - held, len(sent)


async def actions_in_a_row(harness: ActionHarness, count: int) -> list[tuple[float, ...]]:
    return [await one_action(harness) for _ in range(count)]


def measure(bench: Bench) -> Iterator[Row]:
    count = bench.size(2_000, least=10)
    yield by_thread(bench, count)
    with bench.site() as site, closing((harness := ActionHarness(site.settings)).actions.database):
        harness.open(*REPLIES, max_chain_turns=count + 1).say("@ping go")
        *seconds, statements = map(statistics.median, zip(*asyncio.run(actions_in_a_row(harness, count)), strict=True))
    sql, rest, commit = (each * 1000 for each in seconds)
    parts = f"{statements:.0f} statements {sql:.2f} ms, rules and prompt {rest:.2f} ms, commit {commit:.2f} ms"
    yield Row("Its action, with no server or host around it", f"{sql + rest + commit:.2f} ms", parts)
