"""API models for editing a message."""

from datetime import datetime

from pydantic import Field

from orchestra.core import limits
from orchestra.schemas.fields import InputModel, Storable
from orchestra.schemas.views import View


class SeenMessage(InputModel):
    text: Storable


class MessageEdit(InputModel):
    text: Storable = Field(description=f"Markdown, at most {limits.MESSAGE_CHARS:,} characters")
    seen: SeenMessage | None = Field(None, description="The text as the caller read it. If it has changed since, 409")


class VersionView(View):
    text: str
    written_at: datetime = Field(description="When it was posted, or put in by an edit")
