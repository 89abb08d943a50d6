"""Runs seeded histories of the real actions, orchestrator and host, and checks the seven promises after every step."""

import argparse
import multiprocessing
import os
import sys
from collections import Counter
from contextlib import ExitStack, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from simulation.coverage import STATES
from simulation.planted import PLANTS, planted
from simulation.simulator import Simulator
from support.postgres import running_postgres

_FAILURES_SHOWN = 5
_simulator = None


def main():
    options = _options()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="simulation")))
        postgres = stack.enter_context(running_postgres()) if options.postgresql else None
        urls = [postgres and postgres.new_database() for _ in range(options.jobs)]
        if options.seed is not None:
            return _replay(Simulator(folder, urls[0]), options)
        if options.plant:
            return _hunt(Simulator(folder, urls[0]), options)
        free = multiprocessing.SimpleQueue()
        for url in urls:
            free.put(url)
        with multiprocessing.get_context("fork").Pool(options.jobs, _prepare, (folder, free)) as pool:
            return _report(pool.imap(_run, options.seeds, chunksize=5), options)


def _options():
    parser = argparse.ArgumentParser(prog="scripts/simulate", description=__doc__)
    add = parser.add_argument
    add("histories", nargs="?", type=_positive, default=10_000, help="how many to run (default: 10,000)")
    add("--first", type=int, default=1, metavar="SEED", help="the first history's seed (default: 1)")
    add("--seed", type=int, help="replay one history, and print every frame, commit and event")
    add("--plant", nargs="+", choices=["all", *PLANTS], metavar="FAULT", help=f"all, or of: {', '.join(PLANTS)}")
    add("--jobs", type=_positive, default=os.cpu_count(), help="how many processes (default: one for each core)")
    add("--postgresql", action="store_true", help="on a PostgreSQL server that it starts, in place of SQLite")
    options = parser.parse_args()
    options.seeds = range(options.first, options.first + options.histories)
    options.plant = list(PLANTS) if "all" in (options.plant or ()) else options.plant
    if options.seed is not None and len(options.plant or ()) > 1:
        parser.error("--seed takes one fault to plant")
    return options


def _positive(text):
    if (number := int(text.replace(",", ""))) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def _prepare(folder, urls):
    """A pool starts a worker again for ever if this raises, so the work is left to the first history."""
    global _simulator
    _simulator = (Path(mkdtemp(dir=folder)), urls.get())


def _run(seed):
    global _simulator
    if not isinstance(_simulator, Simulator):
        _simulator = Simulator(*_simulator)
    return _simulator.run(seed)


def _replay(simulator, options):
    with planted(PLANTS[options.plant[0]]) if options.plant else nullcontext():
        outcome = simulator.run(options.seed, show=print)
    print(f"Seed {outcome.seed} failed: {outcome.failure}" if outcome.failure else "Every promise was kept.")
    return bool(outcome.failure)


def _hunt(simulator, options):
    """Succeeds if each fault is caught, and first of all by the promise that it breaks."""
    missed = False
    for name in options.plant:
        with planted(plant := PLANTS[name]):
            outcome = next((each for each in map(simulator.run, options.seeds) if each.failure), None)
        if outcome is None:
            print(f"MISSED {name} in {len(options.seeds):,} histories")
        else:
            verdict = "caught" if outcome.invariant == plant.invariant else "MISTAKEN"
            print(f"{verdict} {name} at seed {outcome.seed}: {outcome.failure}", flush=True)
        missed |= outcome is None or outcome.invariant != plant.invariant
    return missed


def _report(outcomes, options):
    reached, totals, failed = Counter(), Counter(), []
    for done, outcome in enumerate(outcomes, 1):
        reached.update(outcome.reached)
        totals.update(commits=outcome.commits, turns=outcome.turns, seconds=outcome.seconds, cpu_s=outcome.cpu_s)
        if outcome.failure:
            failed.append(outcome.seed)
            if len(failed) <= _FAILURES_SHOWN:
                replay = f"scripts/simulate --seed {outcome.seed}{' --postgresql' * options.postgresql}"
                print(f"Seed {outcome.seed} failed: {outcome.failure}\nReplay it: {replay}\n", flush=True)
        if done % 500 == 0:
            print(f"{done:,} of {len(options.seeds):,}", file=sys.stderr, flush=True)
    print("Histories in which")
    for state in STATES:
        print(f"{reached[state]:>8,}  {state}")
    print(
        f"{len(options.seeds):,} histories, {totals['commits']:,} commits, {totals['turns']:,} turns, "
        f"{totals['seconds'] / 60:,.0f} simulated minutes, {totals['cpu_s']:,.0f} s of CPU."
    )
    print(f"{len(failed):,} failed: seeds {', '.join(map(str, failed[:50]))}." if failed else "Every promise was kept.")
    return bool(failed)
