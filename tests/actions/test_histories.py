"""Random histories of a channel, in which the promises must hold after every step."""

from contextlib import closing

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestra.actions import hosts
from orchestra.core.turns import ENDED, IN_FLIGHT, State
from orchestra.store.work import Input, Message, Turn
from support.stage import ADA, BOB, HOST, Stage

AGENTS = ["a", "b", "c"]
TEXTS = st.sampled_from(["@a", "@b", "@c", "@a @b @c", "@bob", "plain", "PASS", "@all"])
ANYTIME = [*["say"] * 3, "stop", "continue", "roster", "mode", "host"]
IN_A_TURN = [*["reply"] * 8, *["dispatch"] * 4, "ask", "fail", "lose", "restart"]


def take_a_step(stage, draw):
    in_flight = stage.rows(Turn, state=IN_FLIGHT)
    agent = draw(st.sampled_from(in_flight)).agent if in_flight else None
    match draw(st.sampled_from((IN_A_TURN if agent else []) + ANYTIME)):
        case "say":
            stage.say(draw(TEXTS), by=draw(st.sampled_from([ADA, BOB])))
        case "stop":
            targets = [{}, {"agent": "a"}, *({"turn_id": turn.id} for turn in stage.rows(Turn))]
            stage.stop(**draw(st.sampled_from(targets)))
        case "continue":
            stage.go_on()
        case "roster":
            stage.change(agents=["a", *draw(st.lists(st.sampled_from(AGENTS)))])
        case "mode":
            stage.change(mode=draw(st.sampled_from(["open", "secretary"])))
        case "host":
            stage.do(hosts.host_left, HOST, said_goodbye=draw(st.booleans()))
            stage.do(hosts.host_arrived, HOST, "local", "boot", ())
        case "reply":
            stage.reply(agent, draw(TEXTS))
        case "dispatch":
            stage.call(agent, "dispatch", agents=draw(st.sampled_from(["b", "c", "b,c"])), instruction=draw(TEXTS))
        case "ask":
            stage.ask_for(agent, "set_status", status="busy")
        case "fail":
            stage.reply(agent, "", "failed", cause="no reason")
        case "lose":
            stage.lose(agent)
        case "restart":
            stage.change(agents=AGENTS)
            stage.restart(agent)


@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(mode=st.sampled_from(["open", "secretary"]), data=st.data())
def test_every_history_keeps_the_promises_and_comes_to_rest(new_settings, mode, data):
    stage = Stage(new_settings())
    with closing(stage.actions.database):
        stage.open(*AGENTS, mode=mode, secretary="a", max_chain_turns=4)
        for _ in range(30):
            take_a_step(stage, data.draw)
            stage.check_promises()
        while in_flight := stage.rows(Turn, state=IN_FLIGHT):
            stage.reply(in_flight[0].agent, "@a @b @c again")
        stage.check_promises()

        turns = stage.rows(Turn)
        assert all(turn.state in (*ENDED, State.HELD) for turn in turns)
        replied = {message.turn_id for message in stage.rows(Message, author_kind="agent", lane="front")}
        assert all(turn.state is State.COMPLETED for turn in turns if turn.id in replied)
        inputs = {(each.message_id, each.agent) for each in stage.rows(Input) if each.turn_id}
        for message in stage.rows(Message, author_kind="human"):
            assert {(message.id, agent) for agent in message.routing.get("woke", [])} <= inputs
