"""Random histories of a channel, in which the promises must hold after every step."""

from contextlib import closing, suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestra.actions import hosts
from orchestra.actions.retrying import retry_turn
from orchestra.core.errors import Conflict
from orchestra.core.turns import ENDED, IN_FLIGHT, State
from orchestra.store.jobs import Job
from orchestra.store.work import Input, Message, Turn
from support.stage import ADA, BOB, CHANNEL, HOST, Stage

AGENTS = ["a", "b", "c"]
TEXTS = st.sampled_from(["@a", "@b", "@c", "@a @b @c", "@bob", "plain", "PASS", "@all"])
ANYTIME = [*["say"] * 3, "stop", "continue", "roster", "mode", "host", "steer", "steer", "budget", "retry"]
IN_A_TURN = [*["reply"] * 8, *["dispatch"] * 4, "ask", "fail", "lose", "restart", *["job"] * 4, "news", "news"]
WITH_A_JOB = [*["end"] * 3, "kill", "wait"]


def take_a_step(stage, draw):
    in_flight = stage.rows(Turn, state=IN_FLIGHT)
    agent = draw(st.sampled_from(in_flight)).agent if in_flight else None
    jobs = stage.rows(Job)
    job = draw(st.sampled_from(jobs)) if jobs else None
    match draw(st.sampled_from((IN_A_TURN if agent else []) + (WITH_A_JOB if job else []) + ANYTIME)):
        case "steer":
            stage.say(draw(TEXTS), steer=True)
        case "budget":
            stage.change(budget_tokens=draw(st.sampled_from([None, 0])))
        case "retry" if failed := stage.rows(Turn, state=State.FAILED):
            with suppress(Conflict):
                stage.do(retry_turn, ADA, CHANNEL, draw(st.sampled_from(failed)).id)
        case "job":
            stage.call(agent, "shell", command="make", background=True)
        case "news":
            stage.news(agent)
        case "end":
            stage.end_job(job, f"result-{job.id}.")
        case "kill" if agent:
            stage.call(agent, "job", action="kill", id=job.id)
        case "wait" if agent and job.state != "running":
            stage.call(agent, "wait_for_job", id=job.id)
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


def _is_superseded(stage, heard):
    """A stop carries the inputs of a turn that never began over to the next."""
    return any(turn.state is State.ABORTED and not turn.started_at for turn in stage.rows(Turn, id=heard.turn_id or 0))


@settings(max_examples=15, suppress_health_check=list(HealthCheck))
@given(mode=st.sampled_from(["open", "secretary"]), data=st.data())
def test_every_history_keeps_the_promises_and_comes_to_rest(new_settings, mode, data):
    stage = Stage(new_settings())
    with closing(stage.actions.database):
        for agent in AGENTS:
            stage.agent(agent, permissions=["shell"], approvals="auto")
        stage.open(*AGENTS, made=AGENTS, mode=mode, secretary="a", max_chain_turns=4)
        for _ in range(30):
            take_a_step(stage, data.draw)
            stage.check_promises()
        stage.change(budget_tokens=None)
        for job in stage.rows(Job):
            stage.end_job(job, f"result-{job.id}.")
        stage.finish("@a @b @c again")
        stage.check_promises()

        turns = stage.rows(Turn)
        assert all(turn.state in (*ENDED, State.HELD) for turn in turns)
        replied = {message.turn_id for message in stage.rows(Message, author_kind="agent", lane="front")}
        assert all(turn.state is State.COMPLETED for turn in turns if turn.id in replied)
        inputs = {(each.message_id, each.agent) for each in stage.rows(Input) if each.turn_id or each.stopped}
        for job in stage.rows(Job, state="exited"):
            assert len([each for each in stage.rows(Input, job_id=job.id) if not _is_superseded(stage, each)]) == 1
        for message in stage.rows(Message, author_kind="human"):
            assert {(message.id, agent) for agent in message.routing.get("woke", [])} <= inputs
