"""Passes a crew agent's replies to the Secretary, and ends dispatches.

A dispatch may take several turns, since its jobs wake its agent again. Until the last of them its replies are
*interim*, and are stored on the dispatch.
"""

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.midturn_inputs import deferred_inputs, dispatch_of
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn, wake
from orchestra.core.messages.routing import ReplyPath, hand_back
from orchestra.core.text.sizes import one_line
from orchestra.core.types import DispatchState, InputKind
from orchestra.schemas import events
from orchestra.store.tables import Dispatch, Job, Message, Turn


def report_back(locked: LockedChannel, turn: Turn, reply: Message | None) -> None:
    """Passes the reply of a crew agent's successful turn to the Secretary, or stores it as interim if work is left."""
    dispatch = locked.db.one(Dispatch, id=turn.dispatch_id)
    if dispatch.state == "open" and has_work_left(locked, dispatch):
        interim = [*(dispatch.interim or ()), *([reply.id] if reply else ())]
        locked.db.update(dispatch, interim=interim, interim_since=dispatch.interim_since or locked.now)
    elif reply:
        end_dispatch(locked, turn, "completed", "report", message_id=reply.id)
    elif dispatch.state == "open":
        text = f"{turn.agent} finished, and had nothing{' more' if dispatch.interim else ''} to report."
        end_dispatch(locked, turn, "completed", "notice", text=text)


def has_work_left(locked: LockedChannel, dispatch: Dispatch) -> bool:
    return bool(
        locked.db.find(Job, ended_at=None, channel_id=locked.id, dispatch_id=dispatch.id)
        or locked.unfinished(dispatch_id=dispatch.id)
        or any(dispatch_of(deferred) == dispatch.id for deferred in deferred_inputs(locked, dispatch.agent))
    )


def end_dispatch(
    locked: LockedChannel,
    turn: Turn,
    state: DispatchState,
    kind: InputKind,
    *,
    message_id: int | None = None,
    text: str = "",
    label: str = "",
) -> None:
    """Ends a dispatch and tells the Secretary once, waking it unless the dispatch was stopped.

    A job can outlast its dispatch. What its agent then reports still reaches the Secretary.
    """
    dispatch = locked.db.one(Dispatch, id=turn.dispatch_id)
    if dispatch.state != "open" and "stopped" in (state, dispatch.state):
        return
    close_dispatch(locked, turn, state)
    subject = f"dispatch to {dispatch.agent}: {dispatch.given_id or dispatch.instruction}"
    label = label or (state if dispatch.state == "open" else "later news of the")
    told: list[tuple[InputKind, InputContent]] = [
        ("report", InputContent(turn.agent, earlier, "", one_line(f"interim reply to the {subject}", 120), turn.id))
        for earlier in dispatch.interim or ()
    ]
    told.append((kind, InputContent(turn.agent, message_id, text, one_line(f"{label} {subject}", 120), turn.id)))
    for each, content in told:
        for back in hand_back(path_of(locked, turn), each):
            if state == "stopped":
                queue_for_next_turn(locked, back.agent, each, content)
            else:
                wake(locked, back, turn.chain_id, content)


def complete_quietly(locked: LockedChannel, turn: Turn) -> None:
    """Completes the dispatch of a crew agent that closes the channel, and wakes nobody.

    If the channel is reopened, the Secretary still gets the interim replies.
    """
    for earlier in locked.db.one(Dispatch, id=turn.dispatch_id).interim or ():
        for back in hand_back(path_of(locked, turn), "report"):
            content = InputContent(turn.agent, earlier, about="interim reply to a dispatch")
            queue_for_next_turn(locked, back.agent, "report", content)
    close_dispatch(locked, turn, "completed")


def close_dispatch(locked: LockedChannel, turn: Turn, state: DispatchState) -> None:
    """Marks a turn's dispatch as ended, if it is open, without telling the Secretary."""
    if dispatch := locked.db.first(Dispatch, id=turn.dispatch_id, state="open"):
        locked.db.update(dispatch, state=state, ended_at=locked.now, interim=None, interim_since=None)
        locked.emit(events.DispatchEnded(dispatch_id=dispatch.id, agent=dispatch.agent, state=state, turn_id=turn.id))


def path_of(locked: LockedChannel, turn: Turn) -> ReplyPath:
    """Returns a turn's reply path without the agents that have left the channel, which an ended turn still names."""
    return ReplyPath(tuple(turn.humans), tuple(asker for asker in turn.askers if asker in locked.agents))
