"""Stop."""

from collections.abc import Sequence

import sqlalchemy as sa

from orchestra.actions.act import Act
from orchestra.actions.cards import withdraw_cards
from orchestra.actions.ending import abort, end_dispatch
from orchestra.actions.entering import entered
from orchestra.actions.messages import seated
from orchestra.actions.room import Room, listed
from orchestra.actions.waking import News, tell
from orchestra.core.access import Caller
from orchestra.core.errors import NotFound
from orchestra.core.turns import STOPPABLE, State, Trigger
from orchestra.core.words import REQUESTS
from orchestra.store.rows import table_of
from orchestra.store.work import Generation, Input, Turn


def stop(act: Act, caller: Caller, channel: str, *, agent: str | None = None, turn_id: int | None = None) -> list[int]:
    """Stops a turn, an agent or, with neither, the channel. Returns the ids of the turns that it stopped."""
    with entered(act, caller, channel) as room:
        turns = room.unfinished(state=STOPPABLE)
        spared: list[Turn] = []
        if turn_id is not None:
            turns, spared = _caused_by(room, turn_id, turns)
        elif agent is not None:
            agent = seated(room, agent)
            turns = [turn for turn in turns if turn.agent == agent or (turn.dispatch_id and agent in turn.askers)]
        halt(room, turns, f"@{caller.handle}")
        if turns:
            room.note(f"@{caller.handle} stopped {listed(list(dict.fromkeys(turn.agent for turn in turns)))}.")
        elif spared:
            waiting = listed(list(dict.fromkeys(turn.agent for turn in spared)))
            room.note(f"@{caller.handle} stopped part of the work that was waiting for {waiting}.")
        return [turn.id for turn in turns]


def halt(room: Room, turns: Sequence[Turn], by: str) -> None:
    """Wakes nobody. Each agent concerned hears of it with its next turn."""
    for turn in turns:
        if turn.started_at:
            text = f"Your last turn was stopped by {by}, and none of your reply was posted."
            text += " That request is cancelled: do not go on with it unless you are asked again."
            tell(room, turn.agent, "notice", News("system", text=text, about="a stopped request"))
        else:
            for unheard in room.db.find(Input, turn_id=turn.id):
                _carry_over(room, unheard)
        text = f"{turn.agent} was stopped by {by}, so no answer will come. Do not ask again unless a human wants it."
        if turn.dispatch_id:
            end_dispatch(room, turn, "stopped", "notice", text=text)
        elif turn.askers:
            tell(room, turn.askers[-1], "notice", News("system", text=text, about=f"your request to {turn.agent}"))
        if turn.state is State.ACTIVE:
            _interrupt(room, turn)
        else:
            abort(room, turn, Trigger.STOP)


def _interrupt(room: Room, turn: Turn) -> None:
    room.move(turn, Trigger.STOP, interrupted_at=room.now, partial_text=room.act.drafts.text(turn.id, turn.attempt))
    withdraw_cards(room, turn)
    room.emit("agent.turn_interrupted", turn_id=turn.id, agent=turn.agent)
    room.order(room.db.one(Generation, id=turn.generation_id))


def _carry_over(room: Room, unheard: Input) -> None:
    news = News(unheard.sender, unheard.message_id, unheard.text, unheard.about)
    tell(room, unheard.agent, unheard.kind, news, stopped=unheard.kind in REQUESTS)


def _caused_by(room: Room, turn_id: int, stoppable: list[Turn]) -> tuple[list[Turn], list[Turn]]:
    """The turn and the unfinished work that it caused.

    A turn that has not started and is shared with other work only loses the inputs that came from the stopped work.
    Such turns are the second list.
    """
    if room.db.first(Turn, id=turn_id, channel_id=room.id) is None:
        raise NotFound(f"there is no turn {turn_id} in this channel")
    family = set(room.db.connection.scalars(_FAMILY, {"root": turn_id}))
    doomed, spared = [], []
    for turn in stoppable:
        if turn.id == turn_id or turn.started_at:
            doomed += [turn] if turn.id in family else []
            continue
        inputs = room.db.find(Input, turn_id=turn.id)
        caused = [each for each in inputs if each.cause_turn_id in family]
        if caused == inputs:
            doomed.append(turn)
        elif caused:
            _detach(room, turn, caused, [each for each in inputs if each not in caused])
            spared.append(turn)
    return doomed, spared


def _detach(room: Room, turn: Turn, stopped: list[Input], left: list[Input]) -> None:
    """The agent still hears them with its next turn, but they are no longer a reason to take one."""
    for each in stopped:
        room.db.update(each, turn_id=None, cause_turn_id=None, stopped=each.kind in REQUESTS)
    if not turn.human_woken and left[-1].cause_turn_id:
        room.db.update(turn, chain_id=room.db.one(Turn, id=left[-1].cause_turn_id).chain_id)


def _family() -> sa.Select[int]:
    """Follows causes down from a turn. It does not enter a shared turn that counts as a human's or another chain's."""
    turns, inputs = table_of(Turn), table_of(Input)
    family = sa.select(turns.c.id, turns.c.chain_id).where(turns.c.id == sa.bindparam("root")).cte(recursive=True)
    children = (
        sa.select(turns.c.id, turns.c.chain_id)
        .select_from(family)
        .join(inputs, inputs.c.cause_turn_id == family.c.id)
        .join(turns, turns.c.id == inputs.c.turn_id)
        .where(sa.not_(turns.c.human_woken), turns.c.chain_id == family.c.chain_id)
    )
    return sa.select(family.union(children).c.id)


_FAMILY = _family()
