import pytest

from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.tools import tool_calls
from orchestra.actions.turns import host_reports
from orchestra.actions.turns.retry import retry_turn
from orchestra.core import limits
from orchestra.core.errors import Forbidden, NotFound
from orchestra.protocol.history import ToolResult
from orchestra.protocol.tool_calls import ActivityReport, OwnCall, ResultReport
from orchestra.protocol.turns import RetryReport, Usage
from orchestra.queries.review.chains import chain_view
from orchestra.queries.review.inspection import inspect
from orchestra.queries.turns.generations import preamble_view
from orchestra.store.tables import Card, Channel, Generation, HistoryEntry, Job, Turn
from support.action_harness import ADA, BOB, CHANNEL, HOST


def inspected(harness, turn, by=ADA):
    return harness.read(inspect, harness.actions.drafts, turn.id, by=by)


def chain(harness, turn, by=ADA, after=0, limit=100):
    return harness.read(chain_view, harness.now, turn.chain_id, after, limit, by=by)


def kinds(attempt):
    return [step.kind for step in attempt.steps]


def test_it_tells_each_step_of_each_attempt(harness):
    harness.agent("a", permissions=["shell"])
    harness.open("a", made=["a"]).say("run it", by=BOB)
    turn, prompt = harness.turn("a"), harness.prompt("a")
    harness.do(host_reports.report_retry, HOST, RetryReport(**harness.about(turn), cause="429 busy", delay_s=2))
    harness.wait(2)
    call = harness.ask_for("a", "shell", "Let me see.", command="make")
    harness.submit("a", call)
    harness.wait(5)
    harness.do(approval_decisions.decide, ADA, harness.rows(Card)[0].id, accept=True)
    harness.submit("a", call)
    harness.lose("a")
    replay = harness.prompt("a")
    harness.call("a", "set_status", status="back")
    harness.lose("a")
    harness.reply("a", "Done.", usage=Usage(input_tokens=7))

    found = inspected(harness, turn)
    first, second, third = found.attempts
    assert kinds(first) == ["prompt", "retry", "narration", "call", "approval"]
    told, retry, said, called, asked = first.steps
    assert (told.text, retry.cause, said.text, called.outcome) == (prompt, "429 busy", "Let me see.", "unknown")
    assert (asked.approval.action, asked.approval.decided_by) == ("make", "ada")
    assert (kinds(second), second.steps[0].text, kinds(third)) == (["prompt", "call"], replay, ["prompt"])
    assert [each.generation.number for each in found.attempts] == [1, 2, 3]
    assert [each.replayed_because for each in found.attempts] == [*["its runner died: it crashed"] * 2, None]
    assert [(each.arrival, each.sender, each.message.text) for each in found.inputs] == [("woke", "bob", "run it")]
    assert (found.usage.input_tokens, found.usage.cost_usd, found.narration) == (7, None, [])
    assert ([message.text for message in found.messages], found.stop) == (["Done."], None)
    assert found.boundary.seq == harness.events("agent.turn_complete")[0]["seq"]


def test_steering_is_a_prompt_in_the_middle_of_an_attempt(harness):
    harness.agent("a", permissions=["shell"], approvals="auto")
    harness.open("a", made=["a"]).say("go")
    turn, call = harness.turn("a"), harness.ask_for("a", "shell", command="sleep 9")
    harness.submit("a", call)
    assert inspected(harness, turn).attempts[0].steps[1].outcome == "running"
    harness.wait(9)
    harness.say("faster", by=BOB, steer=True)
    result = ToolResult(call_id=call.id, name="shell", text="ok")
    harness.do(tool_calls.report_result, HOST, ResultReport(**harness.about(turn), result=result))
    told = harness.midturn_inputs("a")
    found = inspected(harness, turn)
    [attempt] = found.attempts
    assert kinds(attempt) == ["prompt", "call", "approval", "prompt"]
    assert (attempt.steps[-1].midturn, attempt.steps[-1].at, attempt.steps[-1].text) == (True, harness.now, told)
    assert [(each.arrival, each.message.text) for each in found.inputs] == [("woke", "go"), ("midturn", "faster")]


def test_a_jobs_result_leads_back_to_the_turn_that_started_it(harness):
    harness.agent("a", permissions=["shell"], approvals="auto")
    harness.open("a", made=["a"]).say("go")
    starter = harness.turn("a")
    harness.call("a", "shell", command="make", background=True)
    harness.reply("a", "PASS")
    harness.end_job(harness.rows(Job)[0], "built", exit_code=3)
    [heard] = inspected(harness, harness.turn("a")).inputs
    assert (heard.kind, heard.arrival, heard.turn_id, "built" in heard.text) == ("job", "woke", starter.id, True)
    assert [(job.command, job.exit_code) for job in inspected(harness, starter).jobs] == [("make", 3)]


def test_a_retry_and_the_turn_that_failed_name_each_other(harness):
    harness.open("a", "b").say("@a go")
    harness.reply("a", "@b you")
    harness.reply("b", "Mine is done.")
    failed = harness.turn("a")
    harness.reply("a", "")
    harness.wait(1)
    harness.do(retry_turn, BOB, CHANNEL, failed.id)
    again = harness.turn("a")
    found = inspected(harness, again)
    assert (found.retry_of, found.opener, inspected(harness, failed).retried_as) == (failed.id, "bob", again.id)
    assert [(each.kind, each.arrival) for each in found.inputs] == [("notice", "carried"), ("answer", "woke")]
    assert chain(harness, again).items[0].retry_of == failed.id


def test_it_tells_of_a_budget_that_held_it(harness):
    harness.agent("a", runner={"kind": "acp", "preset": "claude"})
    harness.open("a", made=["a"], budget_tokens=5).say("one")
    harness.reply("a", "Yes.", usage=Usage(input_tokens=9))
    harness.say("two")
    assert inspected(harness, harness.rows(Turn)[1]).over_budget
    harness.change(budget_tokens=50)
    found = inspected(harness, harness.turn("a"))
    assert [(hold.what, hold.cause) for hold in found.holds] == [("held", "budget"), ("released", "budget")]
    assert found.attempts[0].generation.model == "claude"


def test_a_coding_agents_own_calls_are_listed_up_to_the_limit(harness):
    harness.open("a").say("go")
    turn = harness.turn("a")
    own = OwnCall(id="1", name="Read", arguments="x" * 9000, result="text")
    harness.do(tool_calls.report_activity, HOST, ActivityReport(**harness.about(turn), narration="Reading.", call=own))
    found = inspected(harness, turn)
    [_, called] = found.attempts[0].steps
    assert (called.name, called.outcome, len(called.arguments)) == ("Read", "done", 2000)
    assert (found.narration, found.calls_left_out) == (["Reading."], 0)

    def flood(ctx):
        with lock_channel(ctx, turn.channel_id) as locked:
            for number in range(limits.INSPECTED_CALLS + 1):
                tool_calls._record(locked, turn, str(number), "Read", "")

    harness.do(flood)
    found = inspected(harness, turn)
    assert (kinds(found.attempts[0]).count("call"), found.calls_left_out) == (limits.INSPECTED_CALLS, 2)


def test_it_names_who_stopped_a_turn(harness):
    harness.open("a").say("one")
    running = harness.turn("a")
    harness.say("two")
    harness.wait(1)
    harness.stop(by=BOB)
    harness.wait(1)
    harness.reply("a", "half a rep")
    cut, unstarted = (inspected(harness, turn) for turn in harness.rows(Turn))
    assert (cut.id, cut.stop.by, cut.partial_text, cut.boundary.aborted) == (running.id, "bob", "half a rep", True)
    assert (unstarted.stop.by, unstarted.attempts) == ("bob", [])
    harness.say("three")
    heard = [(each.kind, each.arrival, each.stopped) for each in inspected(harness, harness.turn("a")).inputs]
    assert sorted(heard) == [("human", "carried", True), ("human", "woke", False), ("notice", "carried", False)]


def test_a_turns_events_are_found_after_the_clock_was_set_back(harness):
    harness.open("a").say("go")
    turn = harness.turn("a")
    harness.wait(-3600)
    harness.reply("a", "Done.")
    found = inspected(harness, turn)
    assert (len(found.attempts), found.boundary.outcome) == (1, "completed")


def test_a_turn_that_retention_has_erased_says_so_and_keeps_its_attempts(harness):
    harness.open("a").say("go")
    turn = harness.turn("a")
    harness.reply("a", "Done.")
    assert not inspected(harness, turn).erased
    harness.wait(1)

    def erase(ctx):
        ctx.db.delete(HistoryEntry, turn_id=turn.id)
        ctx.db.update(ctx.db.one(Channel), erased_until=ctx.now)

    harness.do(erase)
    found = inspected(harness, turn)
    assert (found.erased, [attempt.steps for attempt in found.attempts]) == (True, [[]])


def test_it_tells_of_a_hold_and_who_continued(harness):
    harness.open("a", "b", max_chain_turns=1).say("@a go")
    asker = harness.turn("a")
    harness.reply("a", "@b you")
    harness.go_on()
    found = inspected(harness, harness.turn("b"))
    assert [(hold.what, hold.by) for hold in found.holds] == [("held", None), ("released", "ada")]
    assert (found.inputs[0].turn_id, found.return_path) == (asker.id, ["ada", "a"])
    assert [each.id for each in inspected(harness, asker).woke] == [found.id]


def test_a_member_gets_no_backstage_text_also_after_the_mode_has_changed(harness):
    harness.agent("b", permissions=["shell"])
    harness.open("sam", "b", made=["b"], mode="secretary", secretary="sam").say("please")
    for instruction in ("SECRET one", "SECRET two"):
        harness.call("sam", "dispatch", agents=["b"], instruction=instruction, dispatch_id=instruction)
    harness.reply("sam", "Asked.")
    harness.do(
        host_reports.report_retry, HOST, RetryReport(**harness.about(harness.turn("b")), cause="SECRET", delay_s=1)
    )
    harness.submit("b", harness.ask_for("b", "shell", "SECRET narration", command="SECRET command"))
    harness.reply("b", "SECRET report")
    harness.reply("sam", "Half is done.")
    harness.reply("b", "SECRET partial", outcome="failed", cause="SECRET cause")
    harness.call("sam", "dispatch", agents=["b"], instruction="SECRET three")
    harness.call("sam", "dispatch", agents=["b"], instruction="SECRET four")
    harness.change(mode="open")
    harness.reply("b", "SECRET stopped")
    harness.say("@b hello")
    assert "SECRET four" in harness.prompt("b")

    def everything(by):
        return [
            inspected(harness, turn, by).model_dump_json() + chain(harness, turn, by).model_dump_json()
            for turn in turns
        ]

    turns = harness.rows(Turn)
    assert all("SECRET" in text for text in everything(ADA)[:-1])
    assert not any("SECRET" in text for text in everything(BOB))
    harness.change(backstage="members")
    assert "SECRET command" in everything(BOB)[1]


def test_a_preamble_is_compared_with_the_one_before_for_managers_only(harness):
    harness.open("a", goal="Ship it.", backstage="members").say("one")
    harness.reply("a", "Yes.")
    harness.change(goal="Test it.")
    harness.say("two")
    first, second = (harness.read(preamble_view, "@A", number) for number in (1, 2))
    assert (first.previous, first.changes, second.preamble) == (None, None, harness.rows(Generation)[1].preamble)
    changed = [line for line in second.changes.split("\n") if line[0] in "+-"]
    assert [(line[0], line[-8:]) for line in changed] == [("-", "Ship it."), ("+", "Test it.")]
    assert second.previous.reason == "its preamble is out of date"
    harness.do(lambda ctx: ctx.db.update(ctx.db.one(Generation, number=1), runner_kind="model"))
    assert "AGENTS.md" in harness.read(preamble_view, "a", 1).additions[0]
    with pytest.raises(Forbidden):
        harness.read(preamble_view, "a", 2, by=BOB)
    for number in (0, 3, 2**40):
        with pytest.raises(NotFound):
            harness.read(preamble_view, "a", number)


def test_a_chain_adds_up_what_is_known_and_counts_what_is_not(harness):
    harness.open("a", "b").say("@a go")
    first = harness.turn("a")
    harness.wait(2)
    harness.reply("a", "@b you", usage=Usage(input_tokens=10, output_tokens=1, cost_usd=0.25))
    harness.wait(3)
    harness.reply("b", "Done.")
    assert chain(harness, first).ended_at is None
    harness.reply("a", "All done.", usage=Usage(input_tokens=5, cost_usd=0.5))
    harness.say("@b another chain")

    found = chain(harness, first, limit=2)
    assert (found.opening.message.text, found.ended_at) == ("@a go", harness.now)
    assert (found.totals.turns, found.totals.working_s, found.totals.unpriced) == (3, 5, 1)
    assert found.totals.usage == Usage(input_tokens=15, output_tokens=1, cost_usd=0.75)
    assert [(row.agent, row.usage.cost_usd, row.uncounted) for row in found.rows] == [("a", 0.75, 0), ("b", None, 1)]
    turns = [*found.items, *chain(harness, first, after=found.next).items]
    woke = [(turn.agent, cause.kind, cause.sender, cause.turn_id) for turn in turns for cause in turn.causes]
    assert woke == [("a", "human", "ada", None), ("b", "ask", "a", first.id), ("a", "answer", "b", turns[1].id)]


def test_a_shared_turn_is_in_the_chain_of_its_newest_message(harness):
    harness.open("a").say("one")
    harness.say("two")
    harness.say("three")
    shared = harness.rows(Turn)[1]
    assert chain(harness, shared).opening.message.text == "three"
    emptied = harness.read(chain_view, harness.now, shared.chain_id - 1, 0, 100)
    assert (emptied.items, emptied.opening, emptied.totals.usage.cost_usd) == ([], None, None)


def test_a_chain_shows_a_task_only_to_those_who_are_in_it(harness):
    harness.agent("b", permissions=["tasks.create"])
    harness.open("sam", "b", made=["b"], mode="secretary", secretary="sam").say("please")
    harness.call("sam", "dispatch", agents=["b"], instruction="Open a task.")
    opener = harness.turn("b")
    harness.call("b", "task_create", name="hush", prompt="Quietly.", agents=["b"])

    task = chain(harness, opener).items[-1]
    assert (task.channel, task.causes[0].turn_id, task.causes[0].channel) == ("hush", opener.id, "room")
    assert [each.id for each in inspected(harness, opener).woke] == [task.id]
    seen = chain(harness, opener, by=BOB)
    assert (seen.hidden_turns, seen.totals.turns) == (1, 2)
    assert "hush" not in seen.model_dump_json() + inspected(harness, opener, by=BOB).model_dump_json()
    with pytest.raises(NotFound):
        harness.read(inspect, harness.actions.drafts, task.id, by=BOB)
    with pytest.raises(NotFound):
        harness.read(chain_view, harness.now, opener.chain_id + 1, 0, 100)
