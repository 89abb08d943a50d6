"""Routes for skills, their versions, and what agents have proposed."""

from urllib.parse import quote

from starlette.responses import Response

from orchestra.actions.skills import versions as actions
from orchestra.actions.skills.proposals import decide_proposal
from orchestra.api.operations import BYTES, ApiCall, Operations
from orchestra.queries.paging import slice_of
from orchestra.queries.skills import proposals, versions
from orchestra.schemas.requests import Paging
from orchestra.schemas.skills import (
    NewSkill,
    ProposalDecision,
    ProposalSummary,
    ProposalView,
    SkillChanges,
    SkillSummary,
    SkillView,
    VersionSummary,
    WhichFile,
    WhichVersion,
)
from orchestra.schemas.views import Page

route = Operations()

_INERT = {
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@route("GET", "/skills")
async def list_skills(call: ApiCall, query: Paging) -> Page[SkillSummary]:
    """Lists every stored skill, by name."""
    return slice_of(await call.read(versions.skills), query.after, query.limit)


@route("POST", "/skills", 201)
async def create_skill(call: ApiCall, body: NewSkill) -> SkillView:
    """Adds a skill. For admins."""
    return versions.skill_view(await call.do(actions.create_skill, body))


@route("GET", "/skills/{skill}")
async def get_skill(call: ApiCall, skill: str, query: WhichVersion) -> SkillView:
    """Returns a version of a skill."""
    return versions.skill_view(await call.read(versions.version_of, skill, query.version))


@route("PATCH", "/skills/{skill}")
async def update_skill(call: ApiCall, skill: str, body: SkillChanges) -> SkillView:
    """Saves a new version of a skill, which agents get with their next turn. For admins."""
    return versions.skill_view(await call.do(actions.edit_skill, skill, body.edit))


@route("DELETE", "/skills/{skill}")
async def delete_skill(call: ApiCall, skill: str) -> None:
    """Deletes a skill that no agent or open channel has, with all its versions. For admins."""
    await call.do(actions.delete_skill, skill)


@route("GET", "/skills/{skill}/versions")
async def list_skill_versions(call: ApiCall, skill: str, query: Paging) -> Page[VersionSummary]:
    """Lists a skill's versions, oldest first."""
    return slice_of(await call.read(versions.history_of, skill), query.after, query.limit)


@route("GET", "/skills/{skill}/file", gives=[BYTES])
async def download_skill_file(call: ApiCall, skill: str, query: WhichFile) -> Response:
    """Returns the bytes of one of a skill's files, by default its SKILL.md."""
    data = await call.read(lambda db: versions.file_of(db, versions.version_of(db, skill, query.version), query.path))
    disposition = f"attachment; filename*=UTF-8''{quote(query.path.rpartition('/')[2], safe='')}"
    return Response(data, headers=_INERT | {"Content-Disposition": disposition}, media_type=BYTES)


@route("GET", "/skill-proposals")
async def list_skill_proposals(call: ApiCall, query: Paging) -> Page[ProposalSummary]:
    """Lists the proposals that wait for a decision, oldest first. For admins."""
    later = [each for each in await call.read(proposals.pending_proposals, call.caller) if each.id > query.after]
    return Page(items=later[: query.limit], next=later[query.limit - 1].id if later[query.limit :] else None)


@route("GET", "/skill-proposals/{id}")
async def get_skill_proposal(call: ApiCall, id: int) -> ProposalView:
    """Returns a proposal with its diff. For admins."""
    return await call.read(proposals.proposal_view, call.caller, id)


@route("POST", "/skill-proposals/{id}")
async def decide_skill_proposal(call: ApiCall, id: int, body: ProposalDecision) -> ProposalView:
    """Accepts or rejects a proposal. For admins. One that would undo a newer edit is 409."""
    await call.do(decide_proposal, id, body)
    return await call.read(proposals.proposal_view, call.caller, id)
