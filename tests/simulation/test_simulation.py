"""The simulation takes over its process, so these run its command."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from simulation.coverage import STATES
from simulation.planted import PLANTS
from support import postgres

# For each promise, a fault that a few histories are enough to show.
SOON_CAUGHT = [
    "forget-the-client-id",
    "skip-the-boundary-of-a-pass",
    "leave-jobs-out-of-a-stop",
    "count-a-retired-report",
    "tell-no-job-result",
    "allow-one-more-turn",
    "feed-both-lanes",
]


def simulate(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "simulation", "--jobs=1", *arguments],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parent.parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout[-8000:] + done.stderr[-8000:]
    return done.stdout


def test_hundreds_of_histories_keep_every_promise_and_reach_nearly_every_state():
    printed = simulate("200")
    counts = {state: int(count) for count, state in re.findall(r"^ +(\d+)  (.+)$", printed, re.MULTILINE)}
    assert list(counts) == list(STATES)
    # Any change to the product deals the histories anew, and a few states come only once in a hundred.
    assert len([state for state, count in counts.items() if not count]) <= 4, printed
    assert "200 histories" in printed


@pytest.mark.skipif(not postgres.programs(), reason="PostgreSQL is not installed")
def test_histories_keep_every_promise_on_postgresql():
    assert "Every promise was kept." in simulate("6", "--first=201", "--postgresql")


def test_a_fault_that_is_planted_against_each_promise_is_caught_by_it_and_replays_from_its_seed():
    printed = simulate("200", "--plant", *SOON_CAUGHT)
    caught = re.findall(r"^caught (\S+) at seed (\d+): (promise (\d) .*)$", printed, re.MULTILINE)
    assert [(name, int(number)) for name, _, _, number in caught] == list(zip(SOON_CAUGHT, range(1, 8), strict=True))

    # It was found after other histories, and is now the first of its process.
    name, seed, failure, _ = caught[4]
    first, second = (simulate("--seed", seed, "--plant", name, status=1) for _ in range(2))
    assert first.endswith(f"Seed {seed} failed: {failure}\n")
    assert '"method":"turn.end"' in first
    assert first == second


def test_a_fault_that_loses_or_delays_a_nodes_notice_is_caught():
    faults = ["trust-a-silent-node", "trust-a-node-that-was-away", "announce-the-directory-later"]
    assert simulate("200", "--plant", *faults).count("Every node hears of a commit") == len(faults)


@pytest.mark.thorough
def test_every_planted_fault_is_caught():
    assert simulate("1000", "--plant", "all").count("caught ") == len(PLANTS)
