"""Finds the work in a channel that could still make an agent act."""

from collections.abc import Collection
from dataclasses import dataclass

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.jobs.lifecycle import running
from orchestra.actions.turns import midturn_inputs
from orchestra.core.turns.states import STOPPABLE
from orchestra.store.tables import Input, Job, Turn


@dataclass(frozen=True)
class UnfinishedWork:
    """The turns, jobs and deferred inputs that could still make an agent act."""

    turns: list[Turn]
    jobs: list[Job]
    # Only deferred inputs. The others belong to a turn, or wake nobody.
    inputs: list[Input]

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(each.agent for kind in (self.turns, self.jobs, self.inputs) for each in kind))

    @property
    def and_jobs(self) -> str:
        """A clause for the end of a note, such as ", and ended 2 background jobs". Empty if there are no jobs."""
        count = len(self.jobs)
        return f", and ended {count} background {'job' if count == 1 else 'jobs'}" if count else ""

    def of(self, agents: Collection[str]) -> "UnfinishedWork":
        return UnfinishedWork(
            [turn for turn in self.turns if turn.agent in agents],
            [job for job in self.jobs if job.agent in agents],
            [deferred for deferred in self.inputs if deferred.agent in agents],
        )

    def of_dispatch(self, dispatch_id: int) -> "UnfinishedWork":
        return UnfinishedWork(
            [turn for turn in self.turns if turn.dispatch_id == dispatch_id],
            [job for job in self.jobs if job.dispatch_id == dispatch_id],
            [deferred for deferred in self.inputs if midturn_inputs.dispatch_of(deferred) == dispatch_id],
        )


def unfinished_work(locked: LockedChannel) -> UnfinishedWork:
    return UnfinishedWork(locked.unfinished(state=STOPPABLE), running(locked), midturn_inputs.deferred_inputs(locked))


def turn_of_each_dispatch(locked: LockedChannel, work: UnfinishedWork) -> dict[int, Turn]:
    """Returns one turn of each dispatch that the work belongs to, keyed by the dispatch's id."""
    ids = {job.turn_id for job in work.jobs} | {each.cause_turn_id for each in work.inputs if each.cause_turn_id}
    starters = locked.db.find(Turn, id=tuple(ids)) if ids else []
    return {turn.dispatch_id: turn for turn in (*starters, *work.turns) if turn.dispatch_id}
