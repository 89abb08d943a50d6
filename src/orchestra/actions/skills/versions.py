"""Creates, changes and deletes skills. Every change is a new version, which agents get with their next turn."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from orchestra.actions.audit import audit
from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.context import ActionContext
from orchestra.core.crew_file_values import Verbatim, plain
from orchestra.core.edit_merge import Edit
from orchestra.core.errors import Clash, Conflict, Invalid
from orchestra.core.people.permissions import Caller, require_admin
from orchestra.core.skills.files import check_sizes
from orchestra.queries.skills import versions
from orchestra.schemas.skills import SkillFile, SkillSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import AppliedSettings, Skill, SkillContent, SkillVersion, table_of
from orchestra.store.tables.skills import StoredFile

_CONTENTS = table_of(SkillContent).c
_NAMED = 10


def create_skill(ctx: ActionContext, caller: Caller, spec: SkillSpec) -> SkillVersion:
    require_admin(caller, "add skills")
    ctx.lock_directory()
    if ctx.db.first(Skill, name=spec.name, deleted_at=None):
        raise Conflict(f"there is already a skill named {spec.name!r}")
    return save_version(ctx, caller, spec)


def edit_skill(ctx: ActionContext, caller: Caller, name: str, edit: Edit) -> SkillVersion:
    """Changes a skill. A `version` among the changes stands for all that the editor saw."""
    require_admin(caller, "change skills")
    ctx.lock_directory()
    old, changes = versions.version_of(ctx.db, name), dict(edit.changes)
    if number := changes.pop("version", None):
        if (read := ctx.db.first(SkillVersion, name=old.name, number=number)) is None:
            raise Conflict.at("version", f"the skill has no version {number}. Its newest is {old.number}")
        edit = replace(edit, seen=versions.skill_fields(read) | dict(edit.seen))
    stored = versions.skill_fields(old)
    spec = validated(SkillSpec, stored | _merged(Edit(changes, edit.seen), stored))
    if spec.name != old.name:
        raise Invalid.at("name", "cannot be changed")
    return save_version(ctx, caller, spec)


def save_version(ctx: ActionContext, caller: Caller, spec: SkillSpec, proposed_by: str | None = None) -> SkillVersion:
    """Saves a skill's first or next version, unless that would equal its newest. The directory must be locked."""
    db, old = ctx.db, versions.newest_version(ctx.db, spec.name)
    skill = db.first(Skill, name=spec.name) or db.insert(Skill, name=spec.name, version=0, description="")
    fields = dict(spec) | {"files": _store_files(ctx, spec)}
    changed = [name for name, value in fields.items() if old and value != getattr(old, name)]
    if old and not changed:
        return old
    number = db.update(skill, version=skill.version + 1, description=spec.description, deleted_at=None).version
    detail: dict[str, Any] = {"version": number} | ({"changed": changed} if old else {})
    detail |= {"proposed_by": proposed_by} if proposed_by else {}
    audit(ctx, caller.handle, "skill.changed" if old else "skill.created", subject=spec.name, **detail)
    origin = {"author": caller.handle, "proposed_by": proposed_by, "created_at": ctx.now}
    return db.insert(SkillVersion, **fields, number=number, **origin)


def delete_skill(ctx: ActionContext, caller: Caller, name: str) -> None:
    """Deletes a skill with all its versions and files, and removes it from closed channels."""
    require_admin(caller, "delete skills")
    ctx.lock_directory()
    skill = versions.skill_named(ctx.db, name)
    channels = versions.channels_with(ctx.db, skill.name)
    users = [f"@{agent.handle}" for agent in versions.agents_with(ctx.db, skill.name)]
    if users := users + [f"#{channel.name}" for channel in channels if channel.status == "open"]:
        more = f" and {len(users) - _NAMED} more" if users[_NAMED:] else ""
        raise Conflict(f"the skill {skill.name} is used by {', '.join(users[:_NAMED])}{more}. Take it out there first")
    for channel in channels:
        with lock_channel(ctx, channel.id) as locked:
            locked.db.update(locked.channel, skills=[other for other in channel.skills if other != skill.name])
    ctx.db.delete(SkillVersion, name=skill.name)
    ctx.db.delete(SkillContent, name=skill.name)
    ctx.db.update(skill, description="", deleted_at=ctx.now)
    # What a crew file set was set in this skill, and not in a later one of the same name.
    if applied := ctx.db.first(AppliedSettings, kind="skill", name=skill.name):
        ctx.db.update(applied, base={})
    audit(ctx, caller.handle, "skill.deleted", subject=skill.name)


def require_skills(ctx: ActionContext, names: Collection[str]) -> None:
    if unknown := versions.first_unknown(ctx.db, names):
        raise Invalid.at("skills", versions.no_such_skill(ctx.db, unknown))


def _merged(edit: Edit, stored: dict[str, Any]) -> dict[str, Any]:
    """Returns the changes to make to the stored fields. Each file is merged as one value."""

    def with_files(fields: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
        if not isinstance(files := fields.get("files"), dict):
            return dict(fields)
        return {**fields, "files": {path: convert(file) for path, file in files.items()}}

    whole = Edit(with_files(edit.changes, Verbatim), with_files(edit.seen, Verbatim))
    try:
        return with_files(whole.over(with_files(stored, Verbatim)), plain)
    except Clash as clash:
        clash.current = with_files(clash.current, plain)
        raise


def _store_files(ctx: ActionContext, spec: SkillSpec) -> dict[str, StoredFile]:
    held = sa.select(_CONTENTS.digest, sa.func.length(_CONTENTS.data)).filter_by(name=spec.name)
    sizes: dict[str, int] = dict(ctx.db.connection.execute(held).all())

    def store(path: str, file: SkillFile) -> StoredFile:
        if (data := file.data) is None:
            if file.digest not in sizes:
                raise Invalid.at("files", f"the skill has never had a file with the digest of {path}")
            return {"digest": file.digest, "size": sizes[file.digest], "executable": file.executable}
        stored = versions.stored_file(data, executable=file.executable)
        if stored["digest"] not in sizes:
            ctx.db.insert(SkillContent, name=spec.name, digest=stored["digest"], data=data)
            sizes[stored["digest"]] = len(data)
        return stored

    files = {path: store(path, spec.files[path]) for path in sorted(spec.files)}
    try:
        check_sizes({path: file["size"] for path, file in files.items()})
    except ValueError as error:
        raise Invalid.at("files", str(error)) from None
    return files
