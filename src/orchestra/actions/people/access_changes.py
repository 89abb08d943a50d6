"""Updates cards, inboxes, schedules and webhooks after a change of access.

Such a change is a new owner, member list or roster, a change to an agent's `users` or `approvers`, or a change in
whether someone is an admin or is disabled.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from orchestra.actions.approvals.approval_requests import decline_unattended_card
from orchestra.actions.channels.channel_lock import lock_channel, with_active_threads
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.inbox import able_to_release, alert, reassign_waiting_alerts
from orchestra.queries.approvals import pending_cards
from orchestra.queries.people.dependents import Dependents, dependents_in, dependents_of
from orchestra.store.tables import Alert


@contextmanager
def changing_access(ctx: ActionContext, channel_ids: Iterable[int]) -> Iterator[None]:
    """Tells each channel and thread what a change has blocked there, and which cards now go to the admins.

    Put it around the whole change, so that what is blocked only between two of its steps is not reported.
    The directory must be locked.
    """
    snapshots = dependents_in(ctx.db, with_active_threads(ctx, channel_ids))
    yield
    for channel_id, before in snapshots.items():
        with lock_channel(ctx, channel_id) as locked:
            after = dependents_of(locked.db, locked.channel)
            reassign_waiting_alerts(locked)
            _hand_on_cards(locked, after.left_to_admins_since(before))
            _report_blocked(locked, before, after)


def _hand_on_cards(locked: LockedChannel, newly_left: list[tuple[str, str]]) -> None:
    for card in pending_cards(locked.db, locked.id):
        if (card.agent, card.kind) not in newly_left:
            continue
        if not (admins := able_to_release(locked, card)):
            decline_unattended_card(locked, card)
            continue
        named = "approvers" if card.kind == "approval" else "users"
        nobody = f"None of the {named} of @{card.agent} is left in this channel"
        locked.note(f"{nobody}, so its {card.kind} goes to the admins.")
        # Whoever was alerted may have dismissed the inbox item, in which case `reassign_waiting_alerts` alerted nobody.
        if locked.db.first(Alert, channel_id=locked.id, card_id=card.id) is None:
            alert(locked, card.kind, admins, card)


def _report_blocked(locked: LockedChannel, before: Dependents, after: Dependents) -> None:
    """Posts a note about newly blocked schedules and webhooks.

    It gives only counts, since members may not see a channel's webhooks.
    """
    if counts := Counter(kind.noun for kind, _, _ in after.blocked_since(before)):
        what = " and ".join(f"{count} {noun}{'s' if count > 1 else ''}" for noun, count in counts.items())
        text = f"A change of settings or access has blocked {what}. The owner sees why under Schedules and webhooks."
        alert(locked, "automation", [locked.channel.owner], locked.note(text))
