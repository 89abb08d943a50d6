"""Reads stored skills and their versions. Everyone who is signed in may, since anyone may give one to a channel."""

import hashlib
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from orchestra.core.errors import NotFound
from orchestra.core.names import CHANNEL_NAME, did_you_mean
from orchestra.core.skills.files import is_skill_md, no_such_file
from orchestra.core.skills.skill_md import SkillMd
from orchestra.schemas.skills import SkillFile, SkillSpec, SkillSummary, SkillView, VersionSummary, skill_name
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Skill, SkillContent, SkillVersion, table_of
from orchestra.store.tables.skills import StoredFile

_VERSIONS = table_of(SkillVersion).c


def skills(db: Reader) -> list[SkillSummary]:
    found = db.find(Skill, deleted_at=None)
    return [SkillSummary(name=each.name, description=each.description, version=each.version) for each in found]


def skill_named(db: Reader, typed: str) -> Skill:
    name = skill_name(typed)
    if CHANNEL_NAME.fullmatch(name) and (skill := db.first(Skill, name=name, deleted_at=None)):
        return skill
    raise NotFound(no_such_skill(db, name))


def no_such_skill(db: Reader, name: str) -> str:
    return f"there is no skill {name[:70]!r}{did_you_mean(name, (each.name for each in skills(db)))}"


def version_of(db: Reader, name: str, number: int | None = None) -> SkillVersion:
    """Returns a version of a skill, by default the newest."""
    skill = skill_named(db, name)
    if version := db.first(SkillVersion, name=skill.name, number=number or skill.version):
        return version
    raise NotFound(f"the skill {skill.name} has no version {number}")


def newest_version(db: Reader, name: str) -> SkillVersion | None:
    skill = db.first(Skill, name=name, deleted_at=None)
    return db.one(SkillVersion, name=name, number=skill.version) if skill else None


def history_of(db: Reader, name: str) -> list[VersionSummary]:
    """Returns who saved each of a skill's versions and when, oldest first."""
    columns = (_VERSIONS.number.label("version"), _VERSIONS.created_at.label("saved_at"))
    rows = sa.select(*columns, _VERSIONS.author, _VERSIONS.proposed_by).filter_by(name=skill_named(db, name).name)
    return [VersionSummary(**row) for row in db.connection.execute(rows.order_by(_VERSIONS.number)).mappings()]


def skill_fields(version: SkillVersion) -> dict[str, Any]:
    """Returns a version as the fields of a `SkillSpec`, with its files by digest."""
    return {name: getattr(version, name) for name in SkillSpec.model_fields}


def skill_view(version: SkillVersion) -> SkillView:
    origin = {"author": version.author, "proposed_by": version.proposed_by, "saved_at": version.created_at}
    return SkillView.model_validate(skill_fields(version) | origin | {"version": version.number})


def skill_md_of(version: SkillVersion | SkillSpec) -> str:
    return SkillMd(version.name, version.description, version.body, version.front_matter).text


def file_of(db: Reader, version: SkillVersion, path: str) -> bytes:
    if is_skill_md(path):
        return skill_md_of(version).encode()
    if path not in version.files:
        raise NotFound(no_such_file(path, version.files))
    return db.one(SkillContent, name=version.name, digest=version.files[path]["digest"]).data


def stored_file(data: bytes, *, executable: bool) -> StoredFile:
    return {"digest": hashlib.sha256(data).hexdigest(), "size": len(data), "executable": executable}


def exported(db: Reader, version: SkillVersion) -> dict[str, Any]:
    """Returns a version as a crew file's table, which holds its files and so needs no folder."""
    files = {
        path: SkillFile.of(file_of(db, version, path), executable=file["executable"]).model_dump(exclude_defaults=True)
        for path, file in version.files.items()
    }
    return skill_fields(version) | {"files": files}


def agents_with(db: Reader, name: str) -> list[Agent]:
    return [agent for agent in db.find(Agent, deleted_at=None) if name in agent.skills]


def channels_with(db: Reader, name: str) -> list[Channel]:
    return [channel for channel in db.find(Channel, root_message_id=None) if name in channel.skills]


def first_unknown(db: Reader, names: Iterable[str]) -> str | None:
    return next((name for name in names if db.first(Skill, name=name, deleted_at=None) is None), None)
