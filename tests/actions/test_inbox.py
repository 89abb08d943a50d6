import asyncio

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from orchestra.actions import inbox
from orchestra.actions.agents.settings import update_agent
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels import close, messages
from orchestra.actions.channels.channel_lock import entered
from orchestra.actions.people import admin_status
from orchestra.actions.turns import retry
from orchestra.core.errors import NotFound
from orchestra.orchestrator.loops.push import sweep
from orchestra.protocol.turns import Usage
from orchestra.queries.inbox.items import inbox_of, items_after, unread_after
from orchestra.store.engine import for_writing, migration_config
from orchestra.store.rows import table_of
from orchestra.store.tables.inbox import Alert, Push, PushKey, Subscription
from orchestra.store.tables.messages import Message
from support.action_harness import ADA, BOB, CHANNEL, EVE


def items(stage, by):
    return stage.actions.database.read_now(items_after, by, 0, 500).items


def kinds(stage, by):
    """The list, the page and the counts must agree."""
    found, page = items(stage, by), stage.actions.database.read_now(inbox_of, by)
    assert sorted(page.waits + page.news, key=lambda item: item.id) == found
    assert sum(each.needs_you for each in stage.actions.database.read_now(unread_after, by, 0, 500).items) == len(found)
    return [item.kind for item in found]


def counts(stage, by):
    [found] = stage.actions.database.read_now(unread_after, by, 0, 500).items
    return found.unread, found.mentions


def change(stage, table, row_id, **values):
    stage.do(lambda act: act.db.update(act.db.one(table, id=row_id), **values))


def test_messages_and_mentions_count_until_they_are_read_redacted_or_dismissed(stage):
    stage.open()
    first, _, redacted, last = (stage.say(text) for text in ("@bob one", "two", "@bob three", "@bob\n four"))
    assert (counts(stage, BOB), counts(stage, ADA), kinds(stage, BOB)) == ((4, 3), (0, 0), ["mention"] * 3)

    stage.do(messages.mark_read, BOB, CHANNEL, first.seq)
    change(stage, Message, redacted.id, text="", redacted_by="ada")
    [item] = items(stage, BOB)
    assert (item.author, item.text, item.link) == ("ada", "@bob four", f"/channels/room?at={last.seq}")
    assert counts(stage, BOB) == (3, 1)

    with pytest.raises(NotFound):
        stage.do(inbox.dismiss, ADA, item.id)
    stage.do(inbox.dismiss, BOB, item.id)
    assert (counts(stage, BOB), kinds(stage, BOB)) == ((3, 0), [])


def test_counts_stop_at_100_and_a_flood_of_mentions_hides_no_card(stage):
    stage.open("a").say("Go", by=BOB)
    stage.call("a", "ask_human", question="Which?")
    stage.do(lambda act: [messages.post_message(act, ADA, CHANNEL, f"@bob {number}") for number in range(102)])
    page, first = (stage.actions.database.read_now(*read) for read in [(inbox_of, BOB), (items_after, BOB, 0, 100)])
    assert counts(stage, BOB) == (100, 100)
    assert ([item.text for item in page.waits], page.news[0].text, page.has_older_news) == (
        ["Which?"],
        "@bob 101",
        True,
    )
    assert len(stage.actions.database.read_now(items_after, BOB, first.next, 100).items) == 3

    stage.do(inbox.dismiss_news, BOB, page.news[1].id)
    assert [item.text for item in items(stage, BOB)] == ["Which?", "@bob 101"]


def test_a_card_leaves_when_anyone_decides_it_or_its_turn_is_stopped_but_not_when_it_is_read(stage):
    stage.agent("a", permissions=["shell"])
    stage.open("a", made="a").say("Go", by=BOB)
    stage.call("a", "shell", command="make")
    stage.do(messages.mark_read, BOB, CHANNEL, 1000)
    [item] = items(stage, BOB)
    assert (item.author, item.approval.action, kinds(stage, ADA)) == ("a", "make", [])

    stage.do(approval_decisions.decide, ADA, item.approval.id, accept=False)
    stage.call("a", "ask_human", question="Why not?")
    assert kinds(stage, BOB) == ["question"]
    stage.stop()
    assert kinds(stage, BOB) == []


def test_access_is_checked_when_the_inbox_is_read(stage):
    stage.agent("sam", permissions=["shell"])
    stage.open("sam", made="sam", mode="secretary", secretary="sam", backstage="members").say("Go", by=BOB)
    stage.call("sam", "shell", command="SECRET")
    stage.say("@bob look")

    def fail_backstage(act):
        with entered(act, ADA, CHANNEL) as room:
            note = room.note("SECRET cause", lane="backstage", turn_id=room.unfinished()[0].id)
            inbox.alert(room, "failure", ["bob", "eve"], note)

    stage.do(fail_backstage)
    assert (kinds(stage, BOB), kinds(stage, EVE)) == (["approval", "mention", "failure"], [])
    stage.change(backstage="owner")
    assert kinds(stage, BOB) == ["mention"]
    stage.do(update_agent, ADA, "sam", {"approvers": ["bob"]})
    assert kinds(stage, BOB) == ["approval", "mention"]
    stage.change(members=[])
    assert kinds(stage, BOB) == []


@pytest.mark.parametrize("way", ["removed", "disabled", "demoted", "gone already"])
def test_what_waits_for_someone_who_has_lost_access_goes_to_those_who_can_release_it(stage, way):
    stage.agent("a", permissions=["shell"])
    stage.open("a", "b", "c", "d", made="a", max_chain_turns=1).say("@a @b @c go", by=BOB)
    if way == "demoted":
        stage.do(admin_status.set_admin, ADA, "bob", admin=True)
    if way in ("demoted", "gone already"):
        stage.change(members=[])
    stage.call("a", "shell", command="make")
    stage.call("b", "ask_human", question="Which?")
    stage.reply("c", "@d go")
    if way != "gone already":
        assert kinds(stage, ADA) == []
    if way == "removed":
        stage.change(members=[])
    elif way == "disabled":
        stage.do(admin_status.disable, ADA, "bob")
    elif way == "demoted":
        stage.do(admin_status.set_admin, ADA, "bob", admin=False)
    stage.change(goal="Another change adds no second item.")
    assert kinds(stage, ADA) == ["approval", "question", "held"]


def test_cards_follow_an_agents_approvers_and_a_spent_budget_the_channels_owner(stage):
    stage.agent("a", permissions=["shell"])
    stage.agent("b", runner={"kind": "model", "model": "openai:small", "api_key": "dummy"})
    stage.open("a", "b", made="ab", owner="bob", budget_tokens=100).say("@a @b go", by=BOB)
    stage.call("a", "shell", command="make")
    stage.reply("b", "Done", usage=Usage(input_tokens=200))
    stage.say("@b more", by=BOB)
    assert (kinds(stage, BOB), kinds(stage, ADA)) == (["approval", "budget"], [])
    stage.do(update_agent, ADA, "a", {"approvers": ["ada"]})
    assert kinds(stage, ADA) == ["approval"]
    stage.change(owner="ada")
    assert kinds(stage, ADA) == ["approval", "budget"]


def test_an_admin_is_asked_without_being_a_member(stage):
    stage.agent("a", permissions=["shell"], approvers=["ada"])
    stage.open("a", made="a", owner="bob").change(members=[])
    stage.say("Go", by=BOB)
    stage.call("a", "shell", command="make")
    assert (kinds(stage, ADA), counts(stage, ADA), kinds(stage, BOB)) == (["approval"], (0, 0), [])


def test_a_held_chain_is_one_item_until_it_is_continued_or_stopped(stage):
    stage.open("a", "b", max_chain_turns=1).say("@a go")
    stage.reply("a", "@b go")
    assert (kinds(stage, ADA), items(stage, ADA)[0].author) == (["held"], "b")
    stage.go_on()
    assert kinds(stage, ADA) == []
    stage.reply("b", "Done")
    assert (kinds(stage, ADA), items(stage, ADA)[0].author) == (["held"], "a")
    stage.stop()
    assert kinds(stage, ADA) == []


def test_a_failure_stays_until_it_is_retried_or_its_channel_closes_and_is_then_swept(stage):
    stage.open("a")
    for _ in range(2):
        stage.say("Go", by=BOB)
        stage.reply("a", "")
    stage.do(messages.mark_read, BOB, CHANNEL, 1000)
    first, second = items(stage, BOB)
    stage.do(retry.retry_turn, ADA, CHANNEL, first.turn_id)
    asyncio.run(sweep(stage.actions))
    assert (kinds(stage, BOB), [row.id for row in stage.rows(Alert)]) == (["failure"], [second.id])
    stage.do(close.close_channel, ADA, CHANNEL, "canceled", "")
    assert kinds(stage, BOB) == []


def test_a_budget_warns_until_that_is_read_and_once_spent_waits_until_it_is_raised(stage):
    stage.agent("a", runner={"kind": "model", "model": "openai:small", "api_key": "dummy"})
    stage.open("a", made="a", budget_tokens=100).say("Go", by=BOB)
    stage.reply("a", "Done", usage=Usage(input_tokens=90))
    assert (kinds(stage, ADA), kinds(stage, BOB)) == (["budget"], [])
    stage.do(messages.mark_read, ADA, CHANNEL, 1000)
    assert kinds(stage, ADA) == []

    stage.say("Go", by=BOB)
    stage.reply("a", "Done", usage=Usage(input_tokens=90))
    stage.say("Go", by=BOB)
    stage.do(messages.mark_read, ADA, CHANNEL, 1000)
    stage.do(inbox.dismiss_news, ADA, None)
    assert kinds(stage, ADA) == ["budget"]
    stage.change(budget_tokens=1000)
    assert kinds(stage, ADA) == []


def test_the_upgrade_alerts_those_whom_work_was_already_waiting_for(stage):
    stage.agent("a", permissions=["shell"])
    stage.agent("b", permissions=["shell"], approvers=["ada"])
    stage.open("a", "b", "c", "d", "e", made="ab", max_chain_turns=1).say("@a @b @c @d go", by=BOB)
    for agent in "ab":
        stage.call(agent, "shell", command="make")
    stage.call("c", "ask_human", question="Which?")
    stage.reply("d", "@e go")
    stage.say("@ada and @bob, look")
    before = [(kinds(stage, by), {(item.kind, item.link) for item in items(stage, by)}) for by in (ADA, BOB)]
    assert [found for found, _ in before] == [["approval"], ["approval", "question", "held", "mention"]]

    with for_writing(stage.actions.database.engine).begin() as connection:
        for table in (Alert, Push, PushKey, Subscription):
            table_of(table).drop(connection)
        with Operations.context(MigrationContext.configure(connection)):
            ScriptDirectory.from_config(migration_config(connection)).get_revision("0004").module.upgrade()
    assert [{(item.kind, item.link) for item in items(stage, by)} for by in (ADA, BOB)] == [had for _, had in before]
