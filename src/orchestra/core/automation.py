"""Rules for what runs unattended: schedules, check-ins and webhooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from orchestra.core import limits
from orchestra.core.messages.routing import Participants

# What an outgoing webhook can report.
Topic = Literal["mention", "approval", "question", "task"]
WebhookFormat = Literal["json", "slack"]
DeliveryState = Literal["pending", "delivered", "failed"]

# The kinds of event, in the front lane, that can be reported under each topic.
TOPIC_OF_EVENT: dict[str, Topic] = {
    "message.posted": "mention",
    "approval.opened": "approval",
    "question.opened": "question",
    "channel.closed": "task",
    "task.closed": "task",
}
# The threads of one webhook that may have unfinished work. Further posts wake the agent in the channel itself, where
# they share turns.
BUSY_WEBHOOK_THREADS = 50

# The waits between a delivery's attempts: about a day in all.
RETRY_WAITS_S = (5, 30, 5 * 60, 30 * 60, 2 * 3600, 5 * 3600, 8 * 3600, 8 * 3600)
_LONGEST_RETRY_AFTER_S = 3600


@dataclass(frozen=True)
class LastEditor:
    """The person who last changed a schedule or webhook, with their current rights in its channel."""

    handle: str
    is_admin: bool
    is_owner: bool
    is_member: bool
    # The agents that the schedule or webhook could wake with the owner's rights, but that this person may not use.
    barred_from: Sequence[str] = ()


def why_lapsed(
    setter: LastEditor, owner: str, *, wakes: bool, has_secret: bool, is_internal: bool = False
) -> str | None:
    """Returns why a schedule or webhook may no longer run, given who set it up, or None if it still may.

    It keeps running after that person stops being the owner or an admin, unless it would give them access that they no
    longer have.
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


def agent_to_wake(participants: Participants, named: str | None, *, is_check_in: bool = False) -> str | None:
    """Returns the agent that a schedule or webhook wakes, or None if it wakes nobody.

    Work for a crew agent goes to the Secretary, as a human's message does. A check-in on a crew agent is skipped.
    """
    if named is not None and named not in participants.agents:
        return None
    if participants.secretary:
        return None if is_check_in and named not in (None, participants.secretary) else participants.secretary
    return named or participants.lead or next(iter(participants.agents), None)


def minutes_until_check_in(minutes: int, in_a_row: int) -> int | None:
    """Returns the minutes of inactivity before the next check-in, or None if there are to be no more.

    The wait doubles with each of the `in_a_row` check-ins since a human last wrote.
    """
    return minutes << in_a_row if in_a_row < limits.CHECK_INS_IN_A_ROW else None


def keeps_failing(failures_in_a_row: int) -> bool:
    """Returns whether a schedule has failed often enough to pause itself."""
    return failures_in_a_row >= limits.SCHEDULE_FAILURES_IN_A_ROW


def admit_post(owed_s: float, elapsed_s: float, weight: float = 1) -> tuple[float, float]:
    """Rate-limits an incoming webhook with a leaky bucket, whose level is the seconds that it takes to drain.

    Returns the level including this post, and the seconds that the sender must wait, which is 0 if the post is
    admitted. A clock that jumps back drains the bucket, which would otherwise stay full.
    """
    drained_s = 60 if elapsed_s < -1 else max(0, elapsed_s)
    owed_s = max(0, owed_s - drained_s) + weight * 60 / limits.WEBHOOK_POSTS_PER_MINUTE
    return owed_s, max(0, owed_s - 60)


def retry_wait(attempts: int, retry_after_s: float, chance: float) -> float | None:
    """Returns the seconds to wait after this many failed delivery attempts, or None to give up.

    `chance`, from 0 to 1, adds jitter so that deliveries that failed together are not retried together.
    """
    if attempts > len(RETRY_WAITS_S):
        return None
    return max(RETRY_WAITS_S[attempts - 1] * (0.9 + chance / 5), min(retry_after_s, _LONGEST_RETRY_AFTER_S))
