import asyncio

import pytest

from orchestra.actions.agents.settings import update_agent
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.hosts import connections
from orchestra.actions.tools import tool_calls
from orchestra.core.errors import Conflict, Forbidden, NotFound
from orchestra.orchestrator.link.host_registry import Switchboard
from orchestra.orchestrator.loops.deadlines import Watcher
from orchestra.protocol.history import ToolCall, ToolResult
from orchestra.protocol.tool_calls import ActivityReport, AskReport, OwnCall, Permission, Question, ResultReport
from orchestra.protocol.turns import CallAnswer
from orchestra.queries.approvals import approvals_after, grants, questions_after
from orchestra.queries.directory import channel_view
from orchestra.store.tables.turns import HistoryEntry, Turn
from support.action_harness import ADA, BOB, EVE, HOST

RUN_IT = CallAnswer(go_on=True)


def at_work(stage, **fields):
    stage.agent("a", **{"permissions": ["shell"]} | fields)
    stage.open("a", made="a").say("go", by=BOB)


def backstage(stage, **fields):
    stage.agent("a", permissions=["shell"], **fields)
    stage.open("sam", "a", made="a", mode="secretary", secretary="sam").say("go", by=BOB)
    stage.call("sam", "dispatch", agents=["a"], instruction="Do it.")


def shell(stage, command="make"):
    call = stage.ask_for("a", "shell", command=command)
    return call, stage.submit("a", call)


def approvals(stage, by=ADA):
    return stage.read(approvals_after, 0, 100, by=by).items


def record(stage):
    return [(each.action, each.state, each.basis) for each in approvals(stage)]


def ask(stage, request, call_id="own"):
    return stage.do(
        tool_calls.report_ask, HOST, AskReport(**stage.about(stage.turn("a")), call_id=call_id, request=request)
    )


def test_a_command_waits_for_one_decision_and_notifies_the_chains_human(stage):
    at_work(stage)
    call, waiting = shell(stage)
    assert stage.submit("a", call) == waiting == CallAnswer(go_on=True, card=approvals(stage)[0].id)
    assert (stage.read(channel_view, by=BOB).mentioned, stage.read(channel_view).mentioned) == (True, False)
    with pytest.raises(NotFound):
        stage.do(approval_decisions.decide, EVE, waiting.card, accept=True)
    assert stage.do(approval_decisions.decide, BOB, waiting.card, accept=True).decided_by == "bob"
    with pytest.raises(Conflict):
        stage.do(approval_decisions.decide, ADA, waiting.card, accept=False)
    assert stage.submit("a", call) == RUN_IT

    result = ToolResult(call_id=call.id, name="shell", text="built")
    stage.do(tool_calls.report_result, HOST, ResultReport(**stage.about(stage.turn("a")), result=result))
    assert stage.submit("a", call).result == result
    assert shell(stage)[1].card not in (None, waiting.card)


def test_a_decline_tells_the_agent_why(stage):
    at_work(stage)
    call, waiting = shell(stage)
    stage.do(approval_decisions.decide, BOB, waiting.card, accept=False, comment="Use the staging target.")
    result = stage.submit("a", call).result
    assert result.is_error and "Declined by bob" in result.text and "staging target" in result.text


def test_rules_decide_through_the_same_record(stage):
    at_work(stage, allow=["ls *"], deny=["rm *"])
    assert shell(stage, "ls")[1] == RUN_IT
    stage.do(update_agent, ADA, "a", {"approvals": "auto"})
    assert shell(stage, "make")[1] == RUN_IT
    assert "'rm *'" in shell(stage, "ls; rm x")[1].result.text
    assert record(stage) == [
        ("ls", "accepted", "allow"),
        ("make", "accepted", "auto"),
        ("ls; rm x", "declined", "deny"),
    ]


@pytest.mark.parametrize("changes", [{"deny": ["make"]}, {"permissions": []}])
def test_what_an_admin_forbids_while_a_card_waits_does_not_run(stage, changes):
    at_work(stage)
    call, waiting = shell(stage)
    stage.do(update_agent, ADA, "a", changes)
    stage.do(approval_decisions.decide, BOB, waiting.card, accept=True)
    assert stage.submit("a", call).result.is_error


def test_allow_in_this_channel_lasts_until_it_is_revoked(stage):
    at_work(stage)
    stage.do(approval_decisions.decide, BOB, shell(stage, "make && make test")[1].card, accept=True, remember=True)
    assert shell(stage, "make test")[1] == RUN_IT
    assert shell(stage, "make deploy")[1].card
    _, grant = stage.read(grants)
    stage.do(approval_decisions.revoke_grant, ADA, "room", grant.id)
    assert shell(stage, "make test")[1].card


def test_a_stop_withdraws_a_card_at_once(stage):
    at_work(stage)
    _, waiting = shell(stage)
    stage.stop()
    with pytest.raises(Conflict, match="withdrawn"):
        stage.do(approval_decisions.decide, ADA, waiting.card, accept=True)


def test_cards_expire_after_a_day_and_the_turn_goes_on(stage):
    at_work(stage)
    command, _ = shell(stage)
    stage.submit("a", question := stage.ask_for("a", "ask_human", question="Which?"))
    stage.wait(24 * 3600)
    asyncio.run(Watcher(stage.actions, Switchboard(stage.actions, 15)).tick(0))
    assert record(stage) == [("make", "expired", None)]
    assert "nobody approved" in stage.submit("a", command).result.text
    assert "Nobody answered" in stage.submit("a", question).result.text


def test_a_card_outlasts_a_restart_and_serves_the_replay_once(stage):
    at_work(stage)
    _, waiting = shell(stage)
    stage.do(connections.host_left, HOST, said_goodbye=True)
    stage.do(approval_decisions.decide, BOB, waiting.card, accept=True)
    stage.do(connections.host_arrived, HOST, "local", "boot", ())
    assert shell(stage)[1] == RUN_IT
    stage.lose("a")
    assert "outcome is unknown" in stage.prompt("a")
    assert shell(stage)[1].card not in (None, waiting.card)


def test_a_replay_that_asks_for_something_else_withdraws_the_old_card(stage):
    at_work(stage)
    shell(stage, "make")
    stage.restart("a")
    shell(stage, "make all")
    assert record(stage) == [("make", "withdrawn", None), ("make all", "pending", None)]


def question(stage, text):
    return stage.submit("a", stage.ask_for("a", "ask_human", question=text))


def test_a_replay_is_told_what_became_of_its_cards(stage):
    at_work(stage)
    asked, (_, waiting) = question(stage, "Colour?"), shell(stage)
    stage.do(connections.host_left, HOST, said_goodbye=True)
    stage.do(approval_decisions.answer, BOB, asked.card, "Teal.")
    stage.do(approval_decisions.decide, BOB, waiting.card, accept=True)
    stage.do(connections.host_arrived, HOST, "local", "boot", ())
    assert "Teal." in stage.prompt("a") and "make\nIt was approved, and has not run" in stage.prompt("a")
    assert "Teal." in question(stage, "Colour?").result.text


def test_an_answer_reaches_a_replay_that_asks_in_other_words(stage):
    at_work(stage)
    asked = question(stage, "Colour?")
    stage.restart("a")
    stage.do(approval_decisions.answer, BOB, asked.card, "Teal.")
    told = question(stage, "Which colour?").result.text
    assert "You had asked: Colour?" in told and "Teal." in told
    assert question(stage, "Which colour?").card not in (None, asked.card)


def test_an_answer_that_a_turn_never_heard_comes_with_the_next(stage):
    at_work(stage)
    asked = question(stage, "Colour?")
    stage.restart("a")
    stage.do(approval_decisions.answer, BOB, asked.card, "Teal.")
    stage.reply("a", "I picked one.")
    stage.say("And?")
    assert "Teal." in stage.prompt("a")


def test_a_card_is_withdrawn_when_its_caller_gives_up(stage):
    at_work(stage)
    (call, _), _ = shell(stage, "make a"), shell(stage, "make b")
    result = ToolResult(call_id=call.id, name="shell", text="Given up.", is_error=True)
    stage.do(tool_calls.report_result, HOST, ResultReport(**stage.about(stage.turn("a")), result=result))
    assert record(stage) == [("make a", "withdrawn", None), ("make b", "pending", None)]


def test_a_command_that_was_masked_is_refused_since_no_rule_could_read_it(stage):
    at_work(stage, approvals="auto")
    assert "holds a secret" in shell(stage, "./deploy [redacted]")[1].result.text
    assert not ask(stage, Permission(effect="execute", tool="Shell", action="./deploy [redacted]")).accepted
    assert record(stage) == []


def test_a_crew_approval_is_backstage(stage):
    backstage(stage)
    _, waiting = shell(stage, "hidden")
    assert approvals(stage, BOB) == [] and "hidden" not in str(stage.events(by=BOB))
    assert stage.read(channel_view).mentioned
    with pytest.raises(Forbidden):
        stage.do(approval_decisions.decide, BOB, waiting.card, accept=True)
    stage.do(approval_decisions.decide, ADA, waiting.card, accept=True, remember=True)
    assert stage.read(grants, by=BOB) == []


def test_named_approvers_see_it_backstage_and_alone_decide(stage):
    backstage(stage, approvers=["bob"])
    _, waiting = shell(stage)
    assert [(each.action, each.is_for_you) for by in (ADA, BOB) for each in approvals(stage, by)] == [
        ("make", False),
        ("make", True),
    ]
    with pytest.raises(Forbidden, match="is for @bob"):
        stage.do(approval_decisions.decide, ADA, waiting.card, accept=True)
    assert stage.do(approval_decisions.decide, BOB, waiting.card, accept=True).state == "accepted"


def test_a_pending_approval_goes_to_the_admins_while_no_approver_is_in_the_channel(stage):
    at_work(stage, approvers=["eve"])
    stage.change(members=["bob", "eve"])
    _, waiting = shell(stage)
    stage.change(members=["bob"])
    assert stage.notes == ["None of the approvers of @a is left in this channel, so its approval goes to the admins."]
    assert [each.is_for_you for by in (ADA, BOB) for each in approvals(stage, by)] == [True, False]
    with pytest.raises(Forbidden, match="is for @ada"):
        stage.do(approval_decisions.decide, BOB, waiting.card, accept=True)
    stage.change(members=["bob", "eve"])
    with pytest.raises(Forbidden, match="is for @eve"):
        stage.do(approval_decisions.decide, ADA, waiting.card, accept=True)
    stage.change(members=["bob"])
    assert stage.do(approval_decisions.decide, ADA, waiting.card, accept=True).state == "accepted"


def test_admins_answer_when_the_last_of_an_agents_users_has_left(stage):
    stage.agent("a", users=["bob"])
    stage.open("a", made="a").say("Go", by=BOB)
    card = stage.submit("a", stage.ask_for("a", "ask_human", question="Which?")).card
    with pytest.raises(Forbidden, match="is for @bob"):
        stage.do(approval_decisions.answer, ADA, card, "This")
    stage.change(members=[])
    assert stage.do(approval_decisions.answer, ADA, card, "This").state == "answered"


def test_with_no_approver_in_the_channel_nobody_is_kept_waiting(stage):
    at_work(stage, approvers=["eve"])
    assert shell(stage)[1].result.is_error
    assert "none of its approvers" in stage.notes[0]


def test_a_question_returns_the_answer_with_its_author(stage):
    at_work(stage)
    call = stage.ask_for("a", "ask_human", question="Which database?", options=["staging", "live"])
    stage.do(approval_decisions.answer, ADA, stage.submit("a", call).card, "staging")
    assert stage.submit("a", call).result.text == '<message from="ada (human)">\nstaging\n</message>'
    assert [each.state for each in stage.read(questions_after, 0, 9, by=BOB).items] == ["answered"]


def test_crew_cannot_ask_the_humans(stage):
    backstage(stage)
    assert stage.call("a", "ask_human", question="Which?").is_error
    assert "in your report" in ask(stage, Question(question="Which?")).text
    assert stage.read(questions_after, 0, 9).items == []


def test_a_coding_agent_edits_its_workspace_freely_and_asks_for_the_rest(stage):
    at_work(stage, deny=["rm *"])
    assert ask(stage, Permission(effect="edit", tool="Edit", action="diff", in_workspace=True)).accepted
    assert record(stage) == []
    assert ask(stage, Permission(effect="edit", tool="Edit", action="diff")).card
    assert ask(stage, Permission(effect="execute", tool="Bash", action="ls", in_workspace=True), "two").card
    assert "forbidden" in ask(stage, Permission(effect="execute", tool="Bash", action="rm x"), "three").text
    assert "Split it up" in ask(stage, Permission(effect="execute", tool="Bash", action="x" * 30_001), "four").text


def test_a_coding_agents_calls_count_as_work_and_stay_out_of_its_history(stage):
    at_work(stage)
    for result in (None, "ok"):
        own = OwnCall(id="1", name="Bash", arguments="ls", result=result)
        stage.do(tool_calls.report_activity, HOST, ActivityReport(**stage.about(stage.turn("a")), call=own))
    assert not stage.submit("a", ToolCall(id="1", name="todo_list", arguments="")).result.is_error
    stage.reply("a", "")
    assert [event["tool"] for event in stage.events("agent.tool_called")] == ["Bash", "todo_list"]
    assert (stage.rows(Turn)[0].state, len(stage.rows(HistoryEntry))) == ("completed", 1)
