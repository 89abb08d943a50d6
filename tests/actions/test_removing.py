"""Plants a marker, removes it, and then looks in every column of every table."""

import asyncio
import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from orchestra.actions import attachments, calls, channels, erasing, removing, reports, reviews, schedules, todos
from orchestra.core.errors import Forbidden, NotFound, Unavailable
from orchestra.feed.directory import visits_of
from orchestra.feed.texts import PLACES
from orchestra.orchestrator import erasing as loop
from orchestra.protocol.history import Response, ToolCall
from orchestra.protocol.messages import StepReport
from orchestra.protocol.work import ActivityReport, OwnCall, PlanStep
from orchestra.schemas.automation import ScheduleSpec
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.audit import AuditEntry
from orchestra.store.columns import every_table
from orchestra.store.directory import Channel
from orchestra.store.erasures import Erasure
from orchestra.store.jobs import Job
from orchestra.store.work import HistoryEntry, Message, Turn
from support.stage import ADA, BOB, CHANNEL, HOST

MARK = "zebra"
SECRET = f'The {MARK} key is "{MARK}-é密",\n  so {MARK} it.'
DAY = 24 * 3600

# Tables that `PLACES` leaves out, and columns that it leaves as they are, by the reason for that.
HOLD_NO_CHANNEL = """installation handles humans identities tokens agents projects hosts monthly_budget push_key
    subscriptions pushes"""
HOLD_NO_TEXT = "audit chains erasures spending memberships"
GO_WITH_THE_CHANNEL = """channels workspaces attachments attachment_chunks schedules incoming_webhooks outgoing_webhooks
    deliveries"""
OUTLAST_THE_CHANNEL = "memories"
NAMES_AND_FIXED_WORDS = """agent author author_kind lane kind state role routing redacted_by humans askers usage sender
    riding handover interim effect basis decided_by key host ended_by boot_id reason model"""


def test_every_table_and_column_that_could_hold_text_is_accounted_for():
    handled = {place.table.__tablename__: place for place in PLACES}
    excused = " ".join([HOLD_NO_CHANNEL, HOLD_NO_TEXT, GO_WITH_THE_CHANNEL, OUTLAST_THE_CHANNEL]).split()
    assert set(every_table().tables) == {*handled, *excused}
    for name, place in handled.items():
        columns = every_table().tables[name].c
        texts = {
            each.name for each in columns if isinstance(getattr(each.type, "impl", each.type), sa.String | sa.JSON)
        }
        assert place.blank is None or texts <= {*place.blank, *NAMES_AND_FIXED_WORDS.split()}, name


def holding(stage, word=MARK):
    """The tables that have it anywhere, and the search index if that finds it."""

    def scan(db):
        tables = every_table().tables.items()
        found = {name for name, table in tables if word in str(db.connection.execute(table.select()).all())}
        if db.connection.dialect.name == "sqlite":
            vocabulary = "fts5vocab(main, message_index, row)"
            db.connection.exec_driver_sql(f"CREATE VIRTUAL TABLE IF NOT EXISTS temp.terms USING {vocabulary}")
        terms = "SELECT term FROM temp.terms" if db.connection.dialect.name == "sqlite" else "TABLE message_index"
        return found | ({"index"} if word in str(db.connection.exec_driver_sql(terms).all()) else set())

    return stage.actions.database.read_now(scan)


def carry_out(stage):
    """Plays the hosts too."""
    for erasure in stage.rows(Erasure):
        if erasure.host is None:
            asyncio.run(loop.erase_in_database(stage.actions, erasure))
        stage.do(erasing.finish, erasure)
    while stage.do(attachments.sweep):
        pass


def spread(stage):
    """Bob says the secret, and everyone passes it on in every way. Returns his message, with the crew still at work."""
    stage.agent("sam", permissions=["memory.write"])
    stage.agent("a", permissions=["shell"], approvals="auto")
    stage.open("sam", "a", made=("sam", "a"), mode="secretary", secretary="sam")
    stage.say("An earlier remark.")
    stage.reply("sam", "Noted.")
    stage.wait(1)
    body = f"A file about the {MARK}.\n".encode() * 3000
    file = stage.do(attachments.begin_upload, BOB, CHANNEL, f"{MARK}.txt", "text/plain", len(body), None)
    stage.do(attachments.add_chunk, file, 0, body)
    stage.do(attachments.finish_upload, file)
    message = stage.say(SECRET, by=BOB, attachments=[file.id])
    stage.say("@bob really?", reply_to=message.id)
    stage.call("sam", "read_transcript", narration=SECRET)
    for tool, argument in (("todo_add", "text"), ("set_status", "status"), ("memory_save", "text")):
        assert not stage.call("sam", tool, **{argument: SECRET}).is_error
    stage.call("sam", "dispatch", agents=["a"], instruction=f"Look into this: {SECRET}")
    stage.call("sam", "ask_human", question=SECRET, options=[SECRET])
    stage.do(reviews.add_note, ADA, CHANNEL, stage.turn("sam").id, SECRET)
    stage.call("a", "shell", command=f"echo {SECRET}", background=True)
    own = OwnCall(id="own", name=f"Run {SECRET}", arguments=json.dumps({"say": SECRET}), result=SECRET)
    plan = [PlanStep(text=SECRET, state="pending")]
    stage.do(calls.report_activity, HOST, ActivityReport(**stage.about(stage.turn("a")), call=own, plan=plan))
    thought = Response(calls=[ToolCall(id="open", name="todo_list", arguments="{}")], native=[{"thinking": SECRET}])
    stage.do(reports.report_step, HOST, StepReport(**stage.about(stage.turn("a")), response=thought))
    stage.end_job(stage.rows(Job)[0], SECRET)
    assert holding(stage) == {
        *("messages", "index", "attachments", "attachment_chunks", "history", "tool_uses", "inputs", "dispatches"),
        *("turns", "cards", "jobs", "events", "review_notes", "todos", "seats", "memories"),
    }
    return message


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(loop, "ROWS", 7)
    monkeypatch.setattr("orchestra.feed.texts._KEYS", 10)


def test_a_redaction_leaves_no_copy_and_the_work_goes_on_without_it(stage):
    message = spread(stage)
    redacted = stage.do(removing.redact, BOB, CHANNEL, message.id)
    assert (redacted.text, redacted.attachments, redacted.redacted_by) == ("", [], "bob")
    assert stage.working == []
    stage.do(removing.redact, ADA, CHANNEL, message.id)
    carry_out(stage)
    assert holding(stage) == set()
    assert [(turn.agent, turn.attempt) for turn in stage.rows(Turn, state="active")] == [("sam", 2), ("a", 2)]
    assert "An earlier remark." in stage.history("sam")
    assert stage.replies("backstage") == ["Look into this: [redacted]"]
    assert [len(stage.events("message.redacted", by=reader)) for reader in (BOB, ADA)] == [1, 2]
    assert len(stage.rows(AuditEntry, what="message.redacted", actor="bob")) == 1
    stage.finish()


def test_redacting_what_opened_a_task_takes_it_out_of_the_goal_and_the_preambles(stage):
    stage.agent("a", permissions=["tasks.create"])
    stage.open("a", made=["a"]).say("Go.")
    stage.call("a", "task_create", name="task", prompt=SECRET)
    assert {"channels", "generations"} <= holding(stage)
    stage.do(removing.redact, ADA, "task", stage.rows(Message, text=SECRET)[0].id)
    carry_out(stage)
    # What is left is the call that made it, in the other channel.
    assert holding(stage) == {"history", "tool_uses", "events"}


def test_a_turn_waits_until_its_host_has_forgotten_too(stage):
    message = stage.open("a").say(SECRET)
    stage.do(removing.redact, ADA, CHANNEL, message.id)
    for erasure in stage.rows(Erasure):
        assert stage.working == []
        stage.do(erasing.finish, erasure)
    assert (erasure.host, stage.working) == (HOST, ["a"])


def test_a_member_redacts_only_their_own_and_a_redaction_spares_what_others_wrote(stage):
    stage.open("sam", "a", mode="secretary", secretary="sam")
    earlier = stage.say("Deploy it to production.")
    stage.call("sam", "dispatch", agents=["a"], instruction="Deploy it to production.")
    stage.finish("ok")
    stage.wait(1)
    with pytest.raises(Forbidden):
        stage.do(removing.redact, BOB, CHANNEL, earlier.id)
    with pytest.raises(NotFound):
        stage.do(removing.redact, BOB, CHANNEL, stage.rows(Message, lane="backstage")[0].id)
    history = stage.rows(HistoryEntry)
    own = [stage.say(text, by=BOB) for text in ("Deploy it to production.", "ok")]
    stage.finish("ok")
    stage.say("Deploy it to production.")
    others = [each for each in stage.rows(Message) if each.author != "bob"]
    for message in own:
        stage.do(removing.redact, BOB, CHANNEL, message.id)
    carry_out(stage)
    assert stage.rows(HistoryEntry)[: len(history)] == history
    assert [each for each in stage.rows(Message) if each.author != "bob"] == others


def test_deleting_a_channel_leaves_a_tombstone_and_frees_its_name(stage):
    spread(stage)
    stage.change(goal=SECRET, context=SECRET)
    stage.restart("a")
    stage.do(schedules.create_schedule, ADA, CHANNEL, ScheduleSpec(name="daily", cron="@daily", prompt=SECRET))
    other = ChannelSpec(name="other", agents=["sam"], goal="giraffe")
    stage.do(channels.create_channel, ADA, other)
    stage.say("giraffe", channel="other")
    stage.do(todos.add_todo, ADA, "other", "giraffe")
    kept, turns = holding(stage, "giraffe"), len(stage.rows(Turn))

    with pytest.raises(Forbidden):
        stage.do(removing.delete_channel, BOB, CHANNEL)
    stage.do(removing.delete_channel, ADA, CHANNEL)
    assert [each.channel.name for each in stage.actions.database.read_now(visits_of, ADA)] == ["other"]
    with pytest.raises(NotFound):
        stage.say("Anyone?", channel=stage.rows(Channel)[0].name)
    stage.open("a", made=["a"]).say("A new start.")
    assert "a" not in stage.working
    stage.check_promises()
    # Those promises are about events, which are about to go.
    stage.check_promises = lambda: None
    carry_out(stage)
    assert holding(stage) == {"memories"}
    assert (holding(stage, "giraffe"), len(stage.rows(Turn))) == (kept, turns + 1)
    assert "A new start." in stage.prompt("a")


def test_retention_erases_old_turns_whole_at_a_quiet_moment(stage):
    spread(stage)
    stage.wait(31 * DAY)
    assert not asyncio.run(loop.expire_next(stage.actions, 30))
    stage.wait(-31 * DAY)
    stage.answer("Yes.")
    stage.finish()
    stage.wait(30 * DAY)
    stage.say("A giraffe, lately.")
    stage.finish()
    assert not asyncio.run(loop.expire_next(stage.actions, 30))
    stage.wait(DAY)
    lately = holding(stage, "giraffe")
    assert asyncio.run(loop.expire_next(stage.actions, 30))
    carry_out(stage)
    assert holding(stage) == {"todos", "seats", "memories"}
    assert holding(stage, "giraffe") == lately
    assert stage.rows(Channel)[0].erased_until.date() == (stage.now - timedelta(days=30)).date()
    stage.wait(DAY)
    assert not asyncio.run(loop.expire_next(stage.actions, 30))
    stage.say("Still there?")
    assert stage.working == ["sam"]


@pytest.mark.parametrize("first", ["The key is as follows", "ok"])
@pytest.mark.parametrize("at_once", [False, True])
def test_a_message_that_holds_a_redacted_one_stays_whole_until_it_is_redacted_too(stage, first, at_once):
    longer = f"{first}\n\n{MARK}, so use it."
    messages = [stage.open("a").say(first)]
    stage.finish()
    stage.wait(1)
    messages.append(stage.say(longer))
    stage.do(removing.redact, ADA, CHANNEL, messages[0].id)
    if not at_once:
        carry_out(stage)
        [erased, kept] = [it.content["text"] for it in stage.rows(HistoryEntry) if "<message" in it.content["text"]]
        assert "[redacted]" in erased
        assert longer in kept
    stage.do(removing.redact, ADA, CHANNEL, messages[1].id)
    carry_out(stage)
    assert holding(stage) == set()


def test_redacting_a_failure_takes_its_cause_from_the_turn(stage):
    stage.open("a").say("Go.")
    stage.reply("a", "", "failed", cause=f"the provider refused the {MARK}")
    assert "turns" in holding(stage)
    stage.do(removing.redact, ADA, CHANNEL, stage.rows(Message, author_kind="system")[-1].id)
    carry_out(stage)
    assert holding(stage) == set()


def test_a_redaction_reaches_a_memory_that_was_saved_for_an_earlier_owner(stage):
    stage.agent("a", permissions=["memory.write"])
    message = stage.open("a", made=["a"]).say(SECRET)
    stage.call("a", "memory_save", text=SECRET)
    stage.change(owner="bob")
    stage.do(removing.redact, ADA, CHANNEL, message.id)
    carry_out(stage)
    assert holding(stage) == set()


def test_retention_takes_a_note_from_a_day_on_which_nothing_else_happened(stage):
    stage.open("a").say("Go.")
    stage.finish()
    stage.wait(5 * DAY)
    stage.do(reviews.add_note, ADA, CHANNEL, stage.rows(Turn)[0].id, SECRET)
    for days in (27, 5):
        stage.wait(days * DAY)
        asyncio.run(loop.expire_next(stage.actions, 30))
        carry_out(stage)
    assert holding(stage) == set()


def test_an_erasure_that_keeps_failing_holds_up_no_other_channel(stage, monkeypatch):
    reached = asyncio.Event()

    async def erase(_, erasure):
        if erasure.channel == CHANNEL:
            raise Unavailable("it is stuck")
        reached.set()

    async def work():
        no_hosts = SimpleNamespace(is_online=lambda _: False, node=SimpleNamespace(leads=True))
        working = asyncio.create_task(loop.keep_erasing(stage.actions, no_hosts, None))
        await asyncio.wait_for(reached.wait(), 10)
        working.cancel()

    monkeypatch.setattr(loop, "erase_in_database", erase)
    monkeypatch.setattr(loop, "_RETRY_S", 0.01)
    monkeypatch.setattr(loop, "_EVERY_S", 0.01)
    stage.open("a").do(channels.create_channel, ADA, ChannelSpec(name="other", agents=["a"]))
    for name in (CHANNEL, "other"):
        stage.do(removing.redact, ADA, name, stage.say(SECRET, channel=name).id)
    asyncio.run(work())
    assert stage.rows(Erasure, channel=CHANNEL, host=None)
