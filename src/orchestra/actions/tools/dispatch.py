"""Implements the tools with which the Secretary gives its crew work, and stops that work."""

from orchestra.actions.channels.attachments import pass_on
from orchestra.actions.channels.locked_channel import LockedChannel, join_mentions
from orchestra.actions.turns.cancel_work import cancel_unfinished_work
from orchestra.actions.turns.reply_files import ReplyFiles
from orchestra.actions.turns.unfinished_work import turn_of_each_dispatch, unfinished_work
from orchestra.actions.turns.wake import InputContent, wake
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound
from orchestra.core.messages.routing import ReplyPath, Wake
from orchestra.core.names import tidy_handle
from orchestra.core.people.permissions import may_use
from orchestra.core.turns.states import State, StopCause
from orchestra.queries.channels.attachments import attachment_for_agent
from orchestra.schemas import events
from orchestra.schemas.tool_arguments import DispatchArguments, StopDispatchArguments
from orchestra.store.tables import Chain, Dispatch, Turn


def dispatch(locked: LockedChannel, turn: Turn, arguments: DispatchArguments) -> str:
    instruction, given_id = arguments.instruction.strip(), arguments.dispatch_id.strip() or None
    if not instruction:
        raise Invalid("instruction: cannot be empty")
    recipients = _recipients(locked, turn, arguments.agents)
    repeats = _repeats(locked, turn, recipients, instruction, given_id)
    results = [f"Already dispatched to @{old.agent} ({old.state}), so it was not woken again." for old in repeats]
    fresh = [agent for agent in recipients if agent not in {old.agent for old in repeats}]
    if repeats and any(arguments.attachments):
        results.append("This call sent it no files. If it lacks some, dispatch them with a new instruction.")
    if not fresh:
        return " ".join(results)

    files = _files(locked, turn, arguments.attachments)
    message = locked.post(
        turn.agent,
        "agent",
        instruction,
        lane="backstage",
        turn_id=turn.id,
        attachments=files.summaries,
        recipients=fresh,
    )
    files.tie_to(locked, message)
    content = InputContent(turn.agent, message.id, cause_turn_id=turn.id)
    path, held = ReplyPath(tuple(turn.humans), (turn.agent,)), []
    for agent in fresh:
        row = open_dispatch(locked, agent, instruction, given_id, turn.id)
        woken = wake(locked, Wake(agent, "dispatch", path), turn.chain_id, content, row.id)
        held += [agent] if woken.state is State.HELD else []
    results.append(
        f"Dispatched to {join_mentions(fresh)}. Each report will wake you, so do not wait for it in this turn."
    )
    if held:
        results.append(
            f"This work has used its allowance of turns: {join_mentions(held)} will start once a human continues it."
        )
    return " ".join(results)


def stop_dispatch(locked: LockedChannel, turn: Turn, arguments: StopDispatchArguments) -> str:
    """Stops one dispatch as a human's stop would, in the Secretary's name. Jobs that outlasted a dispatch count too."""
    agent, everything = tidy_handle(arguments.agent), unfinished_work(locked)
    if agent not in (crew := _crew(locked, turn)):
        raise Invalid(f"nothing was stopped. Not in your crew: {agent[:40]!r}. {_name_crew(crew)}.")
    numbers = sorted(turn_of_each_dispatch(locked, everything.of([agent])))
    if not numbers:
        raise NotFound(
            f"nothing was stopped. @{agent} has no unfinished dispatch. Any last report will still reach you."
        )
    if (number := arguments.number or (numbers[0] if len(numbers) == 1 else 0)) not in numbers:
        raise Invalid(
            f"nothing was stopped. Set number to one of @{agent}'s unfinished dispatches, which people_list describes: "
            f"{', '.join(map(str, numbers))}."
        )
    work = cancel_unfinished_work(locked, everything.of_dispatch(number), StopCause(turn.agent))
    locked.note(f"@{turn.agent} stopped its dispatch to @{agent}{work.and_jobs}.")
    locked.audit(turn.agent, "channel.stopped", subject=agent, turns=[stopped.id for stopped in work.turns])
    return f"Stopped dispatch {number} to @{agent}{work.and_jobs}. No report will come. What it has done is not undone."


def open_dispatch(
    locked: LockedChannel, agent: str, instruction: str, given_id: str | None, sent_in_turn: int
) -> Dispatch:
    said = {"sent_in_turn": sent_in_turn, "given_id": given_id, "instruction": instruction}
    row = locked.db.insert(Dispatch, channel_id=locked.id, agent=agent, created_at=locked.now, **said)
    locked.emit(events.DispatchOpened(dispatch_id=row.id, agent=agent, cause_turn_id=sent_in_turn))
    return row


def _recipients(locked: LockedChannel, turn: Turn, typed: list[str]) -> list[str]:
    recipients = list(dict.fromkeys(map(tidy_handle, typed)))
    crew = _crew(locked, turn)
    if strangers := [repr(handle[:40]) for handle in recipients if handle not in crew]:
        raise Invalid(f"nothing was dispatched. Not in your crew: {', '.join(strangers)}. {_name_crew(crew)}.")
    opener = locked.db.one(Chain, id=turn.chain_id).opener
    if barred := [handle for handle in recipients if not may_use(opener, locked.agents[handle].users)]:
        raise Forbidden(f"nothing was dispatched. This work is for @{opener}, who may not use {join_mentions(barred)}.")
    return recipients


def _files(locked: LockedChannel, turn: Turn, ids: list[int]) -> ReplyFiles:
    try:
        # Models write 0 or "null" for none.
        wanted = sorted(set(ids) - {0})
        originals = [attachment_for_agent(locked.db, locked.channel, turn.agent, each) for each in wanted]
        return ReplyFiles([pass_on(locked, turn, each) for each in originals])
    except NotFound as missing:
        raise NotFound(f"nothing was dispatched: {missing}") from None


def _crew(locked: LockedChannel, turn: Turn) -> list[str]:
    return [handle for handle in locked.agents if handle != turn.agent]


def _name_crew(crew: list[str]) -> str:
    return f"Your crew: {join_mentions(crew)}" if crew else "You have no crew"


def _repeats(
    locked: LockedChannel, turn: Turn, recipients: list[str], instruction: str, given_id: str | None
) -> list[Dispatch]:
    """Returns the dispatches that this one repeats, matched by `given_id` or else by instruction in this turn."""
    if given_id is None:
        in_this_turn = locked.db.find(Dispatch, sent_in_turn=turn.id)
        return [old for old in in_this_turn if old.agent in recipients and old.instruction == instruction]
    earlier = locked.db.find(Dispatch, channel_id=locked.id, given_id=given_id)
    if earlier and ({old.agent for old in earlier} != set(recipients) or earlier[0].instruction != instruction):
        raise Conflict(
            f"nothing was dispatched. The dispatch_id {given_id!r} was already used for other recipients "
            "or another instruction; choose a new one."
        )
    return earlier
