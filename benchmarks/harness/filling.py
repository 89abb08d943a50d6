"""Makes a channel long, by copying all that the real actions wrote for the exchange that it has."""

from typing import Any

from orchestra.actions.context import ActionContext
from orchestra.core.erasure.copies import message_source
from orchestra.store.search import forget_all, index_all
from orchestra.store.tables import (
    Chain,
    Channel,
    Dispatch,
    EventRow,
    HistoryEntry,
    Input,
    Message,
    RosterEntry,
    Table,
    ToolUse,
    Turn,
    table_of,
)

# Each comes after those that it refers to.
_TABLES = (Chain, Dispatch, Turn, Message, Input, ToolUse, HistoryEntry, EventRow)
# The columns, and the fields of events, that hold another row's id.
_REFERENCES: dict[type[Table], tuple[str, ...]] = {
    Chain: ("chain_id", "chain"),
    Dispatch: ("dispatch_id",),
    Turn: ("turn_id", "cause_turn_id", "sent_in_turn"),
    Message: ("message_id",),
    HistoryEntry: ("prompt_id",),
}
_ROWS_AT_ONCE = 5_000


def lengthen(ctx: ActionContext, messages: int) -> None:
    """For an installation's one channel, while no turn is unfinished. Its agents have heard all of it afterwards."""
    channel, first = ctx.db.one(Channel), ctx.db.find(Message)[0]
    originals = {
        table: [dict(row._asdict()) for row in ctx.db.find(table) if getattr(row, "seq", first.seq) >= first.seq]
        for table in _TABLES
    }
    strides = {table: max((row.get("id", 0) for row in rows), default=0) for table, rows in originals.items()}
    steps = {name: strides[table] for table, names in _REFERENCES.items() for name in names}
    steps["seq"] = channel.seq - first.seq + 1
    copies = range(1, -(-messages // len(originals[Message])))
    for table, rows in originals.items():
        own, at_once = steps | {"id": strides[table]}, max(_ROWS_AT_ONCE // max(len(rows), 1), 1)
        for start in range(0, len(copies), at_once):
            ctx.db.insert_many(table, [_copied(row, n, own) for n in copies[start : start + at_once] for row in rows])
        if rows and "id" in rows[0] and ctx.db.connection.dialect.name == "postgresql":
            name = table_of(table).name
            ctx.db.connection.exec_driver_sql(
                f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"
            )
    added = len(copies) * steps["seq"]
    ctx.db.update(channel, seq=channel.seq + added, front_seq=channel.front_seq + added)
    for roster_entry in ctx.db.find(RosterEntry):
        ctx.db.update(
            roster_entry, heard_seq=roster_entry.heard_seq + added, responses=roster_entry.responses * (len(copies) + 1)
        )
    forget_all(ctx.db)
    index_all(ctx.db)
    if ctx.db.connection.dialect.name == "postgresql":
        # As autovacuum would have, long before a channel grew so large.
        ctx.db.connection.exec_driver_sql("ANALYZE")


def _copied(row: dict[str, Any], copy: int, steps: dict[str, int]) -> dict[str, Any]:
    new = row | {name: row[name] + copy * step for name, step in steps.items() if row.get(name)}
    if row.get("fields"):
        new["fields"] = _copied(row["fields"], copy, steps)
    if row.get("copies"):
        shift = copy * steps["message_id"]
        new["copies"] = [[message_source(int(source.split(":")[1]) + shift), *span] for source, *span in row["copies"]]
    return new
