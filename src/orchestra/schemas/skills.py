"""Skills and proposals, as the API and crew files describe them."""

from base64 import b64decode, b64encode
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from orchestra.core.errors import FieldError
from orchestra.core.names import check_channel_name
from orchestra.core.skills import limits, skill_md
from orchestra.core.skills.files import check_path
from orchestra.schemas.fields import Id, InputModel, Keyword, Storable, not_blank
from orchestra.schemas.requests import Changes, Query
from orchestra.schemas.views import View

Version = Annotated[int, Field(ge=1, lt=2**31)]


def _description(text: str) -> str:
    if len(line := " ".join(not_blank(text).split())) > limits.DESCRIPTION_CHARS:
        raise ValueError(f"must have at most {limits.DESCRIPTION_CHARS:,} characters, and has {len(line):,}")
    return line


class SkillFile(InputModel):
    """One of a skill's files. Give one of `text`, `base64` and `digest`."""

    text: Storable | None = None
    base64: str | None = None
    digest: str | None = Field(None, pattern=r"^[0-9a-f]{64}$", description="Of a file that the skill has, or had")
    size: int | None = Field(None, description="Ignored, so that what was read can be sent back")
    executable: bool = False

    @classmethod
    def of(cls, data: bytes, *, executable: bool) -> Self:
        """Describes a file as text if that keeps every byte, and otherwise as base64."""
        try:
            return cls(text=data.decode(), executable=executable)
        except ValueError:
            return cls(base64=b64encode(data).decode(), executable=executable)

    @property
    def data(self) -> bytes | None:
        """The file's bytes, or None if it names stored ones."""
        if self.base64 is not None:
            return b64decode("".join(self.base64.split()), validate=True)
        return None if self.text is None else self.text.encode()

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        if sum(each is not None for each in (self.text, self.base64, self.digest)) != 1:
            raise ValueError("needs one of text, base64 and digest")
        try:
            _ = self.data
        except ValueError:
            raise ValueError("its base64 is not valid") from None
        return self


class SkillSpec(InputModel):
    name: Annotated[str, AfterValidator(lambda name: check_channel_name(name, of="skill"))]
    description: Annotated[Storable, AfterValidator(_description)] = Field(
        description="What it is for, and when to use it. Agents choose by this"
    )
    body: Annotated[Storable, AfterValidator(lambda text: skill_md.tidy_lines(text).strip())] = Field(
        "",
        max_length=limits.BODY_CHARS,
        description="The instructions, in Markdown. A whole SKILL.md also fills in the fields that are not given",
    )
    front_matter: Annotated[Storable, AfterValidator(skill_md.checked_front_matter)] = Field(
        "", max_length=limits.FRONT_MATTER_CHARS, description="Other fields of its SKILL.md, as YAML"
    )
    files: dict[Annotated[str, AfterValidator(check_path)], SkillFile] = Field(
        {}, max_length=limits.FILES, description="Its other files, by path"
    )


class NewSkill(SkillSpec):
    @model_validator(mode="before")
    @classmethod
    def _body_may_be_a_skill_md(cls, given: Any) -> Any:
        return with_front_matter(given) if isinstance(given, dict) else given


def with_front_matter(given: dict[str, Any]) -> dict[str, Any]:
    """Takes the front matter out of a `body` that is a whole SKILL.md, and uses it for the fields that are empty."""
    if not (isinstance(body := given.get("body"), str) and skill_md.has_front_matter(body)):
        return given
    try:
        found = skill_md.parse(body)
    except ValueError as error:
        raise FieldError(f"body: {error}", "body", str(error)) from None
    fields = {"name": skill_name(found.name), "description": found.description, "front_matter": found.front_matter}
    return given | {key: given.get(key) or value for key, value in fields.items()} | {"body": found.body}


def skill_name(typed: str) -> str:
    return "-".join(typed.lower().split())


class SkillFileView(View):
    digest: str = Field(description="The SHA-256 of its bytes")
    size: int
    executable: bool


class SkillSummary(View):
    name: str
    description: str
    version: int


class SkillView(SkillSummary):
    body: str
    front_matter: str
    files: dict[str, SkillFileView]
    author: str = Field(description="Who saved this version: a handle, or `system` for a crew file")
    proposed_by: str | None = Field(description="The agent whose proposal this version was made from")
    saved_at: datetime


class VersionSummary(View):
    version: int
    author: str
    proposed_by: str | None
    saved_at: datetime


class SkillChanges(Changes):
    """The fields of a skill to change. With `version`, what others have changed since that one is kept, or is 409."""

    spec = SkillSpec
    view = SkillView

    @field_validator("root")
    @classmethod
    def _what_was_read_can_be_sent_back(cls, changes: dict[str, Any]) -> dict[str, Any]:
        """Replaces the inherited validator, to keep the `version` that a client read."""
        version = changes.get("version")
        if version is not None and not (type(version) is int and 0 < version < 2**31):
            raise ValueError("version: must be the number of the version that you read")
        fields = with_front_matter(super()._what_was_read_can_be_sent_back(changes))
        if "name" not in changes:
            fields.pop("name", None)
        return fields | {"version": version}


class WhichVersion(Query):
    version: Version | None = Field(None, description="By default, the newest")


class WhichFile(WhichVersion):
    path: Storable = Field(skill_md.SKILL_MD, max_length=limits.PATH_CHARS)


class WhichProposal(Query):
    id: Id


class FileDiff(View):
    path: str
    change: Literal["added", "changed", "deleted"]
    hunks: str | None = Field(description="As a unified diff. Null for a file that is binary or too large")
    executable: bool = False


class ProposalSummary(View):
    id: int
    name: str
    base: int | None = Field(description="The version that the agent changed. Null for a new skill")
    agent: str
    channel: str
    turn_id: int
    reason: str
    state: Literal["pending", "accepted", "rejected", "replaced"]
    decided_by: str | None
    created_at: datetime


class ProposalView(ProposalSummary):
    version: int | None = Field(description="The skill's newest version, if there is a skill of that name")
    obstacle: str | None = Field(description="Why a pending proposal cannot be accepted, if it cannot")
    changes: list[FileDiff] = Field(
        description="What accepting it would change in the newest version. If it cannot be accepted, in `base`"
    )


class ProposalDecision(InputModel):
    decision: Keyword[Literal["accept", "reject"]]
    version: Version | None = Field(None, description="The `version` whose diff you read. If there is a newer, 409")


class SkillUse(View):
    """A skill that a turn had, or read."""

    name: str
    version: int | None = Field(description="The version of a stored skill")
    blob: str | None = Field(description="For a repository's skill: the id that git gives to the file that was read")
    calls: list[int] = Field(description="The tool calls that read it. Their results hold the text")
    is_kept: bool = Field(description="Whether that version of a stored skill can still be opened")
