"""What hosts report of their turns.

Only the current attempt on a live generation may write, and each numbered report acts once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from orchestra.actions.channels.channel_lock import locked
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.spending import charge, charge_cut_off, hold, may_be_billed, spent_budget
from orchestra.actions.turns import end
from orchestra.actions.turns.generations import retire
from orchestra.actions.turns.history import answer_open_calls, remember
from orchestra.core import limits
from orchestra.core.text.sizes import one_line
from orchestra.core.turns.states import IN_FLIGHT, State, Trigger, could_become_pass, judge
from orchestra.core.types import lane_of
from orchestra.protocol.turns import Ack, EndReport, LostReport, Report, RetryReport, StepReport, Usage
from orchestra.queries.directory import is_coding_agent
from orchestra.store.tables.turns import Generation, ToolUse, Turn


@dataclass(frozen=True)
class Reported:
    room: Room
    turn: Turn
    generation: Generation
    is_repeat: bool

    @property
    def go_on(self) -> bool:
        return self.turn.state is State.ACTIVE


def report_step(act: Act, host: str, report: StepReport) -> Ack:
    with reported_turn(act, host, report) as reported:
        if reported is None or reported.is_repeat:
            return Ack(go_on=bool(reported and reported.go_on))
        room, response = reported.room, report.response
        turn = _count_request(reported, report.usage)
        if not reported.go_on:
            return Ack(go_on=False)
        if turn.requests >= limits.REQUESTS_PER_TURN:
            end.fail(room, turn, f"it reached the limit of {limits.REQUESTS_PER_TURN} model requests in one turn")
            return Ack(go_on=False)
        if not _are_new(room, turn, [call.id for call in response.calls]):
            end.fail(room, turn, "its runner gave a tool call an id that is too long, or not its own")
            return Ack(go_on=False)
        narrate(room, turn, response.text)
        remember(room, turn, response)
        _count_response(room, turn)
        for call in response.calls:
            names = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            room.db.insert(ToolUse, turn_id=turn.id, attempt=turn.attempt, created_at=room.now, **names)
        return Ack(go_on=True)


def report_retry(act: Act, host: str, report: RetryReport) -> Ack:
    with reported_turn(act, host, report) as reported:
        if reported and reported.go_on and not reported.is_repeat:
            if report.was_cut_off:
                charge_cut_off(reported.room, reported.turn, reported.generation)
            if not may_ask_again(reported.room, reported.turn):
                return Ack(go_on=False)
            turn, cause = reported.turn, {"cause": one_line(report.cause, 500)}
            public, backstage = ({}, cause) if lane_of(turn.role) == "backstage" else (cause, None)
            fields = {"turn_id": turn.id, "agent": turn.agent, "delay_s": report.delay_s, **public}
            reported.room.emit("agent.retrying", lane="front", backstage=backstage, **fields)
        return Ack(go_on=bool(reported and reported.go_on))


def report_end(act: Act, host: str, report: EndReport) -> Ack:
    with reported_turn(act, host, report) as reported:
        if reported and not reported.is_repeat:
            _end(reported, report)
    return Ack(go_on=False)


def report_lost(act: Act, host: str, report: LostReport) -> Ack:
    if generation := act.db.first(Generation, id=report.generation, host=host):
        with locked(act, generation.channel_id) as room:
            if generation := room.db.first(Generation, id=generation.id, retired_at=None):
                retire(room, generation, "its runner died", lost=True, detail=one_line(report.cause, 500))
    return Ack(go_on=False)


def narrate(room: Room, turn: Turn, text: str) -> Turn:
    if could_become_pass(text):
        return turn
    return room.db.update(turn, narration=[*turn.narration, text[: limits.MESSAGE_CHARS]])


def may_ask_again(room: Room, turn: Turn) -> bool:
    """Whether a model may make its next request. If not, its turn is now held.

    Coding agents are checked between turns.
    """
    if (budget := spent_budget(room)) and not is_coding_agent(room.db, turn.agent):
        hold(room, [turn], budget)
        return False
    return True


def _are_new(room: Room, turn: Turn, call_ids: list[str]) -> bool:
    return len(set(call_ids)) == len(call_ids) and not any(
        len(each) > limits.CALL_ID_CHARS or room.db.first(ToolUse, turn_id=turn.id, attempt=turn.attempt, call_id=each)
        for each in call_ids
    )


def _end(reported: Reported, report: EndReport) -> None:
    room, turn, text = reported.room, reported.turn, report.response.text
    partial_text = "" if could_become_pass(text) else text[: limits.MESSAGE_CHARS]
    called_a_tool = turn.requests > 0 or bool(not text.strip() and room.db.first(ToolUse, turn_id=turn.id))
    # A request that was refused, or never made, cost nothing. One that was cut short did.
    was_answered = report.outcome == "done" or report.usage != Usage()
    if not was_answered and (text or report.was_cut_off or (report.outcome == "stopped" and may_be_billed(room, turn))):
        charge_cut_off(room, turn, reported.generation)
    turn = _count_request(reported, report.usage, is_charged=was_answered)
    _count_response(room, turn)
    trigger, cause = judge(text, called_a_tool=called_a_tool)
    if turn.state is State.INTERRUPTED:
        end.abort(room, turn, Trigger.FAIL, partial_text)
    elif report.outcome != "done":
        end.fail(room, turn, report.cause or "its runner gave up without saying why", partial_text)
    elif cause:
        end.fail(room, turn, cause, partial_text)
    else:
        if called_a_tool:
            answer_open_calls(room, turn, "the turn ended first")
        if text.strip():
            remember(room, turn, report.response.model_copy(update={"calls": []}))
        if trigger is Trigger.PASS:
            end.let_pass(room, turn)
        else:
            end.complete(room, turn, text)


@contextmanager
def reported_turn(act: Act, host: str, report: Report) -> Iterator[Reported | None]:
    """Gives None for a report that must be refused."""
    if (generation := act.db.first(Generation, id=report.generation, host=host)) is None:
        yield None
        return
    with locked(act, generation.channel_id) as room:
        generation = room.db.again(generation)
        turn = room.db.first(Turn, id=report.turn, generation_id=generation.id)
        is_repeat = report.number <= generation.last_report
        if generation.retired_at is None and not is_repeat:
            room.db.update(generation, last_report=report.number, used_at=room.now)
        is_current = turn and turn.state in IN_FLIGHT and turn.attempt == report.attempt and not generation.retired_at
        yield Reported(room, turn, generation, is_repeat) if turn and is_current else None


def _count_request(reported: Reported, usage: Usage, *, is_charged: bool = True) -> Turn:
    """A total is null only if no request reported that figure."""
    room, turn, model = reported.room, reported.turn, reported.generation.model or ""
    if is_charged and (model != "script" or usage != Usage()):
        charge(room, turn, model, usage)
    known = usage.model_dump(exclude_none=True)
    total = turn.usage | {name: turn.usage.get(name, 0) + amount for name, amount in known.items()}
    return room.db.update(turn, requests=turn.requests + 1, usage=total)


def _count_response(room: Room, turn: Turn) -> None:
    seat = room.seat(turn.agent)
    room.db.update(seat, responses=seat.responses + 1)
