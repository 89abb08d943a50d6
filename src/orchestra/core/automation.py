"""The rules of what runs with nobody at the keyboard: schedules, check-ins and webhooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orchestra.core import limits
from orchestra.core.messages.routing import Participants

# What an outgoing webhook can report.
Topic = Literal["mention", "approval", "question", "task"]
WebhookFormat = Literal["json", "slack"]
DeliveryState = Literal["pending", "delivered", "failed"]

# The waits between a delivery's attempts: about a day in all.
RETRY_WAITS_S = (5, 30, 5 * 60, 30 * 60, 2 * 3600, 5 * 3600, 8 * 3600, 8 * 3600)
_LONGEST_RETRY_AFTER_S = 3600


@dataclass(frozen=True)
class LastEditor:
    """The person who last changed a schedule or webhook, as they stand toward its channel now."""

    handle: str
    is_admin: bool
    is_owner: bool
    is_member: bool
    # The agents that it could reach as the channel's owner, and that this person may not use.
    barred_from: Sequence[str] = ()


def why_lapsed(
    setter: LastEditor, owner: str, *, wakes: bool, has_secret: bool, is_internal: bool = False
) -> str | None:
    """Why a schedule or webhook has stopped acting for the person who set it up. None if it goes on.

    It outlasts their ownership or admin role, unless it would give them something that they no longer have.
    """
    who, remedy = f"@{setter.handle} set it up", f"@{owner} can take it over"
    if is_internal and not setter.is_admin:
        return f"{who} with an internal address, and is no longer an admin; an admin can take it over"
    if setter.is_admin or setter.is_owner:
        return None
    if has_secret and not setter.is_member:
        return f"{who} and is no longer in this channel, but may still hold its address or secret; {remedy}"
    if wakes and setter.barred_from:
        return f"{who} and may not use @{setter.barred_from[0]}, as the owner may; {remedy}"
    return None


def whom_it_wakes(participants: Participants, named: str | None, *, is_check_in: bool = False) -> str | None:
    """Work for crew goes to the Secretary, as a human's message does. A check-in on crew is no work, and is skipped."""
    if named is not None and named not in participants.agents:
        return None
    if participants.secretary:
        return None if is_check_in and named not in (None, participants.secretary) else participants.secretary
    return named or participants.lead or next(iter(participants.agents), None)


def quiet_needed(minutes: int, in_a_row: int) -> int | None:
    """The minutes of quiet before the next check-in, after so many since a human last wrote. None is never."""
    return minutes << in_a_row if in_a_row < limits.CHECK_INS_IN_A_ROW else None


def admit_post(owed_s: float, elapsed_s: float) -> tuple[float, float]:
    """A leaky bucket, measured in the seconds that it takes to drain. A clock that goes back must not keep it full.

    Returns what is owed with this post, and how long the sender must wait first: 0 if the post is admitted.
    """
    drained_s = 60 if elapsed_s < -1 else max(0, elapsed_s)
    owed_s = max(0, owed_s - drained_s) + 60 / limits.WEBHOOK_POSTS_PER_MINUTE
    return owed_s, max(0, owed_s - 60)


def retry_wait(attempts: int, retry_after_s: float, chance: float) -> float | None:
    """After so many failed attempts; None gives up. `chance`, from 0 to 1, spreads what failed together."""
    if attempts > len(RETRY_WAITS_S):
        return None
    return max(RETRY_WAITS_S[attempts - 1] * (0.9 + chance / 5), min(retry_after_s, _LONGEST_RETRY_AFTER_S))
