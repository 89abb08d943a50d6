"""Works off erasures, and starts those that retention calls for. After a restart each begins again."""

import asyncio
import json
import logging
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

from orchestra.actions import erasing, removing
from orchestra.actions.act import Actions
from orchestra.core.copies import Copies
from orchestra.core.errors import Unavailable
from orchestra.feed.erasures import ERASURES, next_to_expire
from orchestra.feed.texts import Place, Redacted, changes_to, keys_after, places_for, texts_around
from orchestra.orchestrator.lull import Lull
from orchestra.orchestrator.switchboard import Switchboard
from orchestra.protocol.forgetting import FORGET, Forget
from orchestra.protocol.projects import RELEASE, Release
from orchestra.protocol.rpc import DISCOVER
from orchestra.store.erasures import Erasure
from orchestra.store.rows import Reader
from orchestra.store.sqlite_files import sweep_copies

log = logging.getLogger(__name__)

# No commit changes more, so a Stop never waits long behind one.
ROWS = 100
_EVERY_S = 1.0
_RETRY_S = 5.0
_RETENTION_EVERY_S = 60.0
_PATIENCE_S = 10 * 60


async def keep_erasing(actions: Actions, switchboard: Switchboard, retention_days: int | None) -> None:
    """One at a time for each kind and host, so that neither a large deletion nor a slow host holds up a redaction.

    The node that leads erases in the database, and each node on its own hosts.
    """
    working: dict[tuple[str | None, str], asyncio.Task[None]] = {}
    tried: dict[int, float] = {}
    expire_at, lull = 0.0, Lull(actions)
    with actions.bell.listen(ERASURES) as listener:
        async with asyncio.TaskGroup() as tasks:
            while True:
                while not lull.is_over():
                    await listener.wait(_EVERY_S)
                try:
                    working = {lane: task for lane, task in working.items() if not task.done()}
                    pending = await actions.database.read(lambda db: db.find(Erasure))
                    # One that keeps failing goes to the back, since other channels' turns wait for theirs.
                    tried = {each.id: tried.get(each.id, 0.0) for each in pending}
                    for each in sorted(pending, key=lambda each: tried[each.id]):
                        is_ours = switchboard.is_online(each.host) if each.host else switchboard.node.leads
                        if is_ours and (each.host, each.kind) not in working:
                            tried[each.id] = time.monotonic()
                            working[each.host, each.kind] = tasks.create_task(_attempt(actions, switchboard, each))
                    is_due = switchboard.node.leads and time.monotonic() >= expire_at and (None, "old") not in working
                    if retention_days and is_due and not await expire_next(actions, retention_days):
                        expire_at = time.monotonic() + _RETENTION_EVERY_S
                    if not working:
                        lull.begin()
                except Exception:
                    log.exception("Could not look for text to erase")
                await listener.wait(_EVERY_S)


async def keep_erasing_copies(data: Path) -> None:
    """Those that an upgrade left in this server's data folder."""
    while True:
        try:
            await asyncio.to_thread(sweep_copies, data)
        except OSError as error:
            log.warning("Could not delete the copy of the database from before an upgrade: %s", error)
        await asyncio.sleep(3600)


async def expire_next(actions: Actions, days: int) -> bool:
    """Starts on the next channel that has text to lose. Returns whether there was one."""
    before = (actions.clock() - timedelta(days=days)).replace(hour=0, minute=0, second=0, microsecond=0)
    while due := await actions.database.read(next_to_expire, before):
        channel_id, has_any = due
        await actions.do(removing.expire, channel_id, before, has_any=has_any)
        if has_any:
            return True
    return False


async def erase_in_database(actions: Actions, erasure: Erasure) -> None:
    """Readers' threads do the searching. The writer gets only the rows that have to change."""
    redacted = await actions.database.read(_redacted, actions, erasure)
    for place in places_for(erasure) if redacted or erasure.kind != "message" else ():
        keys: list[Any] = []
        while keys := await actions.database.read(keys_after, erasure, place, keys[-1] if keys else None):
            for start in range(0, len(keys), ROWS):
                if due := await actions.database.read(_due, erasure, place, keys[start : start + ROWS], redacted):
                    await actions.do(erasing.erase_rows, erasure, place, due, redacted)


async def _attempt(actions: Actions, switchboard: Switchboard, erasure: Erasure) -> None:
    try:
        if erasure.host:
            await _erase_on_host(switchboard, erasure.host, erasure)
        else:
            await erase_in_database(actions, erasure)
        await actions.do(erasing.finish, erasure)
    except Exception as error:
        is_a_bug = not isinstance(error, Unavailable)
        log.warning("Could not yet erase text of #%s: %s", erasure.channel, error, exc_info=is_a_bug)
        await asyncio.sleep(_RETRY_S)


async def _erase_on_host(switchboard: Switchboard, host: str, erasure: Erasure) -> None:
    if whole := erasure.kind == "channel":
        order = Release(channel=erasure.channel, checkouts=[], discard=True)
        if left := (await switchboard.ask(host, RELEASE, order, _PATIENCE_S)).left:
            raise Unavailable(left[0])
    offered = await switchboard.ask(host, DISCOVER, DISCOVER.params(), _PATIENCE_S)
    if any(method["name"] == FORGET.name for method in offered.methods):
        await switchboard.ask(host, FORGET, Forget(channel=erasure.channel, whole=whole), _PATIENCE_S)
    else:
        log.warning("The host %s is too old to erase its copies of #%s", host.partition("/")[0], erasure.channel)


def _due(db: Reader, erasure: Erasure, place: Place, keys: list[Any], redacted: Redacted | None) -> list[Any]:
    return [getattr(row, place.key) for row, _ in changes_to(db, erasure, place, keys, redacted)]


def _redacted(db: Reader, actions: Actions, erasure: Erasure) -> Redacted | None:
    if (held := _unsealed(actions, erasure)) is None:
        return None
    # Those that wait their turn must still find their own copies whole.
    others = (
        _unsealed(actions, each) for each in db.find(Erasure, channel_id=erasure.channel_id) if each.id != erasure.id
    )
    waiting = [text for other in others if other for text in other["texts"]]
    return Redacted(Copies(held["texts"], [*texts_around(db, erasure, held["texts"]), *waiting]), held["files"])


def _unsealed(actions: Actions, erasure: Erasure) -> dict[str, Any] | None:
    if erasure.sealed_text is None:
        return None
    try:
        held: dict[str, Any] = json.loads(actions.vault.unseal(erasure.sealed_text))
    except Unavailable:
        log.error("The secret key has changed, so copies of a message redacted in #%s stay", erasure.channel)
        return None
    return held
