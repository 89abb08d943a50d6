import asyncio
from contextlib import closing
from dataclasses import replace

import pytest

from orchestra.actions import automation, schedules
from orchestra.actions.channels.close import close_channel, reopen_channel
from orchestra.actions.context import Actions
from orchestra.actions.crew_files import apply_crew_file
from orchestra.actions.people import admin_status
from orchestra.actions.turns.retry import retry_turn
from orchestra.core import limits
from orchestra.core.errors import Conflict, Forbidden, Invalid
from orchestra.orchestrator.loops.schedules_and_webhooks import DueAutomation, find_due_automation, tick
from orchestra.queries import automation as automation_queries
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.crew_file import read_crew_file
from orchestra.schemas.validation_errors import validated
from orchestra.store.database import Database
from orchestra.store.tables import Alert, AuditEntry, Chain, Message, Schedule, Turn
from support.action_harness import ADA, BOB, CHANNEL

HOUR, DAY = 3600, 24 * 3600


def add(harness, by=ADA, **fields):
    daily = {} if "quiet_minutes" in fields else {"cron": "0 9 * * *", "prompt": "Report, @bob."}
    return harness.do(
        schedules.create_schedule, by, CHANNEL, validated(ScheduleSpec, {"name": "daily"} | daily | fields)
    )


def change(harness, by=ADA, **changes):
    return harness.do(schedules.update_schedule, by, CHANNEL, "daily", changes)


def after(harness, seconds):
    """Moves the clock, and returns who was woken. They answer PASS."""
    harness.wait(seconds)
    asyncio.run(tick(harness.actions))
    for agent in (woken := harness.working):
        harness.reply(agent, "PASS")
    return woken


def is_at_rest(harness):
    return harness.actions.database.read_now(find_due_automation, harness.now) == DueAutomation([], [], [])


def view(harness, by=ADA):
    return harness.read(automation_queries.schedules, by=by)[0]


def test_a_schedule_prompts_its_agent_for_the_owner_in_its_time_zone(harness):
    add(harness.open("lead", "writer"), agent="writer", time_zone="Asia/Tokyo", cron="0 10 * * *")
    assert (view(harness).when, len(view(harness).next_runs)) == ("At 10:00 every day (Asia/Tokyo)", 3)
    assert after(harness, HOUR - 1) == []
    harness.wait(1)
    asyncio.run(tick(harness.actions))
    assert "Report, @bob." in harness.prompt("writer")
    [message], [chain] = harness.rows(Message), harness.rows(Chain)
    assert (message.author_kind, message.source, message.routing, chain.opener) == ("system", "daily", {}, "ada")
    assert view(harness).last_run.turn_state == "active"
    assert is_at_rest(harness)


def test_a_run_is_told_when_the_last_one_was_and_whether_it_finished(harness):
    add(harness.open("sam"))
    told = []
    for seconds, is_stopped in ((9 * HOUR, False), (DAY, True), (DAY, False)):
        harness.wait(seconds)
        asyncio.run(tick(harness.actions))
        told.append(harness.prompt("sam"))
        if is_stopped:
            harness.stop()
        harness.finish()
    assert "this is its first run" in told[0]
    assert "its last run was at Tue 2030-01-01 09:00 UTC" in told[1] and "did not finish" not in told[1]
    assert "its last run was at Wed 2030-01-02 09:00 UTC, and did not finish" in told[2]


def test_missed_runs_become_one_and_no_change_of_the_clock_repeats_it(harness):
    add(harness.open("sam"))
    assert [after(harness, seconds) for seconds in (3 * DAY + 9 * HOUR, 1, -60, 120)] == [["sam"], [], [], []]
    assert after(harness, DAY) == ["sam"]
    assert [after(harness, seconds) for seconds in (-2 * DAY, DAY, DAY, DAY)] == [[], [], [], ["sam"]]


def test_a_clock_that_was_a_year_ahead_does_not_silence_it_for_a_year(harness):
    add(harness.open("sam"))
    assert [after(harness, seconds) for seconds in (365 * DAY, DAY, -366 * DAY)] == [["sam"], ["sam"], []]
    assert after(harness, 9 * HOUR) == ["sam"]


def test_of_two_servers_that_race_one_runs_it(harness):
    schedule = add(harness.open("sam"))
    harness.wait(9 * HOUR)

    async def race(*servers: Actions):
        await asyncio.gather(
            *(each.do(schedules.run_schedule_if_due, schedule.channel_id, schedule.id) for each in servers * 4)
        )

    with closing(Database(harness.actions.database.engine)) as database:
        asyncio.run(race(harness.actions, replace(harness.actions, database=database)))
    assert (harness.turns, len(harness.rows(Message)), view(harness).last_run.skipped) == (["sam active"], 1, None)


def test_runs_do_not_pile_up_behind_slow_or_held_work(harness):
    add(harness.open("sam", "writer", max_chain_turns=1), cron="* * * * *")
    for minute in range(6):
        harness.wait(60)
        asyncio.run(tick(harness.actions))
        if minute == 2:
            harness.reply("sam", "@writer, go on.")
    assert harness.turns == ["sam completed", "writer held"]
    assert view(harness).last_run.skipped == "its last run has not ended"
    with pytest.raises(Conflict, match="has not ended"):
        harness.do(schedules.run_schedule, ADA, CHANNEL, "daily")
    harness.stop()
    assert after(harness, 60) == ["sam"]


def test_a_paused_schedule_runs_only_when_asked_and_makes_nothing_up(harness):
    add(harness.open("sam"), paused=True)
    assert after(harness, DAY) == []
    harness.do(schedules.run_schedule, ADA, CHANNEL, "daily")
    assert after(harness, 0) == ["sam"]
    change(harness, paused=False)
    assert [after(harness, 0), after(harness, 9 * HOUR)] == [[], ["sam"]]
    harness.do(automation.remove, ADA, CHANNEL, Schedule, " Daily")
    assert after(harness, DAY) == []
    deeds = [entry.what for entry in harness.rows(AuditEntry, subject="daily")]
    assert deeds == ["schedule.created", "schedule.run", "schedule.updated", "schedule.deleted"]


def test_it_rests_while_the_channel_is_closed(harness):
    add(harness.open("sam"))
    harness.do(close_channel, ADA, CHANNEL, "finished", "")
    assert after(harness, DAY) == []
    harness.wait(30 * DAY)
    assert is_at_rest(harness)
    harness.do(reopen_channel, ADA, CHANNEL)
    assert [after(harness, 0), after(harness, 9 * HOUR)] == [[], ["sam"]]


def test_the_channel_is_told_once_that_its_agent_has_left(harness):
    add(harness.open("sam", "writer"), agent="writer")
    harness.change(agents=["sam"])
    assert [after(harness, DAY), after(harness, DAY)] == [[], []]
    assert "has blocked 1 schedule" in harness.notes[0]
    assert harness.notes[1:] == ["The schedule daily did not run: @writer is not in this channel."]
    harness.change(agents=["sam", "writer"])
    assert after(harness, DAY) == ["writer"]


def test_in_secretary_mode_only_the_secretary_wakes_and_crew_get_no_check_ins(harness):
    add(harness.open("sam", "writer"), agent="writer")
    add(harness, name="nudge", quiet_minutes=5, agent="writer", prompt="Private.")
    harness.change(mode="secretary", secretary="sam")
    assert [after(harness, HOUR), after(harness, 8 * HOUR)] == [[], ["sam"]]
    nudge = harness.read(automation_queries.schedules, by=BOB)[1]
    assert (nudge.obstacle, nudge.prompt) == ("@writer is crew, and crew get no check-ins", None)
    with pytest.raises(Invalid, match="Name the Secretary"):
        add(harness, name="other", agent="writer")


def test_it_goes_on_for_the_heir_of_someone_who_is_disabled(harness):
    add(harness.open("sam", owner="bob"), by=BOB)
    harness.do(admin_status.disable, ADA, "bob")
    assert (after(harness, DAY), harness.rows(Chain)[-1].opener, view(harness).has_lapsed) == (["sam"], "ada", False)


@pytest.mark.parametrize("reached", ["in the roster", "through a task"])
def test_handing_a_channel_over_reaches_no_agent_that_only_the_new_owner_may_use(harness, reached):
    harness.agent("sam", users=["ada", "bob"], permissions=["tasks.create"] if reached == "through a task" else [])
    harness.agent("vault", users=["ada"])
    roster = ["sam", "vault"] if reached == "in the roster" else ["sam"]
    add(harness.open(*roster, made=roster, owner="bob", members=["ada", "eve"]), by=BOB)
    harness.change(by=BOB, owner="ada")
    assert after(harness, DAY) == []
    assert view(harness).has_lapsed
    change(harness, paused=False)
    assert after(harness, DAY) == ["sam"]
    harness.change(owner="eve")
    assert after(harness, DAY) == []
    assert "@eve, who is not one of @sam's users" in harness.notes[-1]


def test_only_the_owner_or_an_admin_manages_them_and_only_so_many(harness):
    harness.open("sam")
    with pytest.raises(Forbidden):
        add(harness, by=BOB)
    for fields, complaint in [({"quiet_minutes": 5, "cron": "@daily"}, "either"), ({"prompt": " "}, "needs a prompt")]:
        with pytest.raises(Invalid, match=complaint):
            add(harness, **fields)
    for number in range(limits.AUTOMATIONS):
        add(harness, name=f"s{number}")
    with pytest.raises(Conflict, match="at most 20 schedules"):
        add(harness)


def test_check_ins_slow_down_and_end_until_a_human_writes(harness):
    add(harness.open("sam"), quiet_minutes=60)
    assert [hour for hour in range(1, 20) if after(harness, HOUR)] == [1, 3, 7]
    assert harness.rows(Message) == []
    assert is_at_rest(harness)
    harness.say("@ada, I am back.", by=BOB)
    assert [after(harness, HOUR - 1), after(harness, 1)] == [[], ["sam"]]


def test_what_agents_and_schedules_post_keeps_no_check_in_alive(harness):
    add(harness.open("sam"), name="nudge", quiet_minutes=10)
    add(harness, cron="0 */2 * * *")
    for _ in range(24):
        harness.wait(HOUR / 2)
        asyncio.run(tick(harness.actions))
        while harness.working:
            harness.reply("sam", "Still here.")
    assert len(harness.rows(Turn)) == 6 + limits.CHECK_INS_IN_A_ROW


def test_a_check_in_waits_for_talk_and_work_to_end_whatever_the_clock_does(harness):
    add(harness.open("sam"), quiet_minutes=60)
    harness.wait(HOUR / 2)
    harness.say("Work on this.")
    harness.wait(2 * HOUR)
    asyncio.run(tick(harness.actions))
    harness.wait(HOUR / 2)
    harness.reply("sam", "PASS")
    assert (after(harness, HOUR - 1), len(harness.turns)) == ([], 1)
    assert [after(harness, -30 * DAY), after(harness, HOUR)] == [[], ["sam"]]


def test_a_crew_file_owns_the_schedules_that_it_made(harness):
    def apply(schedules):
        return harness.do(apply_crew_file, read_crew_file(f'[channels.room]\nagents = ["sam"]\n{schedules}'.encode()))[
            1:
        ]

    add(harness.open("sam"), name="from-the-page")
    table = '[channels.room.Schedules.Daily]\nCron = "@daily"\nprompt = "Report."\n'
    assert apply(table + 'time_zone = "europe/berlin"') == ["schedule room/daily: created"]
    change(harness, paused=True)
    assert [apply(table), apply(table)] == [["schedule room/daily: updated"], ["schedule room/daily: unchanged"]]
    assert [(row.time_zone, row.paused) for row in harness.rows(Schedule, name="daily")] == [("UTC", True)]
    with pytest.raises(Invalid, match=r"channels\.room\.schedules\.daily\.agent: there is no agent 'sma'"):
        apply(table + 'agent = "sma"')
    assert apply("") == ["schedule room/daily: deleted"]
    assert [row.name for row in harness.rows(Schedule)] == ["from-the-page"]


def run_and(harness, *outcomes):
    """Lets the daily schedule run once for each outcome."""
    for outcome in outcomes:
        harness.wait(DAY)
        asyncio.run(tick(harness.actions))
        harness.reply("a", "PASS", outcome=outcome, cause="The key was refused")


def test_a_schedule_that_keeps_failing_pauses_itself_and_tells_the_owner(harness):
    add(harness.open("a"))
    run_and(harness, "failed", "failed", "failed")
    assert (view(harness).paused, view(harness).paused_by_failures, view(harness).next_runs) == (True, True, [])
    assert harness.notes[-1] == "The schedule daily is paused, because its last 3 runs failed. @ada can resume it."
    assert [each.human for each in harness.rows(Alert, kind="automation")] == ["ada"]
    assert after(harness, DAY) == []

    change(harness, paused=False)
    run_and(harness, "failed", "failed")
    assert not view(harness).paused


def test_a_run_or_a_retry_that_goes_well_resets_the_count_of_failures(harness):
    add(harness.open("a"))
    run_and(harness, "failed", "failed", "done", "failed", "failed")
    harness.do(retry_turn, ADA, CHANNEL, view(harness).last_run.turn_id)
    harness.finish()
    run_and(harness, "failed", "failed")
    assert not view(harness).paused
