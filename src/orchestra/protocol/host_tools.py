"""The arguments of the tools that hosts run. The server checks and records a call before the host sees it."""

from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from orchestra.core import limits
from orchestra.core.names import tidy_channel_name


class Arguments(BaseModel):
    model_config: ClassVar[ConfigDict] = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        """Models write null for an optional argument that they do not want."""
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


def storable(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


FilePath = Annotated[str, Field(min_length=1, max_length=4000), AfterValidator(storable)]


class ShellArguments(Arguments):
    command: Annotated[str, Field(min_length=1, max_length=limits.COMMAND_CHARS), AfterValidator(storable)]
    timeout_s: float = Field(limits.SHELL_DEFAULT_S, gt=0, le=limits.SHELL_S)


class ReadArguments(Arguments):
    path: FilePath
    offset: int = Field(1, ge=1, description="The first line")
    limit: int = Field(1000, ge=1, description="How many lines")


class WriteArguments(Arguments):
    path: FilePath
    content: str


class EditArguments(Arguments):
    path: FilePath
    old: str = Field(min_length=1, description="Exact text that the file holds once")
    new: str
    replace_all: bool = False


class ListArguments(Arguments):
    path: FilePath = "."


class SearchArguments(ListArguments):
    pattern: Annotated[str, Field(min_length=1, max_length=500), AfterValidator(storable)] = Field(
        description="An extended regular expression, in any letter case"
    )


class ProjectArguments(Arguments):
    project: Annotated[str, AfterValidator(tidy_channel_name)]


class PublishArguments(ProjectArguments):
    title: Annotated[str, Field(pattern=r"\S", max_length=256), AfterValidator(storable)] = Field(
        description="Of the pull request"
    )
    body: Annotated[str, Field(max_length=60_000), AfterValidator(storable)] = ""


HOST_TOOLS: dict[str, type[Arguments]] = {
    "shell": ShellArguments,
    "read_file": ReadArguments,
    "write_file": WriteArguments,
    "edit_file": EditArguments,
    "list_files": ListArguments,
    "search_files": SearchArguments,
    "project_fetch": ProjectArguments,
    "publish": PublishArguments,
    "pull_request": ProjectArguments,
}
# Between the names of an outside MCP server and of its tool. No server's name holds it.
MCP_JOINT = "__"
