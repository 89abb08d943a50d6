"""Records, settles and cancels the answers that agents owe to humans. `core/messages/debts.py` has the rules."""

from collections.abc import Collection

import sqlalchemy as sa

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.core.messages.debts import Debt, debts_after
from orchestra.queries.threads.listing import ids_with_threads
from orchestra.queries.turns.debts import debts_of, results_in
from orchestra.store.tables import RosterEntry, Turn, table_of

_ENTRIES = table_of(RosterEntry)
_IN_DEBT = sa.select(_ENTRIES).where(_ENTRIES.c.debts.is_not(None))


def settle_debts(locked: LockedChannel, turn: Turn, mentioned: Collection[str] | None) -> None:
    """Updates an agent's debts at the end of a turn. `mentioned` is None if the turn posted no reply.

    A crew agent has none, since it answers only to the Secretary.
    """
    if turn.role != "crew":
        entry = locked.roster_entry(turn.agent)
        debts = debts_after(debts_of(entry), results_in(locked.db, turn), mentioned)
        _store(locked, entry, [debt for debt in debts if debt.human in locked.members])


def cancel_debts(locked: LockedChannel, agent: str | None = None, chain: int | None = None) -> None:
    """Cancels the debts in this channel alone: all of them, an agent's, or an agent's from one chain."""
    for entry in locked.db.find(RosterEntry, channel_id=locked.id):
        if agent in (None, entry.agent):
            _store(locked, entry, [debt for debt in debts_of(entry) if chain not in (None, debt.chain)])


def cancel_debts_with_threads(locked: LockedChannel) -> None:
    """Cancels every debt in a channel and its threads, including the idle ones."""
    here = _ENTRIES.c.channel_id.in_(ids_with_threads(locked.id))
    locked.db.connection.execute(_ENTRIES.update().where(here, _ENTRIES.c.debts.is_not(None)).values(debts=None))


def cancel_debts_of_leavers(locked: LockedChannel) -> None:
    """Cancels the debts of agents and to humans that are no longer in a channel, there and in its threads."""
    for entry in locked.db.select(RosterEntry, _IN_DEBT.where(_ENTRIES.c.channel_id.in_(ids_with_threads(locked.id)))):
        debts = debts_of(entry) if entry.agent in locked.agents else []
        _store(locked, entry, [debt for debt in debts if debt.human in locked.members])


def _store(locked: LockedChannel, entry: RosterEntry, debts: list[Debt]) -> None:
    if debts != debts_of(entry):
        locked.db.update(entry, debts=[list(debt) for debt in debts] or None)
