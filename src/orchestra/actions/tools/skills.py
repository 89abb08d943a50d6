"""Implements the tools that read a skill, and propose one."""

from typing import Any

import sqlalchemy as sa

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.inbox import alert
from orchestra.core.errors import Conflict, Invalid, NotFound
from orchestra.core.names import did_you_mean
from orchestra.core.projects.workspaces import can_write
from orchestra.core.skills import files, limits
from orchestra.core.types import MASK, lane_of
from orchestra.protocol.host_tools import ReadSkillArguments
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.skills.generations import reads_in, version_in
from orchestra.queries.skills.proposals import outcome_of
from orchestra.queries.skills.versions import file_of, newest_version
from orchestra.queries.threads.coverage import covered_ids
from orchestra.schemas.skills import skill_name, with_front_matter
from orchestra.schemas.tool_arguments import ProposeSkillArguments
from orchestra.store.tables import Generation, Host, Human, SkillProposal, SkillVersion, ToolUse, Turn, table_of

_PROPOSALS = table_of(SkillProposal).c


def read_skill(locked: LockedChannel, turn: Turn, use: ToolUse, arguments: ReadSkillArguments) -> str | None:
    """Reads a stored skill, and records its version in the call. Returns None if only a project could have it."""
    name, generation = skill_name(arguments.name), locked.db.one(Generation, id=turn.generation_id)
    if (version := _version(locked, turn, name)) is None:
        if locked.channel.projects and name not in generation.skills:
            return None
        names = [each for each in generation.skills if each != name]
        yours = f". Yours are {', '.join(names)}" if names else ""
        raise NotFound(f"you have no skill {name[:70]!r}{did_you_mean(name, names)}{yours}")
    path = _path(version.name, arguments.path)
    if path:
        text = files.page_of_file(file_of(locked.db, version, path), arguments.offset)
    else:
        text = files.page(version.body or version.description, arguments.offset)
    locked.db.update(use, skill={"name": name, "version": version.number, "path": path})
    heading = f"[{f'{path} of the' if path else 'The'} skill {name}, version {version.number}."
    if version.files and (folder := _folder(locked, turn, generation)):
        heading += f" Its files are in {folder}/{name}/, read-only."
    listing = "" if path or arguments.offset else files.listing(version.files)
    return "\n\n".join(filter(None, [f"{heading}]", text, listing and f"[{listing}]"]))


def propose_skill(locked: LockedChannel, turn: Turn, arguments: ProposeSkillArguments) -> str:
    """Records a proposal for the admins. It takes in the agent's pending one for the same skill, and replaces that.

    A proposal never changes, so an admin accepts only the text that they were shown.
    """
    db, name = locked.db, skill_name(arguments.name)
    base = _version(locked, turn, name)
    if base is None and newest_version(db, name):
        raise Conflict(f"there is a skill {name} that you do not have here, so you cannot change it. Use another name")
    key: dict[str, Any] = {"channel_id": locked.id, "agent": turn.agent, "name": name}
    given, number = _given(locked, turn, name, base, arguments), base.number if base else None
    earlier = db.first(SkillProposal, **key, state="pending")
    parts: dict[str, Any] = {"description": None, "body": None, "files": []}
    if earlier and earlier.base == number:
        parts = {part: getattr(earlier, part) for part in parts}
    proposed = parts | given | {"files": sorted(map(list, (dict(parts["files"]) | given["files"]).items()))}
    if earlier and earlier.base == number and proposed == parts:
        return f"That is already proposal {earlier.id}, which waits for an admin."
    if earlier:
        db.update(earlier, state="replaced")
    _require_room(locked, proposed["files"])
    what = "a change to the skill" if base else "the new skill"
    note = locked.note(
        f"@{turn.agent} proposed {what} {name}. An admin decides on the Skills page.",
        lane=lane_of(turn.role),
        turn_id=turn.id,
    )
    origin = {"turn_id": turn.id, "message_id": note.id, "reason": arguments.reason, "created_at": locked.now}
    proposal = db.insert(SkillProposal, **key, base=number, **proposed, **origin)
    # This refuses a proposal that could not be accepted, and the refusal undoes the writes above.
    outcome_of(db, proposal)
    alert(locked, "skill", [admin.handle for admin in db.find(Human, admin=True)], note)
    locked.audit(turn.agent, "skill_proposal.made", proposal=proposal.id)
    joined = ""
    if earlier:
        joined = f" It {'includes' if earlier.base == number else 'replaces'} your proposal {earlier.id}."
    return f"This is proposal {proposal.id}.{joined} Nothing changes until an admin accepts it, so do not wait."


def _given(
    locked: LockedChannel, turn: Turn, name: str, base: SkillVersion | None, arguments: ProposeSkillArguments
) -> dict[str, Any]:
    """Returns the parts of a skill that a call sets, with its files by path."""
    path, text = _path(name, arguments.path), arguments.text
    given: dict[str, Any] = {"description": " ".join(arguments.description.split()), "files": {}}
    if MASK in f"{given['description']} {text}":
        raise Invalid(f"it holds {MASK}, which stands for a secret or an erased text. Write it without that")
    if text is not None and path:
        given["files"] = {path: text}
    elif text is not None:
        try:
            given = with_front_matter(given | {"body": text.replace("\r\n", "\n").strip()})
        except ValueError as error:
            raise Invalid(str(error).replace("body", "text", 1)) from None
    elif path or not given["description"]:
        raise Invalid("text: is required, unless you change only the description")
    # A text from memory may be of an older version, and would undo what has changed since.
    if base and text is not None and (not path or path in base.files):
        needed = {"name": name, "version": base.number, "path": path}
        if all(read != needed for _, read in reads_in(locked.db, turn)):
            raise Conflict(f"read {path or 'the skill'} with read_skill first, in this turn. It may have changed")
    kept = ["files", *["description"] * bool(given["description"]), *["body"] * ("body" in given)]
    return {part: given[part] for part in kept}


def _require_room(locked: LockedChannel, proposed_files: list[list[str]]) -> None:
    if sum(len(text) for _, text in proposed_files) > limits.BODY_CHARS:
        raise Invalid(f"the files of one proposal hold at most {limits.BODY_CHARS:,} characters")
    here = _PROPOSALS.channel_id.in_(covered_ids([home_id(locked.channel)]))
    pending = locked.db.connection.scalar(sa.select(sa.func.count()).where(here, _PROPOSALS.state == "pending"))
    if (pending or 0) >= limits.PENDING_PROPOSALS:
        raise Conflict(f"{limits.PENDING_PROPOSALS} proposals from this channel already wait for an admin")


def _version(locked: LockedChannel, turn: Turn, name: str) -> SkillVersion | None:
    """Returns the version that the turn began with, unless the skill has been taken from the agent since."""
    if name not in (*locked.agents[turn.agent].skills, *locked.channel.skills):
        return None
    return version_in(locked.db, locked.db.one(Generation, id=turn.generation_id), name)


def _path(name: str, typed: str) -> str:
    return files.tidy_path(typed, [f"{files.FOLDER}/{name}", f"${files.VARIABLE}/{name}"])


def _folder(locked: LockedChannel, turn: Turn, generation: Generation) -> str | None:
    """Returns where the agent's programs find its skills, or None if it can run none."""
    if not can_write(generation.runner_kind or "model", locked.agents[turn.agent].permissions):
        return None
    return {"on": files.FOLDER, "off": f"${files.VARIABLE}"}.get(locked.db.one(Host, key=generation.host).sandbox)
