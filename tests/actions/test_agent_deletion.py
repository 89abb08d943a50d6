import pytest
import sqlalchemy as sa

from orchestra.actions import schedules
from orchestra.actions.agents.deletion import delete_agent, finish_home_removal
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels import notes
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.people import accounts
from orchestra.actions.webhooks import incoming
from orchestra.core.errors import Conflict, Forbidden, NotFound
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.queries import directory
from orchestra.queries.agent_deletion import ChannelEffect, preview_deletion
from orchestra.queries.channels.messages import messages_after
from orchestra.queries.hosts import pools
from orchestra.schemas.automation import IncomingSpec, ScheduleSpec
from orchestra.schemas.specs import HumanSpec
from orchestra.store.tables import (
    Agent,
    Card,
    Dispatch,
    Grant,
    HomeRemoval,
    IncomingWebhook,
    Job,
    Memory,
    Message,
    Schedule,
    Spending,
    Table,
    Turn,
)
from support.action_harness import ADA, BOB, CHANNEL

MODEL = {"kind": "model", "model": "openai:m", "api_key": "dummy-key"}


def delete(harness, handle="grace"):
    harness.do(delete_agent, ADA, handle)


def clear_homes(harness):
    for removal in harness.rows(HomeRemoval):
        harness.do(finish_home_removal, removal)


@pytest.fixture
def worked(harness):
    """Grace has replied and has a memory, a grant, a job and a card that waits. She has asked Sam for something."""
    servers = {"wiki": {"url": "https://wiki.example.com", "headers": {"Key": "dummy-header"}}}
    harness.agent("grace", runner=MODEL, mcp_servers=servers, permissions=["shell"], persona="Be brief.", host="local")
    harness.open("grace", "sam", made=["grace"], lead="grace")
    harness.do(notes.add_memory, ADA, "grace", "The launch is on Friday.")
    harness.say("@grace the password is swordfish")
    harness.call("grace", "todo_add", text="Build it")
    job = harness.ask_for("grace", "shell", command="make", background=True)
    harness.submit("grace", job)
    harness.do(approval_decisions.decide, ADA, harness.rows(Card, state="pending")[0].id, accept=True, remember=True)
    harness.submit("grace", job)
    harness.reply("grace", "@sam please check.")
    harness.say("@grace and clean up")
    harness.submit("grace", harness.ask_for("grace", "shell", command="rm -r build"))
    assert all(harness.rows(table) for table in (Grant, Job, Memory, Spending))
    return harness


def test_its_work_stops_and_that_of_others_goes_on(worked):
    delete(worked)
    assert worked.turns == ["grace~1 completed", "sam active", "grace~1 aborted"]
    assert (worked.rows(Job)[0].state, worked.rows(Card, state="pending")) == ("stopped", [])
    assert worked.notes[-1] == "@ada deleted the agent @grace."
    channel = worked.read(directory.channel_view)
    assert (channel.agents, channel.lead) == (["sam"], None)
    worked.reply("sam", "Checked.")
    assert worked.working == []


def test_no_row_but_the_audit_logs_still_names_its_handle_and_its_secrets_are_gone(worked):
    spent = [row.requests for row in worked.rows(Spending)]
    delete(worked)
    with worked.actions.database.engine.connect() as connection:
        naming = {
            f"{table.name}.{name}"
            for table in Table.metadata.sorted_tables
            for row in connection.execute(sa.select(table)).mappings()
            for name, value in row.items()
            if "'grace'" in repr(value)
        }
    # Whom a message woke is only ever the answer to posting it.
    assert naming <= {"audit.subject", "audit.detail", "messages.routing"}
    assert "gAAAA" not in repr(worked.rows(Agent))
    assert worked.rows(Memory) == worked.rows(Grant) == []
    assert [row.requests for row in worked.rows(Spending)] == spent
    read = worked.actions.database.read_now
    assert [agent.handle for agent in read(directory.agents, ADA)] == read(pools)[0].agents == ["sam"]


def test_a_human_who_takes_the_handle_does_not_get_its_messages(worked):
    delete(worked)
    worked.do(accounts.add_human, OPERATOR, HumanSpec(handle="grace"))
    worked.change(members=["grace"])
    [reply] = worked.rows(Message, author_kind="agent")
    with pytest.raises(Forbidden):
        worked.do(redact_message, Caller("grace", admin=False), CHANNEL, reply.id)
    worked.say("Hello.", by=Caller("grace", admin=False))
    shown = [each.model_dump() for each in worked.read(messages_after, "front", 0, 100).items]
    assert [(each["author_kind"], each["author_deleted"]) for each in shown if each["author"] == "grace"] == [
        ("agent", True),
        ("human", False),
    ]


def test_an_agent_that_takes_the_handle_starts_with_nothing_once_the_old_home_is_gone(worked):
    delete(worked)
    worked.agent("grace", runner=MODEL, permissions=["shell"])
    worked.change(agents=["grace", "sam"])
    # Sam's answer was owed to the agent that is gone.
    worked.reply("sam", "Checked.")
    assert worked.rows(Turn, agent="grace") == []
    worked.say("@grace hello")
    assert worked.working == []
    clear_homes(worked)
    assert worked.turn("grace").generation == 1
    assert "was stopped by" not in worked.history("grace")
    worked.submit("grace", worked.ask_for("grace", "shell", command="make"))
    assert len(worked.rows(Card, state="pending")) == 1
    delete(worked)
    assert {turn.agent for turn in worked.rows(Turn)} == {"grace~1", "grace~2", "sam"}


def test_the_preview_names_what_would_stop_and_go(worked):
    worked.do(schedules.create_schedule, ADA, CHANNEL, ScheduleSpec(name="idle", quiet_minutes=5, agent="grace"))
    preview = worked.actions.database.read_now(preview_deletion, ADA, "@Grace")
    assert (preview.memories, preview.grants, preview.blocking) == (1, 1, [])
    assert preview.channels == [ChannelEffect(CHANNEL, True, False, False, "sam", 1, 1, 1, ["idle"], [])]


def test_its_schedules_pause_and_its_webhooks_wake_nobody(harness):
    harness.open("sam", "grace")
    daily = ScheduleSpec(name="daily", cron="@daily", prompt="Deploy.", agent="grace")
    harness.do(schedules.create_schedule, ADA, CHANNEL, daily)
    harness.do(incoming.create_incoming, ADA, CHANNEL, IncomingSpec(name="alerts", wakes="grace"))
    harness.change(agents=["sam"])
    delete(harness)
    [schedule], [webhook] = harness.rows(Schedule), harness.rows(IncomingWebhook)
    assert (schedule.paused, schedule.agent, schedule.due_at, webhook.wakes) == (True, None, None, None)
    assert "The schedule daily is paused. The webhook alerts still posts" in harness.notes[-1]


def test_a_secretary_hears_that_its_crew_agent_is_gone_and_cannot_itself_be_deleted_while_it_has_a_crew(harness):
    harness.open("sam", "grace", mode="secretary", secretary="sam")
    harness.say("go")
    harness.call("sam", "dispatch", agents=["grace"], instruction="Build it.")
    harness.reply("sam", "On it.")
    with pytest.raises(Conflict, match="@sam is the Secretary of #room"):
        delete(harness, "sam")
    delete(harness)
    assert (harness.rows(Dispatch)[0].state, "grace was removed" in harness.prompt("sam")) == ("failed", True)
    assert harness.rows(Message, lane="backstage")[0].routing["recipients"] == ["grace~1"]
    delete(harness, "sam")
    channel = harness.read(directory.channel_view)
    assert (channel.agents, channel.mode, channel.secretary) == ([], "open", None)
    harness.say("Anyone?")
    assert harness.working == []


def test_an_agent_that_worked_in_a_deleted_channel_can_be_deleted(worked):
    worked.do(delete_channel, ADA, CHANNEL)
    delete(worked)
    assert "grace" not in {row.agent for row in worked.rows(Spending)}


def test_only_an_admin_deletes_an_agent_and_only_once(harness):
    harness.agent("grace")
    with pytest.raises(Forbidden):
        harness.do(delete_agent, BOB, "grace")
    delete(harness)
    for handle in ("grace", "grace~1", "bob"):
        with pytest.raises(NotFound):
            delete(harness, handle)


def test_a_schedule_that_only_mentions_it_pauses_too(harness):
    harness.open("grace", "sam")
    for name, prompt in (("hers", "@Grace go"), ("anyones", "Go")):
        harness.do(schedules.create_schedule, ADA, CHANNEL, ScheduleSpec(name=name, cron="@daily", prompt=prompt))
    delete(harness)
    assert [schedule.paused for schedule in harness.rows(Schedule)] == [True, False]
