"""Follows what one host should be doing.

Reading after a ring would cost each hand-off two more changes of thread and a transaction, which is a quarter of its
time. So for a generation that the host already has, the action that rings also reads the orders. They are used only
if no other orders for that generation have been taken since, even empty ones. Otherwise they are read again.
"""

from collections import Counter
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass

from orchestra.actions.act import Actions
from orchestra.feed.bell import Ring, orders_for
from orchestra.orchestrator.orders import Orders, Told, read_orders
from orchestra.store.rows import Reader


@dataclass(frozen=True, eq=False)
class _Ahead:
    told: Told
    orders: list[Orders]


async def follow_orders(
    actions: Actions, host: str, holds: set[int], told: Mapping[int, Told]
) -> AsyncGenerator[Orders, None]:
    """The caller sends each, and brings `told` up to date, before it takes the next. It must close this."""

    def read_ahead(db: Reader, generation: int) -> _Ahead | None:
        known = told.get(generation)
        # A link's first turn carries the whole history, and other writes would wait while that was read.
        if known is None or (known.window and not known.prompt_id):
            return None
        return _Ahead(known, read_orders(db, actions.vault, host, {generation: known}, {generation}))

    async def read(only: set[int] | None) -> list[Orders]:
        return await actions.database.read(read_orders, actions.vault, host, told, only)

    topic = orders_for(host)
    actions.read_ahead[topic] = read_ahead
    try:
        with actions.bell.listen(topic) as listener:
            for only in (holds, None):
                for orders in await read(only):
                    yield orders
            while True:
                ready, unread = _sort_out(await listener.wait(), told)
                for orders in ready:
                    yield orders
                for orders in [] if unread == set() else await read(unread):
                    yield orders
    finally:
        if actions.read_ahead.get(topic) is read_ahead:
            del actions.read_ahead[topic]


def _sort_out(rings: set[Ring], told: Mapping[int, Told]) -> tuple[list[Orders], set[int] | None]:
    """The orders that are ready, and the generations to read; None for all. Rings have no order among themselves."""
    ready: list[Orders] = []
    unread: set[int] = set()
    counts = Counter(ring.detail for ring in rings)
    for _, generation, ahead in rings:
        if generation is None:
            return [], None
        if isinstance(ahead, _Ahead) and counts[generation] == 1 and told.get(generation) is ahead.told:
            ready += ahead.orders
        else:
            unread.add(generation)
    return sorted(ready, key=lambda orders: orders.generation), unread
