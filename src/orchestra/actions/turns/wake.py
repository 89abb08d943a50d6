"""Gives agents their inputs, and keeps each chain within its allowance."""

from dataclasses import asdict, dataclass

from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.inbox import alert, waited_for
from orchestra.core.messages.routing import Wake
from orchestra.core.turns.input_queue import Join, Unstarted, place
from orchestra.core.turns.states import State, Trigger
from orchestra.core.types import FROM_A_HUMAN, InputKind
from orchestra.store.tables.turns import Chain, Input, Turn


@dataclass(frozen=True)
class News:
    """What an input says: a message, or text of its own."""

    sender: str
    message_id: int | None = None
    text: str = ""
    about: str = ""
    cause_turn_id: int | None = None
    # The job whose result it is.
    job_id: int | None = None
    # The question whose answer it is.
    card_id: int | None = None

    @classmethod
    def of(cls, row: Input) -> "News":
        return cls(row.sender, row.message_id, row.text, row.about, row.cause_turn_id, row.job_id, row.card_id)


def open_chain(room: Room, opener: str) -> Chain:
    return room.db.insert(Chain, channel_id=room.id, opener=opener)


def wake(
    room: Room, wake: Wake, chain_id: int, news: News, dispatch_id: int | None = None, *, rider: Input | None = None
) -> Turn:
    """A `rider` already holds the news, and keeps its place in the order of inputs."""
    chain = _chain(room, chain_id)
    unstarted = {turn.id: turn for turn in room.unfinished(agent=wake.agent, started_at=None, dispatch_id=dispatch_id)}
    placement = place(
        wake,
        chain.id,
        room.channel.max_chain_turns - chain.spent,
        [
            Unstarted(turn.id, turn.state is State.HELD, tuple(turn.askers), turn.chain_id, turn.human_woken)
            for turn in unstarted.values()
        ],
    )
    if isinstance(placement, Join):
        turn = _join(room, unstarted[placement.turn], wake, chain if placement.changes_chain else None)
    else:
        turn = _create(room, wake, chain, dispatch_id, held=placement.held)
    placed = {"turn_id": turn.id, "created_at": room.now}
    if rider:
        room.db.update(rider, riding=None, **placed)
    else:
        room.db.insert(Input, channel_id=room.id, agent=wake.agent, kind=wake.kind, **placed, **vars(news))
    room.emit(
        "agent.woken",
        turn_id=turn.id,
        agent=turn.agent,
        state=turn.state,
        chain=turn.chain_id,
        cause_turn_id=news.cause_turn_id,
        message_id=news.message_id,
    )
    if turn.state is State.HELD and not isinstance(placement, Join):
        _announce_hold(room, chain, turn)
    room.stirred[wake.agent] = None
    return turn


def tell(room: Room, agent: str, kind: InputKind, news: News, *, stopped: bool = False) -> None:
    """Wakes nobody: the agent hears it with its next turn."""
    values = asdict(news) | {"cause_turn_id": None, "stopped": stopped}
    room.db.insert(Input, channel_id=room.id, agent=agent, turn_id=None, kind=kind, created_at=room.now, **values)


def release_held(room: Room, by: str) -> list[int]:
    """Gives each chain that has held turns a fresh allowance, and releases as many as that pays for."""
    held = room.unfinished(state=State.HELD, over_budget=False)
    released = []
    for chain in room.db.find(Chain, id=tuple({turn.chain_id for turn in held})):
        waiting = [turn for turn in held if turn.chain_id == chain.id]
        paid = [room.move(turn, Trigger.RELEASE).id for turn in waiting[: room.channel.max_chain_turns]]
        room.db.update(chain, spent=len(paid))
        room.emit("chain.continued", chain=chain.id, by=by, released=paid)
        if left := waiting[len(paid) :]:
            _note_hold(room, chain, left[0])
        released += paid
    return sorted(released)


def _chain(room: Room, chain_id: int) -> Chain:
    """A chain may span a channel and its tasks, so the channel's lock does not cover it."""
    chain = room.db.lock(Chain, id=chain_id)
    assert chain, "chains are never deleted"
    return chain


def _create(room: Room, wake: Wake, chain: Chain, dispatch_id: int | None, *, held: bool) -> Turn:
    if not held:
        room.db.update(chain, spent=chain.spent + 1)
    return room.db.insert(
        Turn,
        channel_id=room.id,
        agent=wake.agent,
        role=room.role(wake.agent),
        state=State.HELD if held else State.QUEUED,
        chain_id=chain.id,
        dispatch_id=dispatch_id,
        humans=list(wake.path.humans),
        askers=list(wake.path.askers),
        human_woken=wake.kind in FROM_A_HUMAN,
        created_at=room.now,
    )


def _join(room: Room, turn: Turn, wake: Wake, new_chain: Chain | None) -> Turn:
    if new_chain:
        old_chain = _chain(room, turn.chain_id)
        room.db.update(old_chain, spent=max(0, old_chain.spent - 1))
        room.db.update(new_chain, spent=new_chain.spent + 1)
    return room.db.update(
        turn,
        chain_id=new_chain.id if new_chain else turn.chain_id,
        humans=list(dict.fromkeys([*turn.humans, *wake.path.humans])),
        human_woken=turn.human_woken or wake.kind in FROM_A_HUMAN,
    )


def _announce_hold(room: Room, chain: Chain, turn: Turn) -> None:
    if len(room.unfinished(state=State.HELD, over_budget=False, chain_id=chain.id)) == 1:
        _note_hold(room, chain, turn)


def _note_hold(room: Room, chain: Chain, turn: Turn) -> None:
    limit = room.channel.max_chain_turns
    room.emit("chain.held", chain=chain.id, turn_id=turn.id, agent=turn.agent, limit=limit)
    note = room.note(
        f"This work has used its allowance of {limit:,} {'turn' if limit == 1 else 'turns'}, so @{turn.agent} is held. "
        "Continue lets it go on; Stop ends it.",
        turn_id=turn.id,
    )
    alert(room, "held", waited_for(room, turn.id), note)
