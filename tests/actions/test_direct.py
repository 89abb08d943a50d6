"""Direct conversations: one person's channel with one agent, for as long as it is that."""

import pytest

from orchestra.actions.agents.deletion import delete_agent
from orchestra.actions.channels.close import close_channel
from orchestra.actions.channels.direct import open_direct
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.people.admin_status import disable, enable, set_admin
from orchestra.actions.webhooks.outgoing import create_outgoing
from orchestra.core.errors import Forbidden, NotFound
from orchestra.queries.channels.direct import DirectReaders, direct_readers_of
from orchestra.queries.crew_files.current_settings import installation_settings
from orchestra.queries.directory import channel_view
from orchestra.schemas.automation import OutgoingSpec
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import AuditEntry, Channel
from support.action_harness import ADA, BOB, EVE


@pytest.fixture
def direct(harness):
    harness.agent("a")
    return harness.inside(harness.do(open_direct, BOB, "a")[0])


def readers(harness):
    return harness.read(lambda db, access: direct_readers_of(db, access.channel))


def test_each_person_has_one_conversation_with_an_agent(direct):
    assert direct.do(open_direct, BOB, " @A") == (direct.channel, False)
    assert direct.do(open_direct, EVE, "a")[0] != direct.channel
    view = direct.read(channel_view, by=BOB)
    assert (view.direct_agent, view.owner, view.members, view.agents) == ("a", "bob", ["bob"], ["a"])
    direct.say("no mention", by=BOB)
    assert direct.working == ["a"]


def test_an_outsider_finds_nothing_and_an_admins_visit_is_audited(harness, direct):
    with pytest.raises(NotFound):
        direct.read(channel_view, by=EVE)
    harness.audit_admin_reads()
    direct.read(channel_view, by=ADA)
    assert [(each.actor, each.channel) for each in direct.rows(AuditEntry, what="channel.read")] == [
        ("ada", direct.channel)
    ]


def test_a_channel_that_takes_a_conversations_name_is_not_that_conversation(direct):
    direct.do(delete_channel, BOB, direct.channel)
    direct.do(create_channel, EVE, ChannelSpec(name=direct.channel, agents=["a"], members=["bob"]))
    name, is_new = direct.do(open_direct, BOB, "a")
    assert is_new
    assert name != direct.channel


def test_the_agents_users_apply_to_admins_too(harness):
    harness.agent("a", users=["bob"])
    for caller in (ADA, EVE):
        with pytest.raises(Forbidden):
            harness.do(open_direct, caller, "a")
    with pytest.raises(NotFound):
        harness.do(open_direct, BOB, "ada")
    assert harness.rows(Channel) == []


def test_a_kickoff_waits_for_the_first_message(harness):
    harness.agent("a", kickoff="Read the manual.")
    direct = harness.inside(harness.do(open_direct, BOB, "a")[0])
    assert direct.turns == []
    direct.say("Hello.", by=BOB)
    assert "Read the manual." in direct.prompt("a")


def test_a_closed_conversation_is_reopened(direct):
    direct.do(close_channel, BOB, direct.channel, "finished", "")
    assert direct.do(open_direct, BOB, "a") == (direct.channel, False)
    assert direct.read(channel_view).status == "open"


CHANGES = {
    "a member is added": lambda it: it.change(BOB, members=["eve"]),
    "it is handed over": lambda it: it.change(BOB, owner="eve", members=[]),
    "an agent is added": lambda it: (it.agent("b"), it.change(BOB, agents=["a", "b"])),
    "an admin writes in it": lambda it: it.say("@bob Hello."),
    "an admin writes in its thread": lambda it: it.thread("Topic", by=BOB).say("@bob Hello."),
    "its agent is deleted": lambda it: (it.do(delete_agent, ADA, "a"), it.agent("a")),
    "its human is disabled": lambda it: (it.do(disable, ADA, "bob"), it.do(enable, ADA, "bob")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_conversation_becomes_a_channel_and_says_so_once_it_is_not_between_its_two(direct, change):
    CHANGES[change](direct)
    assert (direct.read(channel_view).direct_agent, readers(direct)) == (None, None)
    assert sum("no longer a direct conversation" in note for note in direct.notes) == 1
    assert all(direct.do(open_direct, caller, "a")[1] for caller in (BOB, EVE))


def test_other_settings_leave_it_direct_and_a_crew_file_leaves_it_out(direct):
    direct.change(BOB, goal="Talk", threads="auto")
    assert direct.read(channel_view).direct_agent == "a"
    settings = direct.actions.database.read_now(lambda db: installation_settings(db, direct.actions.vault))
    assert settings["channels"] == {}


def test_its_readers_follow_the_admins_and_its_webhooks(direct):
    assert readers(direct) == DirectReaders("bob", "a", ["ada"], has_webhooks=False, remembers=False)
    direct.do(set_admin, ADA, "eve", admin=True)
    hook = OutgoingSpec(name="out", url="https://example.com")
    direct.do(create_outgoing, ADA, direct.channel, hook, is_internal=False)
    expected = DirectReaders("bob", "a", ["ada", "eve"], has_webhooks=True, remembers=False)
    assert readers(direct) == readers(direct.thread("Topic", by=BOB)) == expected
