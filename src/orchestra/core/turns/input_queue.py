"""Decides whether an input joins a turn that has not started or gets a new one, and whether that turn is held."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestra.core.messages.routing import Wake
from orchestra.core.types import FROM_A_HUMAN


@dataclass(frozen=True)
class UnstartedTurn:
    """One of the woken agent's turns that has never started, and is for the same dispatch or for none."""

    id: int
    held: bool
    askers: tuple[str, ...]
    chain: int
    human_woken: bool
    unattended: bool = False
    # Whether it has as many of webhooks' posts as one turn takes.
    is_full: bool = False


@dataclass(frozen=True)
class JoinTurn:
    turn: int
    # The turn now counts toward the input's chain, and no longer toward its own.
    changes_chain: bool


@dataclass(frozen=True)
class CreateTurn:
    held: bool


def choose_turn_for_input(
    wake: Wake, chain: int, allowance_left: int, unstarted: Sequence[UnstartedTurn], *, unattended: bool = False
) -> JoinTurn | CreateTurn:
    """Chooses the turn for an input of a chain, which is `unattended` if no human asked for it.

    Unattended work never shares a turn with a human's. It would either run uncounted, or get the human's request held.
    """
    from_a_human = wake.kind in FROM_A_HUMAN
    can_pay = from_a_human or allowance_left > 0
    alike = [] if wake.kind == "dispatch" else [turn for turn in unstarted if turn.askers == wake.path.askers]
    for turn in sorted(alike, key=lambda turn: turn.held):
        if turn.unattended != unattended or (turn.is_full and wake.kind == "webhook"):
            continue
        if turn.chain == chain:
            return JoinTurn(turn.id, changes_chain=False)
        if turn.held:
            continue
        if turn.human_woken and not from_a_human:
            return JoinTurn(turn.id, changes_chain=False)
        # A chain with no allowance left may not take over a turn. It would either get a free turn or hold up another
        # chain's work.
        if can_pay:
            return JoinTurn(turn.id, changes_chain=True)
    return CreateTurn(held=not can_pay)
