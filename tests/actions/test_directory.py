import pytest

from orchestra.actions import projects
from orchestra.actions.agents.settings import create_agent
from orchestra.actions.channels.settings import create_channel, update_channel
from orchestra.actions.people import accounts
from orchestra.actions.starter_crews import STARTERS, add_starter, add_tour
from orchestra.core.errors import Conflict, Forbidden, Invalid
from orchestra.queries.access import valid_token
from orchestra.queries.directory import agent_view, channel_view
from orchestra.schemas.projects import ProjectSpec
from orchestra.schemas.specs import AgentSpec, ChannelSpec
from orchestra.store.tables import Agent, Channel, Dispatch, Token
from support.action_harness import ADA, BOB, SCRIPT, update_agent

MODEL = {"kind": "model", "model": "openai:m", "api_key": "dummy-key-1"}
APP = ProjectSpec(name="app", source="http://127.0.0.1:1/team/app.git", base="main")


def test_a_change_of_mode_stops_the_channel_in_the_same_commit(harness):
    harness.open("a", "b").say("@all go")
    harness.change(mode="secretary", secretary="a")
    assert harness.turns == ["a interrupted", "b interrupted"]
    assert harness.notes == ["@ada changed the mode, which stopped @a and @b."]


def test_an_agent_that_is_removed_is_stopped_and_dropped_from_return_paths(harness):
    harness.open("a", "b", "c").say("@a go")
    harness.reply("a", "@b help")
    harness.reply("b", "@c help")
    harness.say("@b more")
    harness.change(agents=["a", "c"])
    harness.reply("c", "Answer.")
    assert harness.turns == ["a completed", "b completed", "c completed", "b aborted", "a active"]


def test_removing_crew_fails_its_dispatch_and_wakes_the_secretary(harness):
    harness.open("sam", "b", mode="secretary", secretary="sam").say("go")
    harness.call("sam", "dispatch", agents=["b"], instruction="Do it.")
    harness.reply("sam", "Asked.")
    harness.change(agents=["sam"])
    assert harness.rows(Dispatch)[0].state == "failed"
    assert "b was removed" in harness.prompt("sam")


def test_a_kickoff_is_taken_on_joining_and_not_on_other_changes(harness):
    harness.agent("b", kickoff="Introduce yourself.")
    harness.open("a").change(agents=["a", "b"])
    assert "Introduce yourself." in harness.prompt("b")
    harness.change(goal="Ship.", agents=["b", "a"])
    assert harness.turns == ["b active"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mode": "secretary"}, "needs a secretary"),
        ({"lead": "ada"}, "not one of the channel's agents"),
        ({"agents": ["writr"]}, "did you mean 'writer'"),
        ({"members": ["writer"]}, "no human 'writer'"),
        ({"max_chain_turns": 100_001}, "100000"),
        ({"name": "other"}, "cannot be changed"),
    ],
)
def test_a_bad_change_names_its_cause_and_changes_nothing(harness, changes, cause):
    before = harness.open("writer").read(channel_view)
    with pytest.raises(Invalid, match=cause):
        harness.change(goal="New.", **changes)
    assert harness.read(channel_view) == before


def test_a_member_manages_only_what_is_theirs(harness):
    harness.open("a").agent("private", users=["ada"])
    for action, *arguments in (
        (update_channel, "room", {"backstage": "members"}),
        (create_channel, ChannelSpec(name="mine", agents=["private"])),
        (create_channel, ChannelSpec(name="mine", agents=[], owner="ada")),
        (create_agent, AgentSpec(handle="b", runner=SCRIPT)),
        (update_agent, "a", {"persona": "x"}),
        (accounts.renew_link, "ada"),
        (add_starter, "open", MODEL),
        (add_tour,),
    ):
        with pytest.raises(Forbidden):
            harness.do(action, BOB, *arguments)
    assert harness.do(create_channel, BOB, ChannelSpec(name="mine", agents=["a"])).owner == "bob"


def test_humans_and_agents_share_one_namespace(harness):
    with pytest.raises(Conflict, match="taken by a human"):
        harness.agent("bob")


def test_a_key_is_stored_encrypted_and_never_follows_an_agent_to_another_address(harness):
    agent = harness.agent("a", runner=MODEL)
    assert "dummy-key-1" not in repr(harness.rows(Agent)) + agent_view(agent, ADA).model_dump_json()
    runner = {"kind": "model", "model": "openai:other"}
    kept = harness.do(update_agent, ADA, "a", {"runner": runner})
    assert harness.actions.vault.unseal(kept.sealed_api_key) == "dummy-key-1"
    for moved in (runner | {"base_url": "http://127.0.0.1:1"}, runner | {"model": "xai:other"}):
        with pytest.raises(Invalid, match=r"runner\.api_key: the (base URL|provider) has changed"):
            harness.do(update_agent, ADA, "a", {"runner": moved})
    assert harness.rows(Agent) == [kept]
    assert harness.do(update_agent, ADA, "a", {"runner": moved | {"api_key": ""}}).sealed_api_key is None


def test_a_link_is_stored_hashed_and_ends_when_it_is_renewed_or_a_week_old(harness):
    def works(secret, kind="link"):
        return harness.actions.database.read_now(valid_token, secret, (kind,), harness.now) is not None

    old, new = (harness.do(accounts.renew_link, ADA, "bob") for _ in range(2))
    assert new not in repr(harness.rows(Token))
    assert (works(old), works(new), works(new, "api")) == (False, True, False)
    harness.wait(7 * 24 * 3600)
    assert not works(new)


@pytest.mark.parametrize("key", STARTERS)
def test_a_starter_crew_gets_the_model_and_gives_way_to_names_that_are_taken(harness, key):
    project = harness.do(projects.save_project, ADA, APP, None).name if STARTERS[key].needs_project else None
    first = harness.do(add_starter, ADA, key, MODEL, project)
    before = harness.rows(Agent)
    assert harness.do(add_starter, ADA, key, MODEL | {"model": "openai:other"}, project) == f"{first}-2"
    added = [agent for agent in harness.rows(Agent) if agent not in before]
    assert {agent.handle for agent in added} == {f"{handle}-2" for handle in STARTERS[key].handles}
    assert all(agent.runner["model"] == "openai:other" and agent.sealed_api_key for agent in added)
    channel = harness.rows(Channel)[-1]
    assert (channel.mode, channel.projects) == (STARTERS[key].mode, [project] if project else [])


@pytest.mark.parametrize(
    ("key", "runner", "project", "fault"),
    [
        ("pull-request", MODEL, None, "choose or register one"),
        ("pull-request", MODEL, "nowhere", "nowhere"),
        ("questions", {"kind": "acp", "preset": "claude"}, "app", "no shell"),
    ],
)
def test_a_starter_that_could_not_keep_its_promise_adds_nothing(harness, key, runner, project, fault):
    harness.do(projects.save_project, ADA, APP, None)
    with pytest.raises(Invalid, match=fault):
        harness.do(add_starter, ADA, key, runner, project)
    assert harness.rows(Agent) == harness.rows(Channel) == []


def test_a_starter_can_be_made_to_ask_before_its_commands(harness):
    harness.do(projects.save_project, ADA, APP, None)
    harness.do(add_starter, ADA, "pull-request", MODEL, "app", asks=True)
    assert [agent.approvals for agent in harness.rows(Agent)] == ["ask"] * 3


def test_no_starter_publishes_unasked_and_the_one_for_questions_may_do_nothing():
    everyone = [agent for starter in STARTERS.values() for agent in starter.crew.agents]
    assert {agent.approvals for agent in everyone if "publish" in agent.permissions} == {"ask"}
    assert [agent.permissions for agent in STARTERS["questions"].crew.agents] == [[], []]


def test_a_starter_with_a_bad_model_adds_nothing(harness):
    with pytest.raises(Invalid, match="unknown provider"):
        harness.do(add_starter, ADA, "open", MODEL | {"model": "opnai:m"})
    assert harness.rows(Agent) == harness.rows(Channel) == []


def test_the_tour_is_added_once(harness):
    assert [harness.do(add_tour, ADA) for _ in range(2)] == ["tour", "tour"]
    assert harness.turns == ["tour-guide active", "tour-sam active"]


def test_an_owner_who_hands_a_channel_over_cannot_start_work_in_the_new_owners_name(harness):
    harness.agent("b", kickoff="Hello.")
    harness.open("a", owner="bob").change(by=BOB, owner="ada", agents=["a", "b"])
    assert 'from="bob (human)"' in harness.prompt("b")
