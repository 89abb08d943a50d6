"""Field types that many inputs share."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from orchestra.core import limits
from orchestra.core.names import check_channel_name, check_handle, tidy_channel_name, tidy_handle
from orchestra.core.network.rules import normalised
from orchestra.core.skills.limits import SKILLS
from orchestra.protocol.host_tools import storable

T = TypeVar("T")


NetworkList = Annotated[
    list[Annotated[str, Field(max_length=300), AfterValidator(normalised)]],
    Field(max_length=500),
    AfterValidator(lambda entries: list(dict.fromkeys(entries))),
]


class InputModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, hide_input_in_errors=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None or name not in cls.model_fields}


def not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("cannot be empty")
    return text.strip()


def _keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _once(handles: list[str]) -> list[str]:
    return list(dict.fromkeys(handles))


Storable = Annotated[str, AfterValidator(storable)]
Line = Annotated[str, Field(max_length=200), AfterValidator(lambda text: " ".join(storable(text).split()))]
Prose = Annotated[
    str,
    Field(max_length=limits.MESSAGE_CHARS),
    AfterValidator(lambda text: storable(text).replace("\r\n", "\n").strip()),
]
Keyword = Annotated[T, BeforeValidator(_keyword)]
Id = Annotated[int, Field(ge=0, lt=2**63)]
Tokens = Annotated[int, Field(ge=0, lt=2**53)]
Dollars = Annotated[float, Field(ge=0, le=10**9, allow_inf_nan=False)]

# A new name must be valid as it is, because programs will use it as they sent it. A reference to an existing name is
# normalised, as a mention is.
NewHandle = Annotated[str, AfterValidator(check_handle)]
NewChannelName = Annotated[str, AfterValidator(check_channel_name)]
Handle = Annotated[str, AfterValidator(lambda typed: check_handle(tidy_handle(typed)))]
Handles = Annotated[list[Handle], AfterValidator(_once)]
NewProjectName = Annotated[str, AfterValidator(lambda name: check_channel_name(name, of="project"))]
ProjectName = Annotated[str, AfterValidator(lambda typed: check_channel_name(tidy_channel_name(typed), of="project"))]
ChannelName = Annotated[str, AfterValidator(lambda typed: check_channel_name(tidy_channel_name(typed)))]
ChannelNames = Annotated[list[ChannelName], AfterValidator(_once)]
ProjectNames = Annotated[list[ProjectName], AfterValidator(_once)]
SkillName = Annotated[str, AfterValidator(lambda typed: check_channel_name(typed.strip().lower(), of="skill"))]
SkillNames = Annotated[list[SkillName], Field(max_length=SKILLS), AfterValidator(_once)]
