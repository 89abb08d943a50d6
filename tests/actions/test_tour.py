import pytest

from orchestra.actions.channels import close
from orchestra.actions.channels.settings import create_channel, update_channel
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.starter_crews import add_tour
from orchestra.actions.turns import stop
from orchestra.core.errors import Conflict
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables.directory import Channel, Seat
from support.action_harness import ADA

INTERRUPTIONS = {
    "left midway": lambda stage: None,
    "stopped": lambda stage: stage.do(stop.stop, ADA, "tour"),
    "talking to the poet": lambda stage: stage.say("@tour-poet hello", channel="tour"),
    "closed": lambda stage: stage.do(close.close_channel, ADA, "tour", "canceled", ""),
    "without its guide": lambda stage: stage.do(update_channel, ADA, "tour", {"agents": ["tour-poet"]}),
}


@pytest.mark.parametrize("how", INTERRUPTIONS)
def test_the_tour_starts_again_from_its_first_reply(stage, how):
    stage.do(add_tour, ADA)
    stage.finish()
    stage.say("Go on", channel="tour")
    INTERRUPTIONS[how](stage)
    assert stage.do(add_tour, ADA) == "tour"
    assert stage.working == ["tour-guide", "tour-sam"] and "Welcome the visitor." in stage.prompt("tour-guide")
    assert [seat.responses for seat in stage.rows(Seat, agent="tour-guide")] == [0]
    assert stage.say("Next", channel="tour").woke == ["tour-guide"]
    stage.check_promises()


def test_a_deleted_tour_is_added_again_with_the_agents_that_it_left(stage):
    stage.do(add_tour, ADA)
    stage.do(delete_channel, ADA, "tour")
    assert stage.do(add_tour, ADA) == "tour"
    [channel] = stage.rows(Channel, name="tour")
    assert [seat.agent for seat in stage.rows(Seat, channel_id=channel.id)] == ["tour-guide", "tour-poet"]


def test_the_tour_leaves_someones_own_channel_of_its_name_alone(stage):
    stage.do(create_channel, ADA, ChannelSpec(name="tour", agents=[]))
    with pytest.raises(Conflict, match="#tour, which another channel has"):
        stage.do(add_tour, ADA)
    assert stage.rows(Seat) == []


def test_the_tour_wakes_no_real_model_that_has_one_of_its_handles(stage):
    stage.agent("tour-poet", runner={"kind": "model", "model": "openai:m", "api_key": "dummy-key"})
    with pytest.raises(Conflict, match="@tour-poet, which an agent that is not scripted has"):
        stage.do(add_tour, ADA)
    assert stage.rows(Channel) == []
