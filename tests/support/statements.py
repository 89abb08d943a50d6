"""Records the statements that writers send to the database, other than BEGIN and COMMIT."""

import time
from contextlib import contextmanager
from typing import NamedTuple
from unittest.mock import patch

import sqlalchemy as sa

from orchestra.store import joined
from orchestra.store.prepared import Prepared


class Sent(NamedTuple):
    sql: str
    began: float
    seconds: float


@contextmanager
def recorded_statements(engine):
    """Yields a list that grows. Statements that are joined count as one, and only prepared ones are timed."""
    sent = []

    def recording(run, sql_of):
        def recorded(*arguments, **options):
            began, result = time.perf_counter(), run(*arguments, **options)
            if not (sql := sql_of(*arguments)).startswith("BEGIN"):
                sent.append(Sent(sql, began, time.perf_counter() - began))
            return result

        return recorded

    def through_sqlalchemy(_connection, _cursor, sql, *_):
        sent.append(Sent(sql, time.perf_counter(), 0))

    sa.event.listen(engine, "before_cursor_execute", through_sqlalchemy)
    try:
        with (
            patch.object(Prepared, "run", recording(Prepared.run, lambda statement, *_: statement.sql)),
            patch.object(joined, "_run", recording(joined._run, lambda _, calls: "; ".join(it.sql for it, _ in calls))),
        ):
            yield sent
    finally:
        sa.event.remove(engine, "before_cursor_execute", through_sqlalchemy)
