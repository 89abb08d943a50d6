"""Handles what hosts report of their turns.

Only the current attempt on a live generation may write, and each numbered report takes effect once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.provider_queues import pause_provider
from orchestra.actions.spending import charge, charge_cut_off, hold, may_be_billed, spent_budget, usage_with
from orchestra.actions.turns import end
from orchestra.actions.turns.corrections import record_correction
from orchestra.actions.turns.expected_reads import reads_for
from orchestra.actions.turns.fallbacks import fall_back, has_fallback
from orchestra.actions.turns.generations import retire
from orchestra.actions.turns.history import answer_open_calls, append_to_history
from orchestra.actions.turns.replies import take_reply
from orchestra.actions.turns.reply_files import take_files
from orchestra.core import limits
from orchestra.core.text.sizes import one_line
from orchestra.core.turns.states import IN_FLIGHT, State, Trigger, classify_reply, could_become_pass
from orchestra.core.types import lane_of
from orchestra.protocol.history import Prompt
from orchestra.protocol.tool_calls import ToldReport
from orchestra.protocol.turns import Ack, EndReport, LostReport, Report, RetryReport, StepReport, Usage
from orchestra.queries.directory import is_coding_agent
from orchestra.schemas import events
from orchestra.store.tables import Generation, ToolUse, Turn


@dataclass(frozen=True)
class ReportedTurn:
    locked: LockedChannel
    turn: Turn
    generation: Generation
    is_repeat: bool

    @property
    def go_on(self) -> bool:
        return self.turn.state is State.ACTIVE


def report_step(ctx: ActionContext, host: str, report: StepReport) -> Ack:
    """Records a model response that calls tools, and counts its usage."""
    with reported_turn(ctx, host, report) as reported:
        if reported is None or reported.is_repeat:
            return Ack(go_on=bool(reported and reported.go_on))
        locked, response = reported.locked, report.response
        turn = locked.leave_provider_queue(_count_request(reported, report.usage))
        if not reported.go_on:
            return Ack(go_on=False)
        if turn.requests >= limits.REQUESTS_PER_TURN:
            end.fail(locked, turn, f"it reached the limit of {limits.REQUESTS_PER_TURN} model requests in one turn")
            return Ack(go_on=False)
        if not _are_new(locked, turn, [call.id for call in response.calls]):
            end.fail(locked, turn, "its runner gave a tool call an id that is too long, or not its own")
            return Ack(go_on=False)
        narrate(locked, turn, response.text)
        append_to_history(locked, turn, response)
        _count_response(locked, turn)
        for call in response.calls:
            names = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            locked.db.insert(ToolUse, turn_id=turn.id, attempt=turn.attempt, created_at=locked.now, **names)
        return Ack(go_on=True)


def report_retry(ctx: ActionContext, host: str, report: RetryReport) -> Ack:
    with reported_turn(ctx, host, report) as reported:
        if reported and report.correction and not reported.is_repeat:
            # Like a step, a rejected response is charged even after a stop.
            turn = _count_request(reported, report.correction.usage) if report.correction.rejected else reported.turn
            if reported.go_on:
                record_correction(reported.locked, turn, report.correction)
        if reported and reported.go_on and not reported.is_repeat:
            if report.was_cut_off:
                charge_cut_off(reported.locked, reported.turn, reported.generation)
            if report.paused_provider:
                pause_provider(ctx, report.paused_provider, report.delay_s)
            if not check_budget_or_hold(reported.locked, reported.locked.leave_provider_queue(reported.turn)):
                return Ack(go_on=False)
            turn, cause = reported.turn, one_line(report.cause, 500)
            event = events.RequestRetrying(turn_id=turn.id, agent=turn.agent, delay_s=report.delay_s, cause=cause)
            reported.locked.emit(event, backstage={"cause"} if lane_of(turn.role) == "backstage" else set())
        return Ack(go_on=bool(reported and reported.go_on))


def report_told(ctx: ActionContext, host: str, report: ToldReport) -> Ack:
    with reported_turn(ctx, host, report) as reported:
        if reported and reported.go_on and not reported.is_repeat:
            append_to_history(reported.locked, reported.turn, Prompt(text=report.text))
        return Ack(go_on=bool(reported and reported.go_on))


def report_end(ctx: ActionContext, host: str, report: EndReport) -> Ack:
    with reported_turn(ctx, host, report) as reported:
        if reported and not reported.is_repeat:
            _end(reported, report)
    return Ack(go_on=False)


def report_lost(ctx: ActionContext, host: str, report: LostReport) -> Ack:
    if generation := ctx.db.first(Generation, id=report.generation, host=host):
        with lock_channel(ctx, generation.channel_id) as locked:
            if generation := locked.db.first(Generation, id=generation.id, retired_at=None):
                retire(locked, generation, "its runner died", lost=True, detail=one_line(report.cause, 500))
    return Ack(go_on=False)


def narrate(locked: LockedChannel, turn: Turn, text: str) -> Turn:
    """Appends to a turn's narration what its agent said between tool calls, unless that could be a PASS."""
    if could_become_pass(text):
        return turn
    return locked.db.update(turn, narration=[*turn.narration, text[: limits.MESSAGE_CHARS]])


def check_budget_or_hold(locked: LockedChannel, turn: Turn) -> bool:
    """Returns whether a model may make its next request, and holds its turn if a spent budget forbids that.

    A coding agent always may, since its budget is checked between turns.
    """
    if (budget := spent_budget(locked)) and not is_coding_agent(locked.db, turn):
        hold(locked, [turn], budget)
        return False
    return True


def _are_new(locked: LockedChannel, turn: Turn, call_ids: list[str]) -> bool:
    return len(set(call_ids)) == len(call_ids) and not any(
        len(each) > limits.CALL_ID_CHARS
        or locked.db.first(ToolUse, turn_id=turn.id, attempt=turn.attempt, call_id=each)
        for each in call_ids
    )


def _end(reported: ReportedTurn, report: EndReport) -> None:
    locked, turn, text = reported.locked, reported.turn, report.response.text
    partial_text = "" if could_become_pass(text) else text[: limits.MESSAGE_CHARS]
    has_steps = turn.requests > 0
    called_a_tool = bool(not text.strip() and locked.db.first(ToolUse, turn_id=turn.id))
    # A request that was refused, or never made, cost nothing. One that was cut short did.
    was_answered = report.outcome == "done" or report.usage != Usage()
    was_cut_off = text or report.was_cut_off
    if not was_answered and (was_cut_off or (report.outcome == "stopped" and may_be_billed(locked, turn))):
        charge_cut_off(locked, turn, reported.generation)
    if report.unavailable and reported.go_on and has_fallback(locked, turn):
        turn = _count_request(reported, report.usage) if was_answered else turn
        fall_back(locked, turn, report.unavailable, report.cause)
        return
    turn = _count_request(reported, report.usage, is_charged=was_answered)
    _count_response(locked, turn)
    turn, reply = take_reply(locked, turn, report)
    trigger, cause = classify_reply(reply, called_a_tool=called_a_tool)
    if turn.state is State.INTERRUPTED:
        end.abort(locked, turn, Trigger.FAIL, partial_text)
    elif report.outcome != "done":
        end.fail(
            locked, turn, report.cause or "its runner gave up without saying why", partial_text, report.unavailable
        )
    elif cause:
        end.fail(locked, turn, cause, partial_text)
    else:
        if has_steps or called_a_tool:
            answer_open_calls(locked, turn, "the turn ended first")
        # A model's history has its earlier texts already, and a coding agent's has only its replies.
        said = reply if reply != text and is_coding_agent(locked.db, turn) else text
        if said.strip():
            append_to_history(locked, turn, report.response.model_copy(update={"text": said, "calls": []}))
        files = take_files(locked, turn, reply, report.links)
        if trigger is Trigger.PASS and not files:
            end.end_as_pass(locked, turn)
        else:
            end.complete(locked, turn, "" if trigger is Trigger.PASS else reply, files)


@contextmanager
def reported_turn(ctx: ActionContext, host: str, report: Report) -> Iterator[ReportedTurn | None]:
    """Locks the channel that a report is about and yields its turn, or None if the report must be refused."""
    if (generation := ctx.db.first(Generation, id=report.generation, host=host)) is None:
        yield None
        return
    with lock_channel(ctx, generation.channel_id) as locked:
        locked.db.expect(reads_for(report, locked.channel, host))
        generation = locked.db.again(generation)
        turn = locked.db.first(Turn, id=report.turn, generation_id=generation.id)
        is_repeat = report.number <= generation.last_report
        if generation.retired_at is None and not is_repeat:
            locked.db.update(generation, last_report=report.number, used_at=locked.now)
        is_current = turn and turn.state in IN_FLIGHT and turn.attempt == report.attempt and not generation.retired_at
        yield ReportedTurn(locked, turn, generation, is_repeat) if turn and is_current else None


def _count_request(reported: ReportedTurn, usage: Usage, *, is_charged: bool = True) -> Turn:
    """Counts a model request, and adds its usage to the turn's totals and to the day's spending."""
    locked, turn, model = reported.locked, reported.turn, reported.generation.model or ""
    if is_charged and (model != "script" or usage != Usage()):
        charge(locked, turn, model, usage)
    return locked.db.update(turn, requests=turn.requests + 1, usage=usage_with(turn, usage))


def _count_response(locked: LockedChannel, turn: Turn) -> None:
    entry = locked.roster_entry(turn.agent)
    locked.db.update(entry, responses=entry.responses + 1)
