"""Tables of skills. Their files are in the database too, so that every node and every backup has them."""

from datetime import datetime
from typing import Literal

from sqlalchemy import Index
from sqlmodel import Field
from typing_extensions import TypedDict

from orchestra.store.tables.columns import Table, big, json, word

ProposalState = Literal["pending", "accepted", "rejected", "replaced"]


class StoredFile(TypedDict):
    digest: str
    size: int
    executable: bool


class Skill(Table, table=True):
    """A skill's name and newest version. The row outlasts the skill, so that no version's number is used again."""

    __tablename__ = "skills"

    name: str = Field(primary_key=True)
    version: int
    # A copy of that version's, so that starting a turn reads no body.
    description: str
    deleted_at: datetime | None = None


class SkillVersion(Table, table=True):
    """A skill as it was saved once. It never changes, and is deleted only with its skill."""

    __tablename__ = "skill_versions"

    name: str = Field(primary_key=True, foreign_key="skills.name")
    number: int = Field(primary_key=True)
    description: str
    body: str
    front_matter: str
    files: dict[str, StoredFile] = json()
    author: str
    # The agent whose proposal the author accepted.
    proposed_by: str | None = None
    created_at: datetime


class SkillContent(Table, table=True):
    """The bytes of a file, which all of a skill's versions share."""

    __tablename__ = "skill_contents"

    name: str = Field(primary_key=True, foreign_key="skills.name")
    digest: str = Field(primary_key=True)
    data: bytes


class SkillProposal(Table, table=True):
    """A new skill, or a change to one, that an agent has proposed. It is its channel's text."""

    __tablename__ = "skill_proposals"
    __table_args__ = (Index(None, "channel_id", "id"), {"sqlite_autoincrement": True})

    id: int = big(primary_key=True)
    channel_id: int = big(foreign_key="channels.id")
    turn_id: int = big(foreign_key="turns.id")
    # The note that announced it, to which the admins' alerts point.
    message_id: int = big(foreign_key="messages.id", index=True)
    agent: str = Field(foreign_key="agents.handle")
    name: str
    # The version that the agent changed. Null for a new skill.
    base: int | None
    # Null for what it leaves as it is.
    description: str | None
    body: str | None
    # The path and text of each file that it adds or replaces.
    files: list[list[str]] = json()
    reason: str
    state: ProposalState = word(default="pending")
    decided_by: str | None = None
    created_at: datetime
