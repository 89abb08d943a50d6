"""Ends turns, acts on each outcome, and emits each turn's one boundary event."""

from orchestra.actions.approvals.approval_requests import withdraw_cards
from orchestra.actions.channels.locked_channel import LockedChannel, join_mentions
from orchestra.actions.inbox import alert, pass_on_hold_alerts
from orchestra.actions.schedule_failures import count_failure
from orchestra.actions.turns.build_prompt import build_midturn_prompt
from orchestra.actions.turns.debts import settle_debts
from orchestra.actions.turns.dispatches import complete_quietly, end_dispatch, path_of, report_back
from orchestra.actions.turns.history import answer_open_calls, append_to_history
from orchestra.actions.turns.midturn_inputs import requeue
from orchestra.actions.turns.reply_files import ReplyFiles, discard_files, take_files
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn, wake
from orchestra.core.messages.routing import Route, Wake, hand_back, route_reply
from orchestra.core.people.permissions import may_use
from orchestra.core.text.sizes import one_line
from orchestra.core.turns.states import State, StopCause, Trigger
from orchestra.core.types import Unavailability, lane_of
from orchestra.protocol.history import Prompt
from orchestra.queries.directory import is_coding_agent
from orchestra.queries.turns.debts import owed_in, results_in
from orchestra.queries.turns.reply_sources import sources_of_reply
from orchestra.schemas import events
from orchestra.store.tables import Chain, Input, Message, Turn

_CAUSE_CHARS = 1000


def complete(locked: LockedChannel, turn: Turn, reply: str, files: ReplyFiles) -> None:
    turn = _end(locked, turn, Trigger.COMPLETE, partial_text="")
    if not (reply.strip() or files):
        settle_debts(locked, turn, None)
        _hand_back_silence(locked, turn)
    elif turn.dispatch_id:
        report_back(locked, turn, _post_backstage(locked, turn, reply, files))
    else:
        _post_and_route(locked, turn, reply, files)
    _boundary(locked, turn)


def complete_unrouted(locked: LockedChannel, turn: Turn, report: str) -> None:
    """Completes the turn that closes its channel. The report is posted in the front lane, and wakes nobody."""
    answer_open_calls(locked, turn, "the task was closed")
    turn = _end(locked, turn, Trigger.COMPLETE, partial_text="")
    files = take_files(locked, turn, report)
    if report or (files and turn.role != "crew"):
        _post(locked, turn, report, files)
    elif files:
        _post_backstage(locked, turn, "", files)
    if turn.dispatch_id:
        complete_quietly(locked, turn)
    _boundary(locked, turn)


def end_as_pass(locked: LockedChannel, turn: Turn) -> None:
    """Ends a turn whose agent replied PASS."""
    turn = _end(locked, turn, Trigger.PASS, partial_text="")
    settle_debts(locked, turn, None)
    if turn.dispatch_id:
        _hand_back_silence(locked, turn)
    _boundary(locked, turn)


def fail(
    locked: LockedChannel, turn: Turn, cause: str, partial_text: str = "", unavailable: Unavailability | None = None
) -> None:
    cause = one_line(cause, _CAUSE_CHARS)
    answer_open_calls(locked, turn, "the turn failed")
    _keep_what_came_midway(locked, turn)
    discard_files(locked, turn)
    turn = _end(locked, turn, Trigger.FAIL, partial_text=partial_text, error=cause, unavailable=unavailable)
    text = f"@{turn.agent}'s turn failed: {cause}"
    note = locked.note(text, lane=lane_of(turn.role), turn_id=turn.id, kind="failure")
    # If an agent asked for the turn, it is told instead of the humans, and may handle the failure itself.
    if not turn.askers:
        # The answer that earlier turns put off was due in this one, if it had a result to pass on.
        owed = owed_in(locked.db, turn, locked.members) if results_in(locked.db, turn) else ()
        alert(locked, "failure", [*turn.humans, *owed], note)
    settle_debts(locked, turn, None)
    count_failure(locked, turn)
    if turn.prompt_id:
        text = "Your last turn failed, and none of your reply was posted."
        queue_for_next_turn(locked, turn.agent, "notice", InputContent("system", text=text, about="your last turn"))
    if turn.dispatch_id:
        end_dispatch(locked, turn, "failed", "notice", text=f"{turn.agent} failed, and sent no report. Cause: {cause}")
    else:
        _notify_asker(locked, turn, f"{turn.agent} failed, and gave you no answer. Cause: {cause}")
    _boundary(locked, turn)


def abort(
    locked: LockedChannel, turn: Turn, trigger: Trigger, partial_text: str = "", *, stop: StopCause | None = None
) -> None:
    """Ends a turn that is stopped before it runs, or that was interrupted and is now known to be over."""
    if turn.state is State.INTERRUPTED:
        answer_open_calls(locked, turn, "the turn was stopped")
    _keep_what_came_midway(locked, turn)
    discard_files(locked, turn)
    _boundary(locked, _end(locked, turn, trigger, partial_text=partial_text or turn.partial_text), stop)
    if turn.over_budget or turn.held_unattended:
        pass_on_hold_alerts(locked, turn)


def _keep_what_came_midway(locked: LockedChannel, turn: Turn) -> None:
    """Adds a coding agent's mid-turn inputs to its history, since they may never have reached its session."""
    told = [each for each in locked.db.find(Input, turn_id=turn.id) if each.handover] if turn.prompt_id else []
    if told and turn.agent in locked.agents and is_coding_agent(locked.db, turn):
        prompt = build_midturn_prompt(locked, turn, told)
        append_to_history(locked, turn, Prompt(text=prompt.text), prompt.column)


def _post_backstage(locked: LockedChannel, turn: Turn, reply: str, files: ReplyFiles) -> Message:
    message = locked.post(
        turn.agent, "agent", reply, lane="backstage", turn_id=turn.id, sources=turn.sources, attachments=files.summaries
    )
    return files.tie_to(locked, message)


def _post(locked: LockedChannel, turn: Turn, reply: str, files: ReplyFiles) -> tuple[Message, Route]:
    """Posts a reply in the front lane and notifies the humans whom it mentions. It wakes nobody."""
    you = owed_in(locked.db, turn, locked.members)
    route = route_reply(locked.participants, turn.agent, reply, path_of(locked, turn), you)
    message = locked.post(
        turn.agent,
        "agent",
        reply,
        turn_id=turn.id,
        sources=sources_of_reply(locked.db, turn),
        attachments=files.summaries,
        notified=list(route.notified),
    )
    files.tie_to(locked, message)
    locked.update_memberships_for(message, route)
    alert(locked, "mention", route.notified, message)
    settle_debts(locked, turn, route.notified)
    return message, route


def _post_and_route(locked: LockedChannel, turn: Turn, reply: str, files: ReplyFiles) -> None:
    message, route = _post(locked, turn, reply, files)
    if not route.wakes:
        return
    opener = locked.db.one(Chain, id=turn.chain_id).opener
    barred = [ask.agent for ask in route.wakes if _is_barred(locked, ask, opener)]
    for woken in route.wakes:
        if woken.agent not in barred:
            wake(locked, woken, turn.chain_id, InputContent(turn.agent, message.id, cause_turn_id=turn.id))
    if barred:
        text = f"{join_mentions(barred)} did not wake: this is work for @{opener}, who is not among the users."
        locked.note(text, turn_id=turn.id)
        queue_for_next_turn(locked, turn.agent, "notice", InputContent("system", text=text, about="your last reply"))


def _is_barred(locked: LockedChannel, woken: Wake, opener: str) -> bool:
    """Returns whether a wake asks an agent that the chain's opener may not use, even through another agent."""
    return woken.kind == "ask" and not may_use(opener, locked.agents[woken.agent].users)


def _hand_back_silence(locked: LockedChannel, turn: Turn) -> None:
    if turn.dispatch_id:
        report_back(locked, turn, None)
    elif turn.askers:
        _notify_asker(locked, turn, f"{turn.agent} finished its turn without a reply.")
    elif turn.role == "peer":
        locked.note(f"@{turn.agent} finished without a reply.", turn_id=turn.id)


def _notify_asker(locked: LockedChannel, turn: Turn, text: str) -> None:
    for back in hand_back(path_of(locked, turn), "notice"):
        content = InputContent("system", text=text, about=f"your request to {turn.agent}", cause_turn_id=turn.id)
        wake(locked, back, turn.chain_id, content)


def _end(locked: LockedChannel, turn: Turn, trigger: Trigger, **values: object) -> Turn:
    withdraw_cards(locked, turn)
    waits = {"awaits_host": False, "over_budget": False, "held_unattended": False}
    return locked.move(turn, trigger, ended_at=locked.now, **waits, **values)


def _boundary(locked: LockedChannel, turn: Turn, stop: StopCause | None = None) -> None:
    """Requeues the agent's deferred inputs, and emits the event that marks the end of its turn.

    Call it after the reply and the wakes, so that a reader who follows a chain never sees it end too soon.
    """
    requeue(locked, turn.agent)
    locked.ctx.metric_updates.append(turn)
    by, reason = stop or (None, None)
    event = events.TurnComplete(
        turn_id=turn.id, agent=turn.agent, outcome=turn.state, aborted=turn.state is State.ABORTED, by=by, reason=reason
    )
    locked.emit(event)
