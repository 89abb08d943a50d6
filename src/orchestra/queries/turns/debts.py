"""Reads whom an agent owes an answer. `core/messages/debts.py` has the rules."""

from collections.abc import Collection

from orchestra.core.messages.debts import Debt, humans_owed, is_result
from orchestra.store.rows import Reader
from orchestra.store.tables import Chain, Input, RosterEntry, Turn


def debts_of(entry: RosterEntry) -> list[Debt]:
    return [Debt(*each) for each in entry.debts or ()]


def earlier_debts(db: Reader, turn: Turn) -> list[Debt]:
    """Returns the debts that earlier turns have left to this turn's agent."""
    entry = db.first(RosterEntry, channel_id=turn.channel_id, agent=turn.agent)
    return debts_of(entry) if entry else []


def results_in(db: Reader, turn: Turn) -> list[Debt]:
    """Returns a debt for each result that a turn has been given. Nobody waits for those of unattended work."""
    inputs = db.find(Input, turn_id=turn.id)
    ids = {it.cause_turn_id for it in inputs if it.cause_turn_id and is_result(it.kind, ends_a_job=bool(it.job_id))}
    causes = db.find(Turn, id=tuple(ids)) if ids else []
    results = [Debt(human, cause.chain_id) for cause in causes if not cause.unattended for human in cause.humans]
    # A retry's inputs are copies that have no cause.
    if any(it.kind in ("report", "answer", "job") and not it.cause_turn_id for it in inputs):
        for failed in db.find(Turn, channel_id=turn.channel_id, retried_as=turn.id):
            results += results_in(db, failed)
    return results


def owed_in(db: Reader, turn: Turn, members: Collection[str]) -> tuple[str, ...]:
    """Returns the members whom a turn's `@you` and cards reach."""
    opener = db.one(Chain, id=turn.chain_id).opener
    return humans_owed([*earlier_debts(db, turn), *results_in(db, turn)], [*turn.humans, opener], members)
