"""Checks Orchestra's reliability promises against a snapshot of a database. Its findings name rows but hold no text."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import sqlalchemy as sa

from orchestra.queries.invariants.messages import KEPT, PRIVATE
from orchestra.queries.invariants.results import DELIVERED
from orchestra.queries.invariants.rules import Invariant, Rule
from orchestra.queries.invariants.turns import BOUNDED, ENDED, RETIRED, STOPPED
from orchestra.store.rows import Reader

INVARIANTS = (KEPT, ENDED, STOPPED, RETIRED, DELIVERED, BOUNDED, PRIVATE)


@dataclass(frozen=True)
class Breach:
    rule: Rule
    channel: str
    id: int

    def __str__(self) -> str:
        return f"#{self.channel}: {self.rule.fault.format(self.id)}"


def breaches_of(db: Reader, invariant: Invariant) -> Iterator[Breach]:
    for rule in invariant.rules:
        for channel, row in db.connection.execute(_statement(rule, db.connection.dialect.name)):
            yield Breach(rule, channel, row)


def breaches(db: Reader) -> list[str]:
    """Checks every promise, and returns a line for each breach that starts with the promise's number."""
    return [
        f"{number}. {each}" for number, invariant in enumerate(INVARIANTS, 1) for each in breaches_of(db, invariant)
    ]


@cache
def _statement(rule: Rule, dialect: str) -> sa.TextClause:
    """Builds the query for the rows that break a rule, each with its channel's name.

    Deleted channels are skipped: they have lost their events, or are losing them, so they cannot be checked.
    """
    return sa.text(f"""
        SELECT channels.name, broken.id FROM ({rule.sql(dialect)}) AS broken
        CROSS JOIN channels WHERE channels.id = broken.channel_id AND channels.deleted_at IS NULL
        ORDER BY channels.name, broken.id""")
