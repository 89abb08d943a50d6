import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from orchestra.actions import automation, schedules
from orchestra.actions.channels.close import close_channel, reopen_channel
from orchestra.actions.context import Actions
from orchestra.actions.crew_files import apply_crew_file
from orchestra.actions.people import admin_status
from orchestra.core import limits
from orchestra.core.errors import Conflict, Forbidden, Invalid
from orchestra.orchestrator.loops.schedules_and_webhooks import Due, look, tick
from orchestra.queries import automation as automation_queries
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.crew_file import read_crew_file
from orchestra.schemas.validation_errors import validated
from orchestra.store.database import Database
from orchestra.store.tables.audit import AuditEntry
from orchestra.store.tables.automation import Schedule
from orchestra.store.tables.messages import Message
from orchestra.store.tables.turns import Chain, Turn
from support.action_harness import ADA, BOB, CHANNEL

HOUR, DAY = 3600, 24 * 3600


def add(stage, by=ADA, **fields):
    daily = {} if "quiet_minutes" in fields else {"cron": "0 9 * * *", "prompt": "Report, @bob."}
    return stage.do(schedules.create_schedule, by, CHANNEL, validated(ScheduleSpec, {"name": "daily"} | daily | fields))


def change(stage, by=ADA, **changes):
    return stage.do(schedules.update_schedule, by, CHANNEL, "daily", changes)


def after(stage, seconds):
    """Moves the clock, and returns who was woken. They answer PASS."""
    stage.wait(seconds)
    asyncio.run(tick(stage.actions))
    for agent in (woken := stage.working):
        stage.reply(agent, "PASS")
    return woken


def is_at_rest(stage):
    return stage.actions.database.read_now(look, stage.now) == Due([], [], [])


def view(stage, by=ADA):
    return stage.read(automation_queries.schedules, by=by)[0]


def test_a_schedule_prompts_its_agent_for_the_owner_in_its_time_zone(stage):
    add(stage.open("lead", "writer"), agent="writer", time_zone="Asia/Tokyo", cron="0 10 * * *")
    assert (view(stage).when, len(view(stage).next_runs)) == ("At 10:00 every day (Asia/Tokyo)", 3)
    assert after(stage, HOUR - 1) == []
    stage.wait(1)
    asyncio.run(tick(stage.actions))
    assert "Report, @bob." in stage.prompt("writer")
    [message], [chain] = stage.rows(Message), stage.rows(Chain)
    assert (message.author_kind, message.source, message.routing, chain.opener) == ("system", "daily", {}, "ada")
    assert view(stage).last_run.turn_state == "active"
    assert is_at_rest(stage)


def test_missed_runs_become_one_and_no_change_of_the_clock_repeats_it(stage):
    add(stage.open("sam"))
    assert [after(stage, seconds) for seconds in (3 * DAY + 9 * HOUR, 1, -60, 120)] == [["sam"], [], [], []]
    assert after(stage, DAY) == ["sam"]
    assert [after(stage, seconds) for seconds in (-2 * DAY, DAY, DAY, DAY)] == [[], [], [], ["sam"]]


def test_a_clock_that_was_a_year_ahead_does_not_silence_it_for_a_year(stage):
    add(stage.open("sam"))
    assert [after(stage, seconds) for seconds in (365 * DAY, DAY, -366 * DAY)] == [["sam"], ["sam"], []]
    assert after(stage, 9 * HOUR) == ["sam"]


def test_of_two_servers_that_race_one_runs_it(stage):
    schedule = add(stage.open("sam"))
    stage.wait(9 * HOUR)

    async def race(*servers: Actions):
        await asyncio.gather(*(each.do(schedules.attend, schedule.channel_id, schedule.id) for each in servers * 4))

    with closing(Database(stage.actions.database.engine)) as database:
        asyncio.run(race(stage.actions, replace(stage.actions, database=database)))
    assert (stage.turns, len(stage.rows(Message)), view(stage).last_run.skipped) == (["sam active"], 1, None)


def test_runs_do_not_pile_up_behind_slow_or_held_work(stage):
    add(stage.open("sam", "writer", max_chain_turns=1), cron="* * * * *")
    for minute in range(6):
        stage.wait(60)
        asyncio.run(tick(stage.actions))
        if minute == 2:
            stage.reply("sam", "@writer, go on.")
    assert stage.turns == ["sam completed", "writer held"]
    assert view(stage).last_run.skipped == "its last run has not ended"
    with pytest.raises(Conflict, match="has not ended"):
        stage.do(schedules.run_schedule, ADA, CHANNEL, "daily")
    stage.stop()
    assert after(stage, 60) == ["sam"]


def test_a_paused_schedule_runs_only_when_asked_and_makes_nothing_up(stage):
    add(stage.open("sam"), paused=True)
    assert after(stage, DAY) == []
    stage.do(schedules.run_schedule, ADA, CHANNEL, "daily")
    assert after(stage, 0) == ["sam"]
    change(stage, paused=False)
    assert [after(stage, 0), after(stage, 9 * HOUR)] == [[], ["sam"]]
    stage.do(automation.remove, ADA, CHANNEL, Schedule, " Daily")
    assert after(stage, DAY) == []
    deeds = [entry.what for entry in stage.rows(AuditEntry, subject="daily")]
    assert deeds == ["schedule.created", "schedule.run", "schedule.updated", "schedule.deleted"]


def test_it_rests_while_the_channel_is_closed(stage):
    add(stage.open("sam"))
    stage.do(close_channel, ADA, CHANNEL, "finished", "")
    assert after(stage, DAY) == []
    stage.wait(30 * DAY)
    assert is_at_rest(stage)
    stage.do(reopen_channel, ADA, CHANNEL)
    assert [after(stage, 0), after(stage, 9 * HOUR)] == [[], ["sam"]]


def test_the_channel_is_told_once_that_its_agent_has_left(stage):
    add(stage.open("sam", "writer"), agent="writer")
    stage.change(agents=["sam"])
    assert [after(stage, DAY), after(stage, DAY)] == [[], []]
    assert "has blocked 1 schedule" in stage.notes[0]
    assert stage.notes[1:] == ["The schedule daily did not run: @writer is not in this channel."]
    stage.change(agents=["sam", "writer"])
    assert after(stage, DAY) == ["writer"]


def test_in_secretary_mode_only_the_secretary_wakes_and_crew_get_no_check_ins(stage):
    add(stage.open("sam", "writer"), agent="writer")
    add(stage, name="nudge", quiet_minutes=5, agent="writer", prompt="Private.")
    stage.change(mode="secretary", secretary="sam")
    assert [after(stage, HOUR), after(stage, 8 * HOUR)] == [[], ["sam"]]
    nudge = stage.read(automation_queries.schedules, by=BOB)[1]
    assert (nudge.obstacle, nudge.prompt) == ("@writer is crew, and crew get no check-ins", None)
    with pytest.raises(Invalid, match="Name the Secretary"):
        add(stage, name="other", agent="writer")


def test_it_goes_on_for_the_heir_of_someone_who_is_disabled(stage):
    add(stage.open("sam", owner="bob"), by=BOB)
    stage.do(admin_status.disable, ADA, "bob")
    assert (after(stage, DAY), stage.rows(Chain)[-1].opener, view(stage).has_lapsed) == (["sam"], "ada", False)


@pytest.mark.parametrize("reached", ["in the roster", "through a task"])
def test_handing_a_channel_over_reaches_no_agent_that_only_the_new_owner_may_use(stage, reached):
    stage.agent("sam", users=["ada", "bob"], permissions=["tasks.create"] if reached == "through a task" else [])
    stage.agent("vault", users=["ada"])
    roster = ["sam", "vault"] if reached == "in the roster" else ["sam"]
    add(stage.open(*roster, made=roster, owner="bob", members=["ada", "eve"]), by=BOB)
    stage.change(by=BOB, owner="ada")
    assert after(stage, DAY) == []
    assert view(stage).has_lapsed
    change(stage, paused=False)
    assert after(stage, DAY) == ["sam"]
    stage.change(owner="eve")
    assert after(stage, DAY) == []
    assert "@eve, who is not one of @sam's users" in stage.notes[-1]


def test_only_the_owner_or_an_admin_manages_them_and_only_so_many(stage):
    stage.open("sam")
    with pytest.raises(Forbidden):
        add(stage, by=BOB)
    for fields, complaint in [({"quiet_minutes": 5, "cron": "@daily"}, "either"), ({"prompt": " "}, "needs a prompt")]:
        with pytest.raises(Invalid, match=complaint):
            add(stage, **fields)
    for number in range(limits.AUTOMATIONS):
        add(stage, name=f"s{number}")
    with pytest.raises(Conflict, match="at most 20 schedules"):
        add(stage)


def test_check_ins_slow_down_and_end_until_a_human_writes(stage):
    add(stage.open("sam"), quiet_minutes=60)
    assert [hour for hour in range(1, 20) if after(stage, HOUR)] == [1, 3, 7]
    assert stage.rows(Message) == []
    assert is_at_rest(stage)
    stage.say("@ada, I am back.", by=BOB)
    assert [after(stage, HOUR - 1), after(stage, 1)] == [[], ["sam"]]


def test_what_agents_and_schedules_post_keeps_no_check_in_alive(stage):
    add(stage.open("sam"), name="nudge", quiet_minutes=10)
    add(stage, cron="0 */2 * * *")
    for _ in range(24):
        stage.wait(HOUR / 2)
        asyncio.run(tick(stage.actions))
        while stage.working:
            stage.reply("sam", "Still here.")
    assert len(stage.rows(Turn)) == 6 + limits.CHECK_INS_IN_A_ROW


def test_a_check_in_waits_for_talk_and_work_to_end_whatever_the_clock_does(stage):
    add(stage.open("sam"), quiet_minutes=60)
    stage.wait(HOUR / 2)
    stage.say("Work on this.")
    stage.wait(2 * HOUR)
    asyncio.run(tick(stage.actions))
    stage.wait(HOUR / 2)
    stage.reply("sam", "PASS")
    assert (after(stage, HOUR - 1), len(stage.turns)) == ([], 1)
    assert [after(stage, -30 * DAY), after(stage, HOUR)] == [[], ["sam"]]


def test_a_crew_file_owns_the_schedules_that_it_made(stage):
    def apply(schedules):
        return stage.do(apply_crew_file, read_crew_file(f'[channels.room]\nagents = ["sam"]\n{schedules}'.encode()))[1:]

    add(stage.open("sam"), name="from-the-page")
    table = '[channels.room.Schedules.Daily]\nCron = "@daily"\nprompt = "Report."\n'
    assert apply(table + 'time_zone = "europe/berlin"') == ["schedule room/daily: created"]
    change(stage, paused=True)
    assert [apply(table), apply(table)] == [["schedule room/daily: updated"], ["schedule room/daily: unchanged"]]
    assert [(row.time_zone, row.paused) for row in stage.rows(Schedule, name="daily")] == [("UTC", True)]
    with pytest.raises(Invalid, match=r"channels\.room\.schedules\.daily\.agent: there is no agent 'sma'"):
        apply(table + 'agent = "sma"')
    assert apply("") == ["schedule room/daily: deleted"]
    assert [row.name for row in stage.rows(Schedule)] == ["from-the-page"]
