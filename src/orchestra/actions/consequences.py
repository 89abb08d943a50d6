"""Asks before a change that stops work or blocks something.

To ask, an action makes the change, looks at what that did, and refuses, which rolls it back. So the question names
exactly what the change does.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from orchestra.actions.act import Act
from orchestra.core.errors import Consequence, Unconfirmed
from orchestra.core.sizes import one_line
from orchestra.core.turns import STOPPABLE, State
from orchestra.feed.dependents import Dependents, dependents_in
from orchestra.store.directory import Channel
from orchestra.store.jobs import Job
from orchestra.store.work import Turn


@contextmanager
def asking_first(
    act: Act, confirmed: Sequence[str] | None, channel_ids: Collection[int]
) -> Iterator[list[Consequence]]:
    """Refuses a change that has consequences in these channels, unless their keys are `confirmed` or that is None.

    The change adds any other consequences to the list that it is given. The directory must be locked.
    """
    others: list[Consequence] = []
    if confirmed is None:
        yield others
        return
    names = {each.id: each.name for number in sorted(channel_ids) if (each := act.db.lock(Channel, id=number))}
    turns = act.db.find(Turn, ended_at=None, channel_id=tuple(names), state=STOPPABLE)
    jobs = act.db.find(Job, ended_at=None, channel_id=tuple(names))
    before = dependents_in(act.db, names)
    yield others
    found = [*_interrupted(act, turns, jobs, names)]
    for channel_id, after in dependents_in(act.db, names).items():
        found += _blocked(names[channel_id], before[channel_id], after)
    if {each.key for each in (*found, *others)} - set(confirmed):
        raise Unconfirmed([*found, *others])


def _interrupted(act: Act, turns: list[Turn], jobs: list[Job], names: Mapping[int, str]) -> Iterator[Consequence]:
    """A key names an agent and not its turn, or in a busy channel each confirmation would come too late."""
    for turn in turns:
        after, channel = act.db.one(Turn, id=turn.id), names[turn.channel_id]
        state = "running" if turn.state is State.ACTIVE else "waiting"
        asked = f", which @{turn.humans[-1]} asked for" if turn.humans else ""
        what = f"the {state} turn of @{turn.agent} in #{channel}{asked}"
        if after.state not in STOPPABLE:
            yield Consequence(f"stop:{channel}/{turn.agent}", f"stops {what}. A stop is final")
        elif after.attempt != turn.attempt:
            yield Consequence(f"restart:{channel}/{turn.agent}", f"cuts off {what}, and starts it again")
    for job in jobs:
        if act.db.one(Job, id=job.id).ended_at:
            what = f"the background job “{one_line(job.description, 100)}” of @{job.agent} in #{names[job.channel_id]}"
            yield Consequence(f"job:{job.id}", f"ends {what}")


def _blocked(channel: str, before: Dependents, after: Dependents) -> Iterator[Consequence]:
    for kind, name, obstacle in after.blocked_since(before):
        yield Consequence(
            f"block:{channel}/{kind.noun}/{name}", f"blocks the {kind.noun} {name} in #{channel}: {obstacle}"
        )
    for agent, card in after.left_to_admins_since(before):
        if card == "approval":
            text = "no approver: admins decide what is pending, and new requests are declined"
        else:
            text = "none of its users: admins answer its questions"
        yield Consequence(f"{card}:{channel}/{agent}", f"leaves @{agent} in #{channel} with {text}")
