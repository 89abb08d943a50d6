"""Compacts a large SQLite search index after erasures. After a restart it starts over."""

import asyncio
import logging

from orchestra.actions.context import Actions
from orchestra.actions.erasure.search_index import advance_compaction, begin_compaction
from orchestra.queries.erasure.pending import COMPACTIONS
from orchestra.store.sqlite_files import empty_log
from orchestra.store.tables import Installation

log = logging.getLogger(__name__)

# Each compaction rewrites the whole index, so the erasures of this period share one.
_PAUSE_S = 10 * 60


async def keep_compacting(actions: Actions) -> None:
    with actions.notifier.listen(COMPACTIONS) as listener:
        while True:
            try:
                if not await compact_if_due(actions):
                    await listener.wait()
                    continue
            except Exception:
                log.exception("Could not compact the search index")
            await asyncio.sleep(_PAUSE_S)


async def compact_if_due(actions: Actions) -> bool:
    if requests := (await actions.database.read(lambda db: db.one(Installation, id=1))).compactions_due:
        await actions.do(begin_compaction)
        while await actions.do(advance_compaction, requests):
            pass
        await asyncio.to_thread(empty_log, actions.database.engine.url)
    return bool(requests)
