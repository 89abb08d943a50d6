"""The arguments of the tools that hosts run. The server checks and records a call before the host sees it."""

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from orchestra.core import limits
from orchestra.core.names import tidy_channel_name
from orchestra.core.projects.checks import REASON_CHARS
from orchestra.core.projects.crew_comments import no_command
from orchestra.core.projects.refs import check_ref, check_revision
from orchestra.core.text.encodings import REPLACEMENT, known_encoding


class Arguments(BaseModel):
    model_config: ClassVar[ConfigDict] = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        """Drops null arguments, which models write for an optional argument that they do not want."""
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


def storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


FilePath = Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(storable)]
EncodingName = Annotated[str, AfterValidator(lambda typed: typed and known_encoding(typed))]
# The upper bound is applied in a validator, to keep it out of the schema that every request pays for.
Number = Annotated[int, AfterValidator(lambda number: min(max(number, 0), 2**63 - 1))]


def _attachment_number(given: object) -> object:
    """Takes an id out of the words that models copy with it, as in `#12` or `[Attachment 12: a.csv]`."""
    if not isinstance(given, str):
        return given
    if given.strip().lower() in ("", "null", "none"):
        return 0
    if found := re.fullmatch(r"\W*(?:attachment\W*)?([0-9]{1,18})(?:\.0|: .*)?\W*", given, re.IGNORECASE):
        return found[1]
    raise ValueError("must be the number in `[Attachment 12: …]`, not a name or a path")


AttachmentId = Annotated[Number, BeforeValidator(_attachment_number)]


class ShellArguments(Arguments):
    command: Annotated[str, Field(min_length=1, max_length=limits.COMMAND_CHARS), AfterValidator(storable)]
    timeout_s: float = Field(
        limits.SHELL_DEFAULT_S, gt=0, description=f"At most {limits.SHELL_S}. In the background, none by default"
    )
    background: bool = Field(False, description="Return a job's id at once. You are told its result")

    @model_validator(mode="after")
    def _within_the_limit(self) -> Self:
        if self.timeout_s > (most := limits.JOB_S if self.background else limits.SHELL_S):
            hint = "" if self.background else ". For longer work, set background"
            raise ValueError(f"timeout_s: must be at most {most}{hint}")
        return self

    @model_validator(mode="after")
    def _has_no_lost_bytes(self) -> Self:
        """Refuses a command that holds U+FFFD. One that repeats undecodable output would overwrite the real bytes."""
        if REPLACEMENT in self.command:
            raise ValueError(
                "command: holds U+FFFD, which stands for bytes that were not UTF-8. Read them in their own encoding, "
                "as with iconv. For the character itself, write $'\\ufffd'"
            )
        return self

    @property
    def background_timeout_s(self) -> float | None:
        return self.timeout_s if "timeout_s" in self.model_fields_set else None


class JobArguments(Arguments):
    """Only `read` runs on the host."""

    action: Annotated[Literal["list", "read", "kill"], BeforeValidator(lambda typed: str(typed).strip().lower())]
    id: Number | None = None
    stream: Literal["stdout", "stderr"] = "stdout"
    offset: Number | None = Field(None, description="For read, in bytes. Without it you get the end")

    @model_validator(mode="after")
    def _names_a_job(self) -> Self:
        if self.action != "list" and self.id is None:
            raise ValueError(f"id: is required to {self.action} a job")
        return self


class ReadArguments(Arguments):
    path: FilePath
    offset: int = Field(1, ge=1, description="The first line")
    limit: int = Field(1000, ge=1, description="How many lines")
    encoding: EncodingName | None = Field(None, description="If not UTF-8")


class AttachmentArguments(Arguments):
    id: AttachmentId
    offset: Annotated[Number, BeforeValidator(lambda given: given or 0)] = 0
    encoding: EncodingName | None = None


class ImageArguments(Arguments):
    path: FilePath


class WriteArguments(Arguments):
    path: FilePath
    content: str
    encoding: EncodingName | None = None


class EditArguments(Arguments):
    path: FilePath
    old: str = Field(min_length=1, description="Exact text that the file holds once")
    new: str
    replace_all: bool = False
    encoding: EncodingName | None = None


class ListArguments(Arguments):
    path: FilePath = "."


class SearchArguments(ListArguments):
    pattern: Annotated[str, Field(min_length=1, max_length=500), AfterValidator(storable)] = Field(
        description="A Perl-style regular expression, in any letter case"
    )
    encoding: EncodingName | None = None


class AttachArguments(Arguments):
    """Only a call with `path` runs on the host. Models fill the argument that they do not want with "" or 0."""

    path: Annotated[str, Field(max_length=4000), AfterValidator(storable)] = ""
    attachment: AttachmentId = Field(0, description="Id, to pass one on")

    @model_validator(mode="after")
    def _names_one_file(self) -> Self:
        if bool(self.path) == bool(self.attachment):
            raise ValueError("give a path or an attachment, and not both")
        return self


class ProjectArguments(Arguments):
    project: Annotated[str, AfterValidator(tidy_channel_name)]


class FetchArguments(ProjectArguments):
    ref: Annotated[str, Field(max_length=1000), AfterValidator(check_ref)] = Field(
        "", description="Another branch, tag, commit or refs/pull/N/head"
    )


class DiffArguments(ProjectArguments):
    base: Annotated[str, Field(max_length=1000), AfterValidator(check_revision)] = ""
    head: Annotated[str, Field(max_length=1000), AfterValidator(check_revision)] = ""
    path: Annotated[str, Field(max_length=4000), AfterValidator(storable)] = ""
    offset: Number = 0


class PublishArguments(ProjectArguments):
    title: Annotated[str, Field(pattern=r"\S", max_length=256), AfterValidator(storable)] = Field(
        description="Of the pull request"
    )
    body: Annotated[str, Field(max_length=60_000), AfterValidator(storable)] = ""
    reason: Annotated[str, Field(max_length=REASON_CHARS), AfterValidator(storable)] = Field(
        "", description="Only after a check has failed: why a human should accept that"
    )


class RunChecksArguments(ProjectArguments):
    on_base: bool = Field(False, description="Check the base branch instead")


class PullRequestArguments(ProjectArguments):
    check: Annotated[str, Field(max_length=4000), AfterValidator(str.strip)] = Field(
        "", description="A check's name, for its log"
    )


class CommentArguments(ProjectArguments):
    body: Annotated[str, Field(pattern=r"\S", max_length=20_000), AfterValidator(storable), AfterValidator(no_command)]
    reply_to: Annotated[str, Field(max_length=4000), AfterValidator(lambda typed: typed.strip(" \n[]()"))] = Field(
        "", description="A comment's id"
    )


class ReadSkillArguments(Arguments):
    """Only a checkout's skill is read on the host."""

    name: Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(storable)]
    path: Annotated[str, Field(max_length=4000), AfterValidator(storable)] = Field("", description="One of its files")
    offset: Number = 0


class WebFetchArguments(Arguments):
    url: Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(storable)]
    offset: Number = Field(0, description="To read on, as the last result said")
    encoding: EncodingName | None = Field(None, description="Only if a result asks for it")


class WebSearchArguments(Arguments):
    query: Annotated[str, Field(pattern=r"\S", max_length=500), AfterValidator(storable)]


HOST_TOOLS: dict[str, type[Arguments]] = {
    "shell": ShellArguments,
    "read_file": ReadArguments,
    "read_attachment": AttachmentArguments,
    "view_image": ImageArguments,
    "write_file": WriteArguments,
    "edit_file": EditArguments,
    "list_files": ListArguments,
    "search_files": SearchArguments,
    "attach_file": AttachArguments,
    "project_fetch": FetchArguments,
    "project_diff": DiffArguments,
    "run_checks": RunChecksArguments,
    "publish": PublishArguments,
    "pull_request": PullRequestArguments,
    "pull_request_comment": CommentArguments,
    "read_skill": ReadSkillArguments,
    "web_fetch": WebFetchArguments,
    "web_search": WebSearchArguments,
}
