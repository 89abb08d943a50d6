from datetime import UTC, datetime

import pytest

from orchestra.actions import schedules
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.people import accounts, admin_status, sessions
from orchestra.actions.webhooks import incoming
from orchestra.core.errors import Conflict, Forbidden, Invalid, Unconfirmed
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.queries.directory import channel_view
from orchestra.queries.inbox.items import items_after
from orchestra.queries.people.audit import entries
from orchestra.schemas.automation import IncomingSpec, ScheduleSpec
from orchestra.schemas.people import WhichEntries
from orchestra.schemas.specs import HumanSpec
from orchestra.store.tables import AuditEntry, Card, Human, Token
from support.action_harness import ADA, BOB, CHANNEL, update_agent


def test_the_last_admin_stays(harness):
    with pytest.raises(Conflict, match="no admin without @ada"):
        harness.do(admin_status.set_admin, OPERATOR, "ada", admin=False)
    with pytest.raises(Conflict, match="no admin without @ada"):
        harness.do(admin_status.disable, ADA, "ada")
    with pytest.raises(Forbidden):
        harness.do(admin_status.set_admin, BOB, "bob", admin=True)
    harness.do(admin_status.set_admin, ADA, " @Bob", admin=True)
    harness.open("a").do(admin_status.disable, ADA, "ada")
    assert [human.handle for human in harness.rows(Human, admin=True)] == ["bob"]
    assert harness.read(channel_view, by=BOB).owner == "bob"
    with pytest.raises(Conflict, match="disabled"):
        harness.do(admin_status.set_admin, OPERATOR, "ada", admin=True)


def test_someone_who_is_disabled_leaves_their_channels_until_they_are_enabled(harness):
    harness.open("a", owner="bob", members=["ada"])
    harness.do(accounts.create_host_token, "bob")
    for heir in ("bob", "a", "nobody"):
        with pytest.raises(Invalid, match="heir"):
            harness.do(admin_status.disable, ADA, "bob", heir)
    harness.do(admin_status.disable, ADA, "bob", "eve")
    channel = harness.read(channel_view)
    assert (channel.owner, channel.members) == ("eve", ["ada", "eve"])
    assert [token.kind for token in harness.rows(Token, subject="bob")] == ["host"]
    assert harness.say("@bob are you there?").unknown_mentions == ["bob"]
    with pytest.raises(Invalid, match="owner: @bob is disabled"):
        harness.change(owner="bob")
    harness.change(members=["ada", "bob"], goal="As a crew file that still names him would.")
    harness.do(admin_status.enable, ADA, "bob")
    assert harness.read(channel_view, by=BOB).members == ["ada", "bob", "eve"]


def test_failed_sign_ins_are_recorded_up_to_a_bound_for_each_account(harness):
    def fail(*handles):
        for handle in handles:
            harness.do(sessions.sign_in_failed, handle, sessions.SignInOrigin("127.0.0.1", "A browser"), "password")
        return [entry.subject for entry in harness.rows(AuditEntry, what="sign-in.failed")]

    assert fail(*(f"guess{number}" for number in range(12)), "bob") == [None] * 10 + ["bob"]
    harness.wait(3601)
    assert len(fail("guess")) == 12


def test_the_audit_logs_last_day_includes_an_hour_that_comes_twice(harness):
    # The second 23:30 of 6 April in Santiago.
    harness.now = datetime(2030, 4, 7, 3, 30, tzinfo=UTC)
    harness.agent("late")
    which = WhichEntries(since="2030-04-06", until="2030-04-06", time_zone="America/Santiago")
    assert [each.what for each in harness.actions.database.read_now(entries, ADA, which).items] == ["agent.created"]


def test_an_admin_who_reads_from_outside_is_recorded_once_an_hour(harness):
    harness.audit_admin_reads()
    harness.open("a", owner="bob")

    def reads_after(seconds, by):
        harness.wait(seconds)
        harness.events(by=by)
        return len(harness.rows(AuditEntry, what="channel.read", actor="ada", channel="room"))

    assert [reads_after(0, BOB), reads_after(0, ADA), reads_after(3599, ADA), reads_after(1, ADA)] == [0, 1, 1, 2]
    harness.say("Now I am in it.")
    assert reads_after(7200, ADA) == 2
    assert harness.rows(AuditEntry, what="channel.joined", actor="ada")


def test_changes_and_approvals_are_recorded_without_their_text(harness):
    harness.open("a")
    before = len(harness.rows(AuditEntry))
    runner = {"kind": "model", "model": "openai:m", "api_key": "sk-private"}
    for _ in range(2):
        harness.do(update_agent, ADA, "a", {"runner": runner, "persona": "private", "permissions": ["shell"]})
    harness.change(goal="private", backstage="members")
    harness.say("Go.")
    harness.submit("a", harness.ask_for("a", "shell", command="echo private"))
    harness.do(approval_decisions.decide, BOB, harness.rows(Card)[0].id, accept=False, comment="private")
    agent, channel, approval = entries = harness.rows(AuditEntry)[before:]
    assert sorted(agent.detail["changed"]) == ["api_key", "permissions", "persona", "runner"]
    assert (agent.detail["permissions"], channel.detail["backstage"]) == (["shell"], "members")
    assert (approval.actor, approval.what, approval.channel, approval.subject) == (
        "bob",
        "approval.declined",
        "room",
        "a",
    )
    assert "private" not in str(entries)


def test_disabling_someone_first_names_what_it_blocks_and_then_tells_the_channel(harness):
    harness.do(admin_status.set_admin, ADA, "bob", admin=True)
    harness.agent("a", permissions=["shell"], approvers=["bob"])
    harness.open("a", made=["a"], owner="bob").say("Go.", by=(bob := Caller("bob", admin=True)))
    harness.call("a", "shell", command="make")
    harness.do(schedules.create_schedule, bob, CHANNEL, ScheduleSpec(name="daily", cron="@daily", prompt="Report."))
    harness.do(incoming.create_incoming, bob, CHANNEL, IncomingSpec(name="alerts"))
    harness.do(accounts.add_human, bob, HumanSpec(handle="new"))
    with pytest.raises(Unconfirmed) as asked:
        harness.do(admin_status.disable, ADA, "bob", None, [])
    keys = [each.key for each in asked.value.consequences]
    assert (keys, harness.notes) == (["block:room/incoming webhook/alerts", "approval:room/a", "link:new"], [])

    harness.do(admin_status.disable, ADA, "bob", None, keys)
    assert ["goes to the admins" in harness.notes[1], "blocked 1 incoming webhook" in harness.notes[2]] == [True, True]
    assert harness.rows(Token, subject="new") == []
    waiting = harness.actions.database.read_now(items_after, ADA, 0, 10).items
    assert sorted(item.kind for item in waiting) == ["approval", "automation"]
