"""Finds which of a channel's threads hold something that is being removed, so that the others are left alone.

Each table is searched with one statement for all the threads.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from orchestra.core.erasure.copies import Passage
from orchestra.core.erasure.removal import Removal
from orchestra.queries.erasure.erasure_targets import (
    ERASURE_TARGETS,
    ErasureTarget,
    copies_any,
    may_hold,
    within,
)
from orchestra.queries.erasure.row_edits import edits, overwritten_chunks
from orchestra.queries.threads.coverage import covered_ids
from orchestra.store.rows import Reader
from orchestra.store.tables import (
    Attachment,
    Channel,
    Generation,
    HistoryEntry,
    Job,
    Memory,
    Message,
    ToolUse,
    Turn,
    Workspace,
    table_of,
)

_PAGE = 100
_TURNS, _HISTORY, _GENERATIONS = table_of(Turn), table_of(HistoryEntry), table_of(Generation)
# A thread has no settings of its own, and its memories are erased with its parent's.
_SEARCHED = [place for place in ERASURE_TARGETS if place.texts and place.table not in (Channel, Memory)]
_WITH_COPIES = [place for place in _SEARCHED if place.table in (HistoryEntry, ToolUse)]
_WITH_FILES = [place for place in _SEARCHED if place.table in (Message, HistoryEntry, ToolUse)]


def holders_of(db: Reader, home_id: int, removal: Removal) -> Iterator[Channel]:
    """Yields, among a channel and its threads, each one in which the removal would change a row."""
    found: set[int] = set()
    with_references = _WITH_FILES if removal.files else _WITH_COPIES
    for place in _SEARCHED if removal.texts or removal.words else with_references:
        for channel_id, keys in _candidates(db, home_id, place, removal).items():
            if channel_id not in found and _changes_any(
                db, channel := db.one(Channel, id=channel_id), place, keys, removal
            ):
                found.add(channel_id)
                yield channel


def holds_copy(db: Reader, channel_id: int, source: str) -> bool:
    """Whether one channel's prompts or tool results have a marked copy of a message or an answer."""
    return any(
        db.connection.scalar(
            sa.select(
                sa.exists().where(within(place, channel_id), copies_any(table_of(place.table).c.copies, [source]))
            )
        )
        for place in _WITH_COPIES
    )


def threads_with_unseen_files(db: Reader, home_id: int) -> set[int]:
    """Returns the ids of a channel's threads whose hosts may have a text that is in none of their rows.

    That is in a job's whole output, a coding agent's session, or a workspace's copy of an attached file.
    """
    jobs, workspaces = table_of(Job).c, table_of(Workspace).c
    has_session = sa.exists().where(
        _GENERATIONS.c.channel_id == workspaces.channel_id, _GENERATIONS.c.runner_kind == "acp"
    )
    has_files = sa.exists().where(
        _HISTORY.c.channel_id == workspaces.channel_id,
        _HISTORY.c.kind == "prompt",
        sa.cast(_HISTORY.c.content, sa.Text).contains('"media_type"', autoescape=True),
    )
    found = sa.union(
        sa.select(jobs.channel_id).where(jobs.channel_id.in_(covered_ids([home_id]))),
        sa.select(workspaces.channel_id).where(
            workspaces.channel_id.in_(covered_ids([home_id])), has_session | has_files
        ),
    )
    return set(db.connection.scalars(found)) - {home_id}


def _candidates(db: Reader, home_id: int, place: ErasureTarget, removal: Removal) -> dict[int, list[Any]]:
    """Returns the keys of the rows that may hold the text, by the id of their channel."""
    table = table_of(place.table)
    channel_id = table.c.channel_id if "channel_id" in table.c else _TURNS.c.channel_id
    rows = sa.select(channel_id, table.c[place.key]).where(
        channel_id.in_(covered_ids([home_id])), may_hold(place, removal)
    )
    if channel_id.table is not table:
        rows = rows.where(_TURNS.c.id == table.c.turn_id)
    keys = defaultdict(list)
    # A deleted thread may have too many sources for the statement to look for. They are picked out here.
    has_only_sources = removal.deleted_sources and not (removal.texts or removal.words or removal.files)
    for each, key, *copies in db.connection.execute(rows.add_columns(table.c.copies) if has_only_sources else rows):
        if not copies or any(copy.source in removal.sources for copy in Passage.stored("", *copies).copies):
            keys[each].append(key)
    return keys


def _changes_any(db: Reader, channel: Channel, place: ErasureTarget, keys: list[Any], removal: Removal) -> bool:
    pages = (keys[start : start + _PAGE] for start in range(0, len(keys), _PAGE))
    if any(any(edits(db, channel, place, page, removal)) for page in pages):
        return True
    return place.table is Attachment and any(overwritten_chunks(db, key, removal) for key in keys)
