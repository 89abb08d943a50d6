import pytest

from orchestra.actions.channels import close
from orchestra.actions.channels.settings import create_channel, update_channel
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.starter_crews import add_tour
from orchestra.actions.turns import stop
from orchestra.core.errors import Conflict
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import Channel, RosterEntry
from support.action_harness import ADA

INTERRUPTIONS = {
    "left midway": lambda harness: None,
    "stopped": lambda harness: harness.do(stop.stop, ADA, "tour"),
    "talking to the poet": lambda harness: harness.say("@tour-poet hello", channel="tour"),
    "closed": lambda harness: harness.do(close.close_channel, ADA, "tour", "canceled", ""),
    "without its guide": lambda harness: harness.do(update_channel, ADA, "tour", {"agents": ["tour-poet"]}),
}


@pytest.mark.parametrize("how", INTERRUPTIONS)
def test_the_tour_starts_again_from_its_first_reply(harness, how):
    harness.do(add_tour, ADA)
    harness.finish()
    harness.say("Go on", channel="tour")
    INTERRUPTIONS[how](harness)
    assert harness.do(add_tour, ADA) == "tour"
    assert harness.working == ["tour-guide", "tour-sam"] and "Welcome the visitor." in harness.prompt("tour-guide")
    assert [roster_entry.responses for roster_entry in harness.rows(RosterEntry, agent="tour-guide")] == [0]
    assert harness.say("Next", channel="tour").woke == ["tour-guide"]
    harness.check_invariants()


def test_a_deleted_tour_is_added_again_with_the_agents_that_it_left(harness):
    harness.do(add_tour, ADA)
    harness.do(delete_channel, ADA, "tour")
    assert harness.do(add_tour, ADA) == "tour"
    [channel] = harness.rows(Channel, name="tour")
    assert [roster_entry.agent for roster_entry in harness.rows(RosterEntry, channel_id=channel.id)] == [
        "tour-guide",
        "tour-poet",
    ]


def test_the_tour_leaves_someones_own_channel_of_its_name_alone(harness):
    harness.do(create_channel, ADA, ChannelSpec(name="tour", agents=[]))
    with pytest.raises(Conflict, match="#tour, which another channel has"):
        harness.do(add_tour, ADA)
    assert harness.rows(RosterEntry) == []


def test_the_tour_wakes_no_real_model_that_has_one_of_its_handles(harness):
    harness.agent("tour-poet", runner={"kind": "model", "model": "openai:m", "api_key": "dummy-key"})
    with pytest.raises(Conflict, match="@tour-poet, which an agent that is not scripted has"):
        harness.do(add_tour, ADA)
    assert harness.rows(Channel) == []
