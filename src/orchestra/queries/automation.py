"""Reads schedules and webhooks. Members see a channel's schedules; its webhooks are for those who manage it."""

from datetime import datetime
from itertools import islice
from typing import Any, TypeGuard, TypeVar

from orchestra.core.automation import LastEditor, agent_to_wake, keeps_failing, why_lapsed
from orchestra.core.errors import NotFound
from orchestra.core.messages.routing import Participants
from orchestra.core.names import CHANNEL_NAME, tidy_channel_name
from orchestra.core.people.permissions import OPERATOR, may_use
from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.ancestors import home_id, home_of, is_thread
from orchestra.queries.directory import roster_of, secretary_of
from orchestra.schemas.automation import RunView, ScheduleView
from orchestra.schemas.cron import describe_cron, runs_after
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Human, IncomingWebhook, Membership, OutgoingWebhook, Schedule, Turn
from orchestra.store.tables.automation import Automation

A = TypeVar("A", bound=Automation)
KINDS: tuple[type[Automation], ...] = (Schedule, IncomingWebhook, OutgoingWebhook)


def named(db: Reader, kind: type[A], channel: Channel, typed: str) -> A:
    name = tidy_channel_name(typed)
    if CHANNEL_NAME.fullmatch(name) and (row := db.first(kind, channel_id=channel.id, name=name)):
        return row
    raise NotFound(f"there is no {kind.noun} {name[:70]!r} in this channel")


def lapse_of(db: Reader, channel: Channel, row: Automation) -> str | None:
    """Returns why a schedule or webhook has lapsed, or None if it has not.

    It lapses when its last editor loses the access that it needs, and then someone else must take it over.
    """
    if row.set_by == OPERATOR.handle:
        return None
    human = db.one(Human, handle=row.set_by)
    is_owner = human.handle == channel.owner
    is_member = (
        not human.disabled_at and db.first(Membership, channel_id=home_id(channel), human=human.handle) is not None
    )
    wakes = _is(row, Schedule) or (_is(row, IncomingWebhook) and row.wakes is not None)
    barred = () if human.admin or is_owner or not wakes else _only_for_the_owner(db, channel, human.handle)
    return why_lapsed(
        LastEditor(human.handle, human.admin, is_owner, is_member, barred),
        channel.owner,
        wakes=wakes,
        has_secret=not _is(row, Schedule),
        is_internal=_is(row, OutgoingWebhook) and row.is_internal,
    )


def _only_for_the_owner(db: Reader, channel: Channel, human: str) -> list[str]:
    """Lists the agents within the channel's reach that its owner may use and this human may not.

    If an agent on the roster can open tasks, every agent is within reach, because a task can include any of them.
    """
    agents = roster_of(db, channel.id)
    if any("tasks.create" in agent.permissions for agent in agents):
        agents = db.find(Agent)
    return [each.handle for each in agents if may_use(channel.owner, each.users) and not may_use(human, each.users)]


def obstacle_of(db: Reader, channel: Channel, row: Automation) -> str | None:
    """Returns why a schedule or webhook cannot work at present, or None if it can."""
    if _is(row, Schedule):
        return target_of(db, channel, row, row.agent, is_check_in=not row.cron)[1]
    if not _is(row, IncomingWebhook):
        return lapse_of(db, channel, row)
    # A post reopens a resolved thread.
    channel = home_of(db, channel)
    if row.wakes:
        return target_of(db, channel, row, row.wakes)[1]
    return lapse_of(db, channel, row) if channel.status == "open" else f"the channel is {channel.status}"


def target_of(
    db: Reader, channel: Channel, row: Automation, agent: str | None, *, is_check_in: bool = False
) -> tuple[str, None] | tuple[None, str]:
    """Returns (agent, None) for the agent that a schedule or webhook would wake now, or else (None, reason)."""
    if channel.status != "open":
        return None, "the thread is resolved" if is_thread(channel) else f"the channel is {channel.status}"
    if lapse := lapse_of(db, channel, row):
        return None, lapse
    roster = {each.handle: each for each in roster_of(db, channel.id)}
    participants = Participants(tuple(roster), (), secretary_of(channel), channel.lead)
    if (woken := agent_to_wake(participants, agent, is_check_in=is_check_in)) is None:
        if agent in roster:
            return None, f"@{agent} is crew, and crew get no check-ins"
        return None, f"@{agent} is not in this channel" if agent else "this channel has no agents"
    if not may_use(channel.owner, roster[woken].users):
        return None, f"it acts for the owner, @{channel.owner}, who is not one of @{woken}'s users"
    return woken, None


def when_of(schedule: Schedule) -> str:
    if schedule.cron:
        return f"{describe_cron(schedule.cron)} ({schedule.time_zone})"
    return f"After {format_minutes(schedule.quiet_minutes or 0)} of quiet"


def format_minutes(minutes: int) -> str:
    parts = zip((minutes // 1440, minutes // 60 % 24, minutes % 60), ("day", "hour", "minute"), strict=True)
    return " ".join(f"{number} {unit}{'s' if number > 1 else ''}" for number, unit in parts if number) or "a moment"


def schedules(db: Reader, access: ChannelAccess) -> list[ScheduleView]:
    return [schedule_view(db, access, row) for row in db.find(Schedule, channel_id=access.channel.id)]


def schedule_view(db: Reader, access: ChannelAccess, row: Schedule) -> ScheduleView:
    is_hidden = not row.cron and access.channel.mode == "secretary" and not access.reads_backstage
    turn = db.first(Turn, id=row.turn_id) if row.turn_id and not row.skipped else None
    ran_in = turn and db.first(Channel, id=turn.channel_id, parent_id=row.channel_id, deleted_at=None)
    if turn and not (ran_in or turn.channel_id == row.channel_id):
        # Its thread was deleted.
        turn = None
    return ScheduleView(
        **common_fields(db, access, row, "cron", "time_zone", "quiet_minutes", "agent", "thread"),
        obstacle=obstacle_of(db, access.channel, row),
        prompt=None if is_hidden else row.prompt,
        when=when_of(row),
        next_runs=_next_runs(row) if access.channel.status == "open" else [],
        last_run=row.ran_at
        and RunView(
            at=row.ran_at,
            skipped=row.skipped,
            turn_id=turn and turn.id,
            turn_state=turn and turn.state,
            thread=ran_in.name if ran_in else None,
        ),
        paused_by_failures=row.paused and keeps_failing(row.failures),
    )


def _is(row: Automation, kind: type[A]) -> TypeGuard[A]:
    """Whether a row belongs to this table. Rows are named tuples, so `isinstance` cannot tell."""
    return getattr(row, "__model__", None) is kind


def _next_runs(row: Schedule) -> list[datetime]:
    if row.due_at is None:
        return []
    return [row.due_at, *(islice(runs_after(row.cron, row.time_zone, row.due_at), 2) if row.cron else ())]


def common_fields(db: Reader, access: ChannelAccess, row: Automation, *names: str) -> dict[str, Any]:
    has_lapsed = lapse_of(db, access.channel, row) is not None
    derived = {"has_lapsed": has_lapsed, "from_file": bool(row.applied)}
    return derived | {name: getattr(row, name) for name in ("name", "paused", "set_by", *names)}
