"""API models for people's accounts, their tokens and the audit log."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from orchestra.core.names import tidy_channel_name, tidy_handle
from orchestra.schemas.cron import check_time_zone
from orchestra.schemas.fields import Handle, Id, InputModel, Line
from orchestra.schemas.requests import Confirmable, Filters, Paging
from orchestra.schemas.views import HumanView, View

ListedKind = Literal["api", "session", "link", "host"]
_TypedHandle = Annotated[Line, AfterValidator(tidy_handle)]


class PersonView(HumanView):
    disabled: bool
    has_identity: bool = Field(description="Whether they can sign in through the OpenID provider")


class PersonChanges(Confirmable):
    admin: bool


class Disabling(Confirmable):
    heir: Handle | None = Field(None, description="Who gets their channels. By default the caller, else another admin")


class NewToken(InputModel):
    label: Line = Field("", description="What it is for")


class TokenView(View):
    id: str = Field(description="Identifies the token. It cannot be used to authenticate")
    kind: ListedKind
    holder: str = Field(description="A human's handle, or a host's name")
    label: str
    created_at: datetime
    expires_at: datetime | None
    current: bool = Field(description="Whether this request was made with this token")


class CreatedToken(TokenView):
    token: str = Field(description="The secret, which is shown only this once")


class WhichTokens(Paging):
    holder: _TypedHandle = Field("", description="Whose tokens to list. By default, all that the caller may manage")


class AuditView(View):
    id: int
    at: datetime
    actor: str = Field(description="`system` for a command on the server; empty for someone who is not signed in")
    what: str
    channel: str | None
    subject: str | None
    detail: dict[str, JsonValue]


class WhichEntries(Paging, Filters):
    actor: _TypedHandle = ""
    what: Annotated[Line, AfterValidator(str.lower)] = Field("", description="NOUN.VERB, or a NOUN for all its verbs")
    channel: Annotated[Line, AfterValidator(tidy_channel_name)] = ""
    subject: _TypedHandle = ""
    since: date | None = Field(None, description="The first day")
    until: date | None = Field(None, description="The last day")
    time_zone: Annotated[Line, AfterValidator(check_time_zone)] = Field("UTC", description="For `since` and `until`")
    before: Id | None = Field(None, description="Only entries with a lower id")
