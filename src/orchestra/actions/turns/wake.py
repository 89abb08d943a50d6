"""Gives agents their inputs, and keeps each chain within its allowance."""

from dataclasses import asdict, dataclass

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.inbox import alert, humans_to_alert
from orchestra.core import limits
from orchestra.core.messages.routing import Wake
from orchestra.core.turns.input_queue import JoinTurn, UnstartedTurn, choose_turn_for_input
from orchestra.core.turns.states import State, Trigger
from orchestra.core.types import FROM_A_HUMAN, InputKind
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.spending.unattended import posts_by_turn
from orchestra.schemas import events
from orchestra.store.tables import Chain, Input, Turn


@dataclass(frozen=True)
class InputContent:
    """The content of an input, which is either a message or text of its own."""

    sender: str
    message_id: int | None = None
    text: str = ""
    about: str = ""
    cause_turn_id: int | None = None
    # The job, if the input is a job's result.
    job_id: int | None = None
    # The question's card, if the input is an answer.
    card_id: int | None = None

    @classmethod
    def of(cls, row: Input) -> "InputContent":
        return cls(row.sender, row.message_id, row.text, row.about, row.cause_turn_id, row.job_id, row.card_id)


def open_chain(locked: LockedChannel, opener: str, *, unattended: bool = False) -> Chain:
    """Opens a chain on behalf of a human. It is `unattended` if that human is not asking for it now."""
    return locked.db.insert(Chain, channel_id=locked.id, opener=opener, unattended=unattended)


def wake(
    locked: LockedChannel,
    wake: Wake,
    chain_id: int,
    content: InputContent,
    dispatch_id: int | None = None,
    *,
    deferred: Input | None = None,
) -> Turn:
    """Gives an agent an input, and returns the turn that will take it, which is new or has not yet started.

    A new turn is held if the chain's allowance is spent. If `deferred` is given, that row becomes the input, and so
    keeps its place in the order of inputs.
    """
    chain = _chain(locked, chain_id)
    unstarted = {it.id: it for it in locked.unfinished(agent=wake.agent, started_at=None, dispatch_id=dispatch_id)}
    posts = posts_by_turn(locked.db, unstarted) if wake.kind == "webhook" else {}
    candidates = [_candidate(turn, posts.get(turn.id, 0)) for turn in unstarted.values()]
    allowance_left = locked.channel.max_chain_turns - chain.spent
    placement = choose_turn_for_input(wake, chain.id, allowance_left, candidates, unattended=chain.unattended)
    if isinstance(placement, JoinTurn):
        turn = _join(locked, unstarted[placement.turn], wake, chain if placement.changes_chain else None)
    else:
        turn = _create(locked, wake, chain, dispatch_id, held=placement.held)
    placed = {"turn_id": turn.id, "created_at": locked.now}
    if deferred:
        locked.db.update(deferred, deferred_wake=None, **placed)
    else:
        locked.db.insert(Input, channel_id=locked.id, agent=wake.agent, kind=wake.kind, **placed, **vars(content))
    locked.emit(
        events.AgentWoken(
            turn_id=turn.id,
            agent=turn.agent,
            state=turn.state,
            chain=turn.chain_id,
            cause_turn_id=content.cause_turn_id,
            message_id=content.message_id,
        )
    )
    if turn.state is State.HELD and not isinstance(placement, JoinTurn):
        _announce_hold(locked, chain, turn)
    locked.agents_to_start[wake.agent] = None
    return turn


def queue_for_next_turn(
    locked: LockedChannel, agent: str, kind: InputKind, content: InputContent, *, stopped: bool = False
) -> None:
    """Stores an input that an agent will get with its next turn, without waking it."""
    values = asdict(content) | {"cause_turn_id": None, "stopped": stopped}
    locked.db.insert(Input, channel_id=locked.id, agent=agent, turn_id=None, kind=kind, created_at=locked.now, **values)


def release_held(locked: LockedChannel, by: str) -> list[int]:
    """Gives each chain that has held turns a fresh allowance, and releases as many as that pays for."""
    held = held_by_chain_limit(locked)
    released = []
    for chain in locked.db.find(Chain, id=tuple({turn.chain_id for turn in held})):
        waiting = [turn for turn in held if turn.chain_id == chain.id]
        paid = [locked.move(turn, Trigger.RELEASE).id for turn in waiting[: locked.channel.max_chain_turns]]
        locked.db.update(chain, spent=len(paid))
        locked.emit(events.ChainContinued(chain=chain.id, by=by, released=paid))
        if left := waiting[len(paid) :]:
            _note_hold(locked, chain, left[0])
        released += paid
    return sorted(released)


def held_by_chain_limit(locked: LockedChannel, **filters: object) -> list[Turn]:
    return locked.unfinished(state=State.HELD, over_budget=False, held_unattended=False, **filters)


def _candidate(turn: Turn, posts: int) -> UnstartedTurn:
    held, is_full = turn.state is State.HELD, posts >= limits.POSTS_PER_TURN
    return UnstartedTurn(turn.id, held, tuple(turn.askers), turn.chain_id, turn.human_woken, turn.unattended, is_full)


def _chain(locked: LockedChannel, chain_id: int) -> Chain:
    """Locks a chain's row. A chain may span a channel and its tasks, so the channel's lock does not cover it."""
    chain = locked.db.lock_only(Chain, id=chain_id)
    assert chain, "chains are never deleted"
    return chain


def _create(locked: LockedChannel, wake: Wake, chain: Chain, dispatch_id: int | None, *, held: bool) -> Turn:
    if not held:
        locked.db.update(chain, spent=chain.spent + 1)
    if is_thread(locked.channel):
        locked.roster_entry(wake.agent)
    return locked.db.insert(
        Turn,
        channel_id=locked.id,
        agent=wake.agent,
        role=locked.role(wake.agent),
        state=State.HELD if held else State.QUEUED,
        chain_id=chain.id,
        dispatch_id=dispatch_id,
        humans=list(wake.path.humans),
        askers=list(wake.path.askers),
        human_woken=wake.kind in FROM_A_HUMAN,
        unattended=chain.unattended,
        created_at=locked.now,
    )


def _join(locked: LockedChannel, turn: Turn, wake: Wake, new_chain: Chain | None) -> Turn:
    if new_chain:
        # The old chain gets no refund. If it has been continued since it paid, a refund would take it past its limit.
        locked.db.update(new_chain, spent=new_chain.spent + 1)
    return locked.db.update(
        turn,
        chain_id=new_chain.id if new_chain else turn.chain_id,
        humans=list(dict.fromkeys([*turn.humans, *wake.path.humans])),
        human_woken=turn.human_woken or wake.kind in FROM_A_HUMAN,
    )


def _announce_hold(locked: LockedChannel, chain: Chain, turn: Turn) -> None:
    if len(held_by_chain_limit(locked, chain_id=chain.id)) == 1:
        _note_hold(locked, chain, turn)


def _note_hold(locked: LockedChannel, chain: Chain, turn: Turn) -> None:
    limit = locked.channel.max_chain_turns
    locked.emit(events.ChainHeld(chain=chain.id, turn_id=turn.id, agent=turn.agent, limit=limit))
    note = locked.note(
        f"This work has used its allowance of {limit:,} {'turn' if limit == 1 else 'turns'}, so @{turn.agent} is held. "
        "Continue lets it go on; Stop ends it.",
        turn_id=turn.id,
    )
    alert(locked, "held", humans_to_alert(locked, turn.id), note)
