"""Counts the turns that no human asked for, and holds those that are past their channel's allowance.

A channel shares one allowance with its tasks and threads. A turn is counted once, when it first starts, so a replay is
neither counted nor held. No lock spans them: on PostgreSQL, those that start turns at once can each take the last one.
"""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.inbox import alert, humans_to_alert
from orchestra.core.turns.states import Trigger
from orchestra.core.turns.unattended import must_hold_unattended
from orchestra.queries.channels.ancestors import is_thread, root_of
from orchestra.queries.spending.held_work import is_alerted_elsewhere, is_any_held
from orchestra.queries.spending.unattended import unattended_starts
from orchestra.schemas import events
from orchestra.store.tables import Turn, UnattendedStart


def hold_past_allowance(locked: LockedChannel, queued: list[Turn]) -> list[Turn]:
    """Holds the unattended ones among these queued turns if the allowance is used up, and returns the other turns."""
    if not (waiting := [turn for turn in queued if _is_yet_to_count(turn)]):
        return queued
    root, is_announced = root_of(locked.db, locked.channel), bool(locked.unfinished(held_unattended=True))
    others_are_held = is_any_held(locked.db, locked.channel, "unattended")
    started, limit = unattended_starts(locked.db, root, locked.now), root.max_unattended_turns
    if not must_hold_unattended(started, limit, others_are_held=others_are_held):
        return queued
    for turn in waiting:
        locked.move(turn, Trigger.HOLD, held_unattended=True, awaits_host=False)
        locked.emit(events.UnattendedHeld(turn_id=turn.id, agent=turn.agent, chain=turn.chain_id, limit=limit))
    if not is_announced:
        _announce_hold(locked, waiting[0], limit)
    return [turn for turn in queued if turn not in waiting]


def count_start(locked: LockedChannel, turn: Turn) -> None:
    """Counts a turn that is about to start toward the allowance, if it is unattended and has not started before."""
    if _is_yet_to_count(turn):
        root = root_of(locked.db, locked.channel)
        locked.db.insert(UnattendedStart, turn_id=turn.id, root_id=root.id, started_at=locked.now)


def renew_allowance(locked: LockedChannel, by: str) -> list[int]:
    """Renews the allowance that a channel uses, and releases the turns that it holds there. Returns their ids."""
    locked.db.delete(UnattendedStart, root_id=root_of(locked.db, locked.channel).id)
    held = locked.unfinished(held_unattended=True)
    released = [locked.move(turn, Trigger.RELEASE, held_unattended=False).id for turn in held]
    locked.emit(events.UnattendedContinued(by=by, released=released))
    return released


def is_allowance_used(locked: LockedChannel) -> bool:
    root = root_of(locked.db, locked.channel)
    return unattended_starts(locked.db, root, locked.now) >= root.max_unattended_turns


def _is_yet_to_count(turn: Turn) -> bool:
    return turn.unattended and turn.started_at is None


def _announce_hold(locked: LockedChannel, turn: Turn, limit: int) -> None:
    shared = ", which this task shares with the channel that opened it" if locked.channel.parent_id else ""
    shared = ", which this thread shares with its channel" if is_thread(locked.channel) else shared
    note = locked.note(
        f"Work from webhooks and schedules is held: it has used its allowance of {limit:,} "
        f"{'turn' if limit == 1 else 'turns'} in 24 hours{shared}. New posts are kept, and people still get answers. "
        "Continue lets it go on; Stop ends it.",
        turn_id=turn.id,
    )
    if not is_alerted_elsewhere(locked.db, locked.channel, "unattended"):
        alert(locked, "unattended", humans_to_alert(locked, turn.id), note)
