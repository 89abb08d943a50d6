"""Reads the skills that agents have proposed, and works out what accepting one would save."""

from contextlib import suppress
from typing import Any

from orchestra.core.errors import Conflict, Invalid, NotFound, Refusal
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.core.skills.files import check_sizes
from orchestra.core.skills.merge import merged
from orchestra.core.skills.skill_md import SKILL_MD, SkillMd
from orchestra.queries.access import require_access
from orchestra.queries.skills.diffs import hunks, text_of
from orchestra.queries.skills.versions import file_of, newest_version, skill_fields, skill_md_of
from orchestra.schemas.skills import FileDiff, ProposalSummary, ProposalView, SkillSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, SkillProposal, SkillVersion


def pending_proposals(db: Reader, caller: Caller) -> list[ProposalSummary]:
    require_admin(caller, "read proposed skills")
    found = []
    for proposal in db.find(SkillProposal, state="pending"):
        with suppress(NotFound):
            found.append(_summary(db, caller, proposal))
    return found


def proposal_for(db: Reader, caller: Caller, id: int) -> SkillProposal:
    require_admin(caller, "read proposed skills")
    proposal = db.first(SkillProposal, id=id)
    if proposal is None or db.one(Channel, id=proposal.channel_id).deleted_at:
        raise NotFound(f"there is no proposal {id}")
    return proposal


def proposal_view(db: Reader, caller: Caller, id: int) -> ProposalView:
    proposal = proposal_for(db, caller, id)
    newest, obstacle = newest_version(db, proposal.name), None
    changes = None
    if proposal.state == "pending":
        try:
            spec = outcome_of(db, proposal)
            texts = {path: file.text for path, file in spec.files.items() if file.text is not None}
            changes = _diffs(db, newest, skill_md_of(spec), texts)
        except Refusal as refusal:
            obstacle = str(refusal)
    return ProposalView(
        **dict(_summary(db, caller, proposal)),
        version=newest.number if newest else None,
        obstacle=obstacle,
        changes=_as_proposed(db, proposal) if changes is None else changes,
    )


def outcome_of(db: Reader, proposal: SkillProposal) -> SkillSpec:
    """Returns the skill that accepting a proposal would save now, with the edits made since the proposal's base.

    Raises a refusal if that would undo one of them, or would not be a valid skill.
    """
    base, newest = _base_of(db, proposal), newest_version(db, proposal.name)
    if proposal.base is None and newest:
        raise Conflict(f"a skill named {proposal.name} has been added since it was proposed")
    if proposal.base is not None and base is None:
        raise Conflict("the skill has been deleted since this was proposed")
    fields: dict[str, Any] = skill_fields(newest) if newest else {"name": proposal.name, "files": {}}
    for name in ("description", "body"):
        if (text := getattr(proposal, name)) is not None:
            fields[name] = _merged(f"the {name}", getattr(base, name, ""), text, getattr(newest, name, ""))
    files = dict(fields["files"])
    for path, text in proposal.files:
        if base and path in base.files and path not in files:
            raise Conflict(f"{path} has been deleted since this was proposed")
        files[path] = {
            "text": _merged(path, _text(db, base, path), text, _text(db, newest, path)),
            "executable": files[path]["executable"] if path in files else text.startswith("#!"),
        }
    spec = validated(SkillSpec, fields | {"files": files})
    try:
        check_sizes({path: file.size or len(file.data or b"") for path, file in spec.files.items()})
    except ValueError as error:
        raise Invalid(str(error)) from None
    return spec


def _merged(what: str, base: str | None, proposed: str, current: str | None) -> str:
    if base is None or current is None:
        raise Conflict(f"{what} is not text, and a proposal changes only text")
    if (text := merged(base, proposed, current)) is None:
        raise Conflict(f"{what} has been edited in the same place since this was proposed, and it would undo that")
    return text


def _base_of(db: Reader, proposal: SkillProposal) -> SkillVersion | None:
    return db.first(SkillVersion, name=proposal.name, number=proposal.base) if proposal.base else None


def _text(db: Reader, version: SkillVersion | None, path: str) -> str | None:
    """Returns a file's text, which is empty if there is no such file, and None if it is not text."""
    return text_of(file_of(db, version, path)) if version and path in version.files else ""


def _as_proposed(db: Reader, proposal: SkillProposal) -> list[FileDiff]:
    base = _base_of(db, proposal)
    description, body, front_matter = (base.description, base.body, base.front_matter) if base else ("", "", "")
    body = body if proposal.body is None else proposal.body
    text = SkillMd(proposal.name, proposal.description or description, body, front_matter).text
    return _diffs(db, base, text, {file[0]: file[1] for file in proposal.files})


def _diffs(db: Reader, old: SkillVersion | None, skill_md: str, texts: dict[str, str]) -> list[FileDiff]:
    main = hunks(skill_md_of(old) if old else "", skill_md)
    diffs = [FileDiff(path=SKILL_MD, change="changed" if old else "added", hunks=main)] if main else []
    for path, text in texts.items():
        stored = old.files.get(path) if old else None
        if (changed := hunks(_text(db, old, path) or "", text)) or not stored:
            executable = stored["executable"] if stored else text.startswith("#!")
            diffs.append(
                FileDiff(path=path, change="changed" if stored else "added", hunks=changed, executable=executable)
            )
    return diffs


def _summary(db: Reader, caller: Caller, proposal: SkillProposal) -> ProposalSummary:
    channel = db.one(Channel, id=proposal.channel_id)
    require_access(db, caller, channel, channel.name)
    shared = {name: getattr(proposal, name) for name in ProposalSummary.model_fields if name != "channel"}
    return ProposalSummary(**shared, channel=channel.name)
