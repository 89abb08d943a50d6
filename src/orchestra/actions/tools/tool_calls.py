"""Handles hosts' reports of tool calls. A call is committed before it runs, and runs once per id."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic import ValidationError

from orchestra.actions.approvals.approval_requests import seek_answer, seek_approval, withdraw_cards
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.network import take_in_outside_text
from orchestra.actions.tools import registry
from orchestra.actions.tools.attachment_reading import result_to_store
from orchestra.actions.turns.history import append_to_history, has_open_calls
from orchestra.actions.turns.host_reports import check_budget_or_hold, narrate, reported_turn
from orchestra.actions.turns.midturn_inputs import deferred_inputs_for
from orchestra.core import limits
from orchestra.core.approvals.policy import Action, is_masked
from orchestra.core.erasure.copies import Passage
from orchestra.core.mcp_tools import server_of
from orchestra.core.network.distrust import SourceKind
from orchestra.core.projects.refs import is_open_to_anyone
from orchestra.core.text.sizes import one_line
from orchestra.core.types import lane_of, tool_lane_of
from orchestra.protocol.history import ToolResult
from orchestra.protocol.host_tools import FetchArguments
from orchestra.protocol.tool_calls import (
    ActivityReport,
    AskAnswer,
    AskReport,
    NoteReport,
    OwnCall,
    Question,
    ResultReport,
)
from orchestra.protocol.turns import Ack, CallAnswer, CallReport
from orchestra.schemas import events
from orchestra.store.tables import ToolUse, Turn
from orchestra.text import envelopes, times
from orchestra.text.cards import MASKED_ARGUMENTS_ERROR, MASKED_COMMAND_ERROR, decision_text

_OVER = "Refused: the turn is over."
# The tools whose results are wrapped in an envelope, each with the author that the envelope names.
_FOREIGN = {"pull_request": "people and checks on the forge", "job": envelopes.JOB_AUTHOR}
_FOREIGN |= {"web_fetch": "strangers on the web", "web_search": "a model, from what strangers wrote on the web"}
# The tools whose results are outside text.
_OUTSIDE: dict[str, SourceKind] = {"pull_request": "pull_request", "web_fetch": "web", "web_search": "web"}
# Only a call that has waited for a human takes this long.
_LONG_WAIT = timedelta(minutes=15)


def report_call(ctx: ActionContext, host: str, report: CallReport) -> CallAnswer:
    """Records a tool call, and answers with its result, what it must wait for, or permission to run it on the host."""
    call = report.call
    if call.name in registry.NEED_THE_DIRECTORY:
        ctx.lock_directory()
    with reported_turn(ctx, host, report) as reported:
        if reported is None or not reported.go_on:
            refusal = ToolResult(call_id=call.id, name=call.name, text=_OVER, is_error=True)
            return CallAnswer(go_on=False, result=refusal)
        locked, turn = reported.locked, reported.turn
        if len(call.id) > limits.CALL_ID_CHARS:
            text = f"Refused: a call's id holds at most {limits.CALL_ID_CHARS} characters."
            return CallAnswer(go_on=True, result=ToolResult(call_id=call.id, name=call.name, text=text, is_error=True))
        use = _use(locked, turn, call.id) or _record(locked, turn, call.id, call.name, call.arguments)
        if use.result is not None:
            return _answer(locked, turn, use)
        # A repeated report must not run a call twice. These two only read, and need what the answer carries.
        if use.started_at and use.name not in ("job", "read_attachment"):
            return CallAnswer(go_on=True)
        match registry.run_tool(locked, turn, use, report):
            case registry.WaitForCard(card):
                return CallAnswer(go_on=True, card=card)
            case registry.WaitForJob(job, seconds):
                return CallAnswer(go_on=True, job=job, wait_s=seconds)
            case registry.FinishedCall(result, is_error, then):
                use = _finish(locked, turn, use, result, is_error)
                if then is None:
                    return _answer(locked, turn, use)
                then()
                return CallAnswer(go_on=False, result=_result_of(use))
            case registry.RunOnHost(job_key, attachment):
                if not use.started_at:
                    _start(locked, turn, use)
                if report.mcp_tool and report.mcp_tool.is_open_world:
                    take_in_outside_text(locked, "mcp", server_of(use.name) or "")
                return CallAnswer(go_on=True, job_key=job_key, attachment=attachment)


def report_result(ctx: ActionContext, host: str, report: ResultReport) -> CallAnswer:
    """Records the result of a call that ran on the host, even after a stop, so that its outcome is known.

    For a call that never got permission to run, only an error is accepted.
    """
    result = report.result
    with reported_turn(ctx, host, report) as reported:
        use = _use(reported.locked, reported.turn, result.call_id) if reported else None
        if reported is None or use is None or not (use.started_at or result.is_error):
            return CallAnswer(go_on=False, result=result)
        if use.result is None:
            withdraw_cards(reported.locked, reported.turn, attempt=use.attempt, call_id=use.call_id)
            text = result.text
            if (author := _FOREIGN.get(use.name)) and not result.is_error:
                text = envelopes.envelope(text[: limits.RESULT_CHARS - 500], author=author, about=use.name)
            if (source := _OUTSIDE.get(use.name) or _fetched_source(use)) and not result.is_error:
                take_in_outside_text(reported.locked, source)
            if report.skill and use.name == "read_skill":
                ctx.db.update(use, skill={"name": report.skill.name, "blob": report.skill.blob})
            kept = (text, True) if result.is_error else result_to_store(reported.locked, reported.turn, use, text)
            use = _finish(reported.locked, reported.turn, use, *kept)
        if not reported.go_on:
            return CallAnswer(go_on=False, result=_result_of(use))
        return _answer(reported.locked, reported.turn, use)


def report_ask(ctx: ActionContext, host: str, report: AskReport) -> AskAnswer:
    """Handles a question or a request for approval that a host raises during a turn."""
    request = report.request
    with reported_turn(ctx, host, report) as reported:
        if reported is None or not reported.go_on:
            return AskAnswer(go_on=False, text=_OVER)
        locked, turn = reported.locked, reported.turn
        if isinstance(request, Question):
            if turn.role == "crew":
                return AskAnswer(go_on=True, text="Crew cannot ask the humans. Put the question in your report.")
            options = [option[: limits.OPTION_CHARS] for option in request.options[: limits.ELICITED_OPTIONS]]
            card = seek_answer(locked, turn, report.call_id, request.question[: limits.QUESTION_CHARS], options)
        elif request.effect in ("publish", "comment") and "publish" not in locked.agents[turn.agent].permissions:
            return AskAnswer(go_on=True, text="Refused: you no longer have the permission to publish.")
        elif request.effect in ("read", "edit") and request.in_workspace:
            return AskAnswer(go_on=True, accepted=True)
        elif len(request.action) > (
            most := limits.COMMAND_CHARS if request.effect == "execute" else limits.RESULT_CHARS
        ):
            return AskAnswer(go_on=True, text=f"Refused: nobody can review more than {most:,} characters. Split it up.")
        elif is_masked(action := Action(request.effect, one_line(request.tool), request.action, request.hints)):
            error = MASKED_ARGUMENTS_ERROR if action.effect == "comment" else MASKED_COMMAND_ERROR
            return AskAnswer(go_on=True, text=f"Refused: {error}.")
        else:
            card = seek_approval(locked, turn, report.call_id, action, request.publication)
        if card.state == "pending":
            return AskAnswer(go_on=True, card=card.id)
        if card.state == "accepted":
            return AskAnswer(go_on=True, accepted=True, text=card.answer)
        text = decision_text(card).text
        return AskAnswer(go_on=True, text=text, has_comment=card.basis == "human" and bool(card.answer))


def report_activity(ctx: ActionContext, host: str, report: ActivityReport) -> Ack:
    """Records a coding agent's narration, its plan and the calls that it makes to its own tools."""
    with reported_turn(ctx, host, report) as reported:
        if reported and reported.go_on and not reported.is_repeat:
            locked, turn = reported.locked, narrate(reported.locked, reported.turn, report.narration)
            if report.call:
                _own_call(locked, turn, report.call)
            if report.plan is not None:
                plan = [{"text": one_line(step.text), "state": step.state} for step in report.plan[: limits.PLAN_STEPS]]
                locked.db.update(turn, plan=plan)
                event = events.PlanChanged(turn_id=turn.id, agent=turn.agent, plan=plan)
                locked.emit(event, lane=tool_lane_of(turn.role))
        return Ack(go_on=bool(reported and reported.go_on))


def report_note(ctx: ActionContext, host: str, report: NoteReport) -> Ack:
    with reported_turn(ctx, host, report) as reported:
        if reported and reported.go_on and not reported.is_repeat:
            locked, turn = reported.locked, reported.turn
            locked.note(f"@{turn.agent} {one_line(report.text, 1000)}", lane=lane_of(turn.role), turn_id=turn.id)
        return Ack(go_on=bool(reported and reported.go_on))


def _fetched_source(use: ToolUse) -> SourceKind | None:
    """Anyone can put commits under a pull request's ref, so fetching one takes in outside text."""
    with suppress(ValidationError):
        if use.name == "project_fetch" and is_open_to_anyone(FetchArguments.model_validate_json(use.arguments).ref):
            return "pull_request"
    return None


def _answer(locked: LockedChannel, turn: Turn, use: ToolUse) -> CallAnswer:
    """Returns a finished call's result to the host.

    The last result of a step leads to another model request, so the turn is held here if a budget is spent.
    """
    ends_a_step = use.in_history and not has_open_calls(locked, turn)
    if ends_a_step and not check_budget_or_hold(locked, turn):
        return CallAnswer(go_on=False, result=_result_of(use))
    return CallAnswer(go_on=True, result=_result_of(use), has_inputs=bool(deferred_inputs_for(locked, turn)))


def _own_call(locked: LockedChannel, turn: Turn, call: OwnCall) -> None:
    """Records the start or the result of a call that a coding agent makes to one of its own tools."""
    call_id, said = f"own:{call.id}", {"name": one_line(call.name), "arguments": call.arguments[: limits.RESULT_CHARS]}
    if use := _use(locked, turn, call_id):
        use = locked.db.update(use, **said)
    else:
        use = _start(locked, turn, _record(locked, turn, call_id, **said))
    if call.result is not None and use.result is None:
        _finish(locked, turn, use, call.result, call.is_error)
        if call.reads_the_web and not call.is_error:
            take_in_outside_text(locked, "web")


def _use(locked: LockedChannel, turn: Turn, call_id: str) -> ToolUse | None:
    return locked.db.first(ToolUse, turn_id=turn.id, attempt=turn.attempt, call_id=call_id)


def _record(locked: LockedChannel, turn: Turn, call_id: str, name: str, arguments: str) -> ToolUse:
    names = {"call_id": call_id, "name": name, "arguments": arguments}
    return locked.db.insert(
        ToolUse, turn_id=turn.id, attempt=turn.attempt, in_history=False, created_at=locked.now, **names
    )


def _start(locked: LockedChannel, turn: Turn, use: ToolUse) -> ToolUse:
    _announce(locked, turn, use)
    return locked.db.update(use, started_at=locked.now)


def _finish(locked: LockedChannel, turn: Turn, use: ToolUse, result: Passage | str, is_error: bool) -> ToolUse:
    kept = Passage.joined([result]).part(0, limits.RESULT_CHARS)
    # Only a model's own call gets the time added, since a program may be parsing the result of any other.
    if use.in_history and locked.now - use.created_at > _LONG_WAIT:
        kept = Passage.joined([kept, times.present(locked.now)])
    text = kept.text.replace("\0", "\ufffd")
    use = locked.db.update(use, result=text, copies=kept.column, is_error=is_error, ended_at=locked.now)
    if use.in_history:
        append_to_history(locked, turn, _result_of(use), use.copies)
    _announce(locked, turn, use)
    return use


def _result_of(use: ToolUse) -> ToolResult:
    return ToolResult(call_id=use.call_id, name=use.name, text=use.result or "", is_error=use.is_error)


def _announce(locked: LockedChannel, turn: Turn, use: ToolUse) -> None:
    """Emits the event for a call that has just started on its host, or has just got its result."""
    call: dict[str, Any] = {"call": use.id, "tool": one_line(use.name), "arguments": one_line(use.arguments, 500)}
    call |= {"turn_id": turn.id, "agent": turn.agent}
    event = events.ToolStarted(**call) if use.result is None else events.ToolCalled(**call, is_error=use.is_error)
    locked.emit(event, lane=tool_lane_of(turn.role))
