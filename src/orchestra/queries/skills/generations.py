"""Reads which skills an agent has in a channel, and which versions a generation or a turn had."""

import hashlib
import json

import sqlalchemy as sa

from orchestra.core.errors import NotFound
from orchestra.core.types import tool_lane_of
from orchestra.protocol.skills import SkillFileQuery, SkillOrder
from orchestra.queries.access import ChannelAccess
from orchestra.queries.skills.versions import file_of, skill_md_of
from orchestra.schemas.skills import SkillUse
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Generation, Skill, SkillVersion, ToolUse, Turn, table_of
from orchestra.store.tables.turns import SkillRead

_USES, _VERSIONS = table_of(ToolUse).c, table_of(SkillVersion).c


def skills_of(db: Reader, agent: Agent, channel: Channel) -> list[Skill]:
    """Returns the stored skills that an agent has in a channel: its own and the channel's, by name."""
    names = tuple({*agent.skills, *channel.skills})
    return db.find(Skill, name=names, deleted_at=None) if names else []


def version_in(db: Reader, generation: Generation, name: str) -> SkillVersion | None:
    """Returns the version of a skill that a generation began with, unless the skill has been deleted."""
    return db.first(SkillVersion, name=name, number=generation.skills[name]) if name in generation.skills else None


def skill_orders(db: Reader, generation: Generation) -> list[SkillOrder]:
    versions = filter(None, (version_in(db, generation, name) for name in generation.skills))
    return [
        SkillOrder(
            name=each.name,
            digest=hashlib.sha256(json.dumps([skill_md_of(each), each.files], sort_keys=True).encode()).hexdigest(),
            files={path: file["executable"] for path, file in each.files.items()},
        )
        for each in versions
    ]


def file_for_host(db: Reader, host: str, query: SkillFileQuery) -> bytes:
    generation = db.first(Generation, id=query.generation, host=host, retired_at=None)
    if generation is None or (version := version_in(db, generation, query.name)) is None:
        raise NotFound(f"the agent no longer has the skill {query.name}")
    return file_of(db, version, query.path)


def reads_in(db: Reader, turn: Turn) -> list[tuple[int, SkillRead]]:
    """Returns the id of each of a turn's calls that read a skill, with what it read."""
    rows = sa.select(_USES.id, _USES.skill).where(_USES.turn_id == turn.id, _USES.skill.is_not(None))
    return [(id, read) for id, read in db.connection.execute(rows.order_by(_USES.id))]


def skill_uses(db: Reader, access: ChannelAccess, turn: Turn) -> list[SkillUse]:
    """Returns the skills that a turn read, and then the others that it had. What it read is part of its tool calls."""
    calls: dict[tuple[str, int | None, str | None], list[int]] = {}
    for id, read in reads_in(db, turn) if access.reads(tool_lane_of(turn.role)) else ():
        calls.setdefault((read["name"], read.get("version"), read.get("blob")), []).append(id)
    for name, number in db.one(Generation, id=turn.generation_id).skills.items() if turn.generation_id else ():
        calls.setdefault((name, number, None), [])

    def is_kept(name: str, number: int | None) -> bool:
        return bool(db.connection.scalar(sa.select(_VERSIONS.number).filter_by(name=name, number=number)))

    return [
        SkillUse(name=name, version=number, blob=blob, calls=ids, is_kept=is_kept(name, number))
        for (name, number, blob), ids in calls.items()
    ]
