import asyncio

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from orchestra.actions import inbox
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels import close, messages
from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.people import admin_status
from orchestra.actions.turns import retry
from orchestra.core.errors import NotFound
from orchestra.orchestrator.loops.push import sweep
from orchestra.protocol.turns import Usage
from orchestra.queries.inbox.items import inbox_of, items_after, unread_after
from orchestra.store.engine import for_writing, migration_config
from orchestra.store.tables import Alert, Message, Push, PushKey, Subscription, table_of
from support.action_harness import ADA, BOB, CHANNEL, EVE, update_agent


def items(harness, by):
    return harness.actions.database.read_now(items_after, by, 0, 500).items


def kinds(harness, by):
    """The list, the page and the counts must agree."""
    found, page = items(harness, by), harness.actions.database.read_now(inbox_of, by)
    assert sorted(page.waits + page.news, key=lambda item: item.id) == found
    assert sum(each.needs_you for each in harness.actions.database.read_now(unread_after, by, 0, 500).items) == len(
        found
    )
    return [item.kind for item in found]


def counts(harness, by):
    [found] = harness.actions.database.read_now(unread_after, by, 0, 500).items
    return found.unread, found.mentions


def change(harness, table, row_id, **values):
    harness.do(lambda ctx: ctx.db.update(ctx.db.one(table, id=row_id), **values))


def test_messages_and_mentions_count_until_they_are_read_redacted_or_dismissed(harness):
    harness.open()
    first, _, redacted, last = (harness.say(text) for text in ("@bob one", "two", "@bob three", "@bob\n four"))
    assert (counts(harness, BOB), counts(harness, ADA), kinds(harness, BOB)) == ((4, 3), (0, 0), ["mention"] * 3)

    harness.do(messages.mark_read, BOB, CHANNEL, first.seq)
    change(harness, Message, redacted.id, text="", redacted_by="ada")
    [item] = items(harness, BOB)
    assert (item.author, item.text, item.link) == ("ada", "@bob four", f"/channels/room?at={last.seq}")
    assert counts(harness, BOB) == (3, 1)

    with pytest.raises(NotFound):
        harness.do(inbox.dismiss, ADA, item.id)
    harness.do(inbox.dismiss, BOB, item.id)
    assert (counts(harness, BOB), kinds(harness, BOB)) == ((3, 0), [])


def test_counts_stop_at_100_and_a_flood_of_mentions_hides_no_card(harness):
    harness.open("a").say("Go", by=BOB)
    harness.call("a", "ask_human", question="Which?")
    harness.do(lambda ctx: [messages.post_message(ctx, ADA, CHANNEL, f"@bob {number}") for number in range(102)])
    page, first = (harness.actions.database.read_now(*read) for read in [(inbox_of, BOB), (items_after, BOB, 0, 100)])
    assert counts(harness, BOB) == (100, 100)
    assert ([item.text for item in page.waits], page.news[0].text, page.has_older_news) == (
        ["Which?"],
        "@bob 101",
        True,
    )
    assert len(harness.actions.database.read_now(items_after, BOB, first.next, 100).items) == 3

    harness.do(inbox.dismiss_news, BOB, page.news[1].id)
    assert [item.text for item in items(harness, BOB)] == ["Which?", "@bob 101"]


def test_a_card_leaves_when_anyone_decides_it_or_its_turn_is_stopped_but_not_when_it_is_read(harness):
    harness.agent("a", permissions=["shell"])
    harness.open("a", made="a").say("Go", by=BOB)
    harness.call("a", "shell", command="make")
    harness.do(messages.mark_read, BOB, CHANNEL, 1000)
    [item] = items(harness, BOB)
    assert (item.author, item.approval.action, kinds(harness, ADA)) == ("a", "make", [])

    harness.do(approval_decisions.decide, ADA, item.approval.id, accept=False)
    harness.call("a", "ask_human", question="Why not?")
    assert kinds(harness, BOB) == ["question"]
    harness.stop()
    assert kinds(harness, BOB) == []


def test_access_is_checked_when_the_inbox_is_read(harness):
    harness.agent("sam", permissions=["shell"])
    harness.open("sam", made="sam", mode="secretary", secretary="sam", backstage="members").say("Go", by=BOB)
    harness.call("sam", "shell", command="SECRET")
    harness.say("@bob look")

    def fail_backstage(ctx):
        with lock_channel_as(ctx, ADA, CHANNEL) as locked:
            note = locked.note("SECRET cause", lane="backstage", turn_id=locked.unfinished()[0].id)
            inbox.alert(locked, "failure", ["bob", "eve"], note)

    harness.do(fail_backstage)
    assert (kinds(harness, BOB), kinds(harness, EVE)) == (["approval", "mention", "failure"], [])
    harness.change(backstage="owner")
    assert kinds(harness, BOB) == ["mention"]
    harness.do(update_agent, ADA, "sam", {"approvers": ["bob"]})
    assert kinds(harness, BOB) == ["approval", "mention"]
    harness.change(members=[])
    assert kinds(harness, BOB) == []


@pytest.mark.parametrize("way", ["removed", "disabled", "demoted", "gone already"])
def test_what_waits_for_someone_who_has_lost_access_goes_to_those_who_can_release_it(harness, way):
    harness.agent("a", permissions=["shell"])
    harness.open("a", "b", "c", "d", made="a", max_chain_turns=1).say("@a @b @c go", by=BOB)
    if way == "demoted":
        harness.do(admin_status.set_admin, ADA, "bob", admin=True)
    if way in ("demoted", "gone already"):
        harness.change(members=[])
    harness.call("a", "shell", command="make")
    harness.call("b", "ask_human", question="Which?")
    harness.reply("c", "@d go")
    if way != "gone already":
        assert kinds(harness, ADA) == []
    if way == "removed":
        harness.change(members=[])
    elif way == "disabled":
        harness.do(admin_status.disable, ADA, "bob")
    elif way == "demoted":
        harness.do(admin_status.set_admin, ADA, "bob", admin=False)
    harness.change(goal="Another change adds no second item.")
    assert kinds(harness, ADA) == ["approval", "question", "held"]


def test_cards_follow_an_agents_approvers_and_a_spent_budget_the_channels_owner(harness):
    harness.agent("a", permissions=["shell"])
    harness.agent("b", runner={"kind": "model", "model": "openai:small", "api_key": "dummy"})
    harness.open("a", "b", made="ab", owner="bob", budget_tokens=100).say("@a @b go", by=BOB)
    harness.call("a", "shell", command="make")
    harness.reply("b", "Done", usage=Usage(input_tokens=200))
    harness.say("@b more", by=BOB)
    assert (kinds(harness, BOB), kinds(harness, ADA)) == (["approval", "budget"], [])
    harness.do(update_agent, ADA, "a", {"approvers": ["ada"]})
    assert kinds(harness, ADA) == ["approval"]
    harness.change(owner="ada")
    assert kinds(harness, ADA) == ["approval", "budget"]


def test_an_admin_is_asked_without_being_a_member(harness):
    harness.agent("a", permissions=["shell"], approvers=["ada"])
    harness.open("a", made="a", owner="bob").change(members=[])
    harness.say("Go", by=BOB)
    harness.call("a", "shell", command="make")
    assert (kinds(harness, ADA), counts(harness, ADA), kinds(harness, BOB)) == (["approval"], (0, 0), [])


def test_a_held_chain_is_one_item_until_it_is_continued_or_stopped(harness):
    harness.open("a", "b", max_chain_turns=1).say("@a go")
    harness.reply("a", "@b go")
    assert (kinds(harness, ADA), items(harness, ADA)[0].author) == (["held"], "b")
    harness.go_on()
    assert kinds(harness, ADA) == []
    harness.reply("b", "Done")
    assert (kinds(harness, ADA), items(harness, ADA)[0].author) == (["held"], "a")
    harness.stop()
    assert kinds(harness, ADA) == []


def test_a_failure_stays_until_it_is_retried_or_its_channel_closes_and_is_then_swept(harness):
    harness.open("a")
    for _ in range(2):
        harness.say("Go", by=BOB)
        harness.reply("a", "")
    harness.do(messages.mark_read, BOB, CHANNEL, 1000)
    first, second = items(harness, BOB)
    harness.do(retry.retry_turn, ADA, CHANNEL, first.turn_id)
    asyncio.run(sweep(harness.actions))
    assert (kinds(harness, BOB), [row.id for row in harness.rows(Alert)]) == (["failure"], [second.id])
    harness.do(close.close_channel, ADA, CHANNEL, "canceled", "")
    assert kinds(harness, BOB) == []


def test_a_budget_warns_until_that_is_read_and_once_spent_waits_until_it_is_raised(harness):
    harness.agent("a", runner={"kind": "model", "model": "openai:small", "api_key": "dummy"})
    harness.open("a", made="a", budget_tokens=100).say("Go", by=BOB)
    harness.reply("a", "Done", usage=Usage(input_tokens=90))
    assert (kinds(harness, ADA), kinds(harness, BOB)) == (["budget"], [])
    harness.do(messages.mark_read, ADA, CHANNEL, 1000)
    assert kinds(harness, ADA) == []

    harness.say("Go", by=BOB)
    harness.reply("a", "Done", usage=Usage(input_tokens=90))
    harness.say("Go", by=BOB)
    harness.do(messages.mark_read, ADA, CHANNEL, 1000)
    harness.do(inbox.dismiss_news, ADA, None)
    assert kinds(harness, ADA) == ["budget"]
    harness.change(budget_tokens=1000)
    assert kinds(harness, ADA) == []


def test_the_upgrade_alerts_those_whom_work_was_already_waiting_for(harness):
    harness.agent("a", permissions=["shell"])
    harness.agent("b", permissions=["shell"], approvers=["ada"])
    harness.open("a", "b", "c", "d", "e", made="ab", max_chain_turns=1).say("@a @b @c @d go", by=BOB)
    for agent in "ab":
        harness.call(agent, "shell", command="make")
    harness.call("c", "ask_human", question="Which?")
    harness.reply("d", "@e go")
    harness.say("@ada and @bob, look")
    before = [(kinds(harness, by), {(item.kind, item.link) for item in items(harness, by)}) for by in (ADA, BOB)]
    assert [found for found, _ in before] == [["approval"], ["approval", "question", "held", "mention"]]

    with for_writing(harness.actions.database.engine).begin() as connection:
        for table in (Alert, Push, PushKey, Subscription):
            table_of(table).drop(connection)
        with Operations.context(MigrationContext.configure(connection)):
            ScriptDirectory.from_config(migration_config(connection)).get_revision("0004").module.upgrade()
    assert [{(item.kind, item.link) for item in items(harness, by)} for by in (ADA, BOB)] == [had for _, had in before]
