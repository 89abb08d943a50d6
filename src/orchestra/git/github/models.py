"""Models of the parts of GitHub's responses that Orchestra uses."""

from typing import Annotated

from pydantic import BaseModel, Field

from orchestra.protocol.history import Text


class User(BaseModel):
    login: Text


class Repository(BaseModel):
    name: Text
    owner: User


class Branch(BaseModel):
    ref: Text


class Head(Branch):
    sha: Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]


class PullRequest(BaseModel):
    number: int
    html_url: Annotated[str, Field(pattern=r"^https?://[!-~]{1,2000}$")]
    title: Text
    body: Text | None = None
    state: Text
    merged_at: Text | None = None
    # In UTC and of one length, so later times compare as greater.
    updated_at: Text = ""
    head: Head
    base: Branch

    @property
    def standing(self) -> str:
        return "merged" if self.merged_at else self.state


class CheckOutput(BaseModel):
    title: Text | None = None
    summary: Text | None = None
    text: Text | None = None


class CheckRun(BaseModel):
    name: Text
    status: Text
    conclusion: Text | None = None
    html_url: Text | None = None
    output: CheckOutput = CheckOutput()


class Status(BaseModel):
    context: Text
    state: Text
    description: Text | None = None
    target_url: Text | None = None


class Comment(BaseModel):
    """A review, a comment on a line, or one on the whole pull request."""

    # Null for an account that was deleted.
    user: User | None = None
    author_association: Text = "NONE"
    body: Text | None = None
    state: Text | None = None
    path: Text | None = None
    line: int | None = None
    original_line: int | None = None
    in_reply_to_id: int | None = None


class ErrorDetail(BaseModel):
    message: Text = ""
    field: Text = ""
    code: Text = ""


class ErrorResponse(BaseModel):
    message: Text
    errors: list[ErrorDetail | Text] = []

    def __str__(self) -> str:
        details = (
            each if isinstance(each, str) else each.message or f"{each.field} {each.code}" for each in self.errors
        )
        return ": ".join([self.message, *details])
