"""Records an admin's decision on a skill that an agent has proposed."""

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.skills.versions import save_version
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn
from orchestra.core.errors import Conflict
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.core.types import lane_of
from orchestra.live.notifier import Notification
from orchestra.queries.channels.channel_list import attention_topic
from orchestra.queries.erasure.pending import awaits_erasure
from orchestra.queries.skills.proposals import outcome_of, proposal_for
from orchestra.queries.skills.versions import newest_version
from orchestra.schemas.skills import ProposalDecision
from orchestra.store.tables import Human, SkillProposal, Turn


def decide_proposal(ctx: ActionContext, caller: Caller, id: int, decision: ProposalDecision) -> None:
    require_admin(caller, "decide on proposed skills")
    ctx.lock_directory()
    with lock_channel(ctx, proposal_for(ctx.db, caller, id).channel_id) as locked:
        # Read it again under its channel's lock, since its agent may just have replaced it.
        proposal = proposal_for(ctx.db, caller, id)
        if proposal.state == "replaced":
            raise Conflict(f"@{proposal.agent} has replaced this proposal with a newer one")
        if proposal.state != "pending":
            raise Conflict(f"@{proposal.decided_by} has already {proposal.state} this proposal")
        if decision.decision == "accept":
            proposal = ctx.db.update(proposal, state="accepted", decided_by=caller.handle)
            outcome = f"It is now version {_accept(locked, caller, proposal, decision.version)}."
        else:
            proposal = ctx.db.update(proposal, state="rejected", decided_by=caller.handle)
            outcome = "Nothing has changed."
        locked.audit(caller.handle, f"skill_proposal.{proposal.state}", proposal.agent, proposal=proposal.id)
        _announce(locked, proposal, outcome)


def _accept(locked: LockedChannel, caller: Caller, proposal: SkillProposal, seen: int | None) -> int:
    # No erasure reaches a skill, so text that is being erased must not get into one.
    if awaits_erasure(locked.db, locked.channel.name, []):
        raise Conflict("text is being erased in its channel. Look at the proposal again in a moment")
    newest = newest_version(locked.db, proposal.name)
    if seen and newest and seen != newest.number:
        raise Conflict(f"the skill is now at version {newest.number}. Reload to see what accepting would change")
    return save_version(locked.ctx, caller, outcome_of(locked.db, proposal), proposal.agent).number


def _announce(locked: LockedChannel, proposal: SkillProposal, outcome: str) -> None:
    what = f"@{proposal.decided_by} {proposal.state} the proposal of @{proposal.agent} for the skill {proposal.name}."
    locked.note(f"{what} {outcome}", lane=lane_of(locked.db.one(Turn, id=proposal.turn_id).role))
    if proposal.agent in locked.agents and locked.channel.status == "open":
        notice = InputContent("system", text=f"{what} {outcome}", about="your proposed skill")
        queue_for_next_turn(locked, proposal.agent, "notice", notice)
    for admin in locked.db.find(Human, admin=True):
        locked.ctx.notifications.add(Notification(attention_topic(admin.handle)))
