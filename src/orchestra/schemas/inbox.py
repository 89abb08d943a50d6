"""API models for the inbox, unread counts and push subscriptions."""

import base64
from datetime import datetime

from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ConfigDict, Field, field_validator

from orchestra.core.push import ENDPOINT_CHARS
from orchestra.core.text.sizes import one_line
from orchestra.core.types import AlertKind
from orchestra.schemas.approvals import ApprovalView, QuestionView
from orchestra.schemas.fields import Id, InputModel, Storable
from orchestra.schemas.views import View

EXCERPT_CHARS = 500
_TITLE_CHARS = 60


class InboxItem(View):
    id: int
    kind: AlertKind
    channel: str = Field(description="The name of the channel or thread")
    parent: str | None = Field(description="For an item in a thread: the thread's channel")
    thread_title: str | None = Field(description="For an item in a thread: the start of its root message")
    direct_agent: str | None = Field(description="For an item in a direct conversation of the caller's: its agent")
    seq: int = Field(description="The `seq` of the message or card")
    link: str = Field(description="The path of the page that shows it")
    author: str = Field(description="Who wrote the message; otherwise the agent that it is about, or `system`")
    text: str = Field(description=f"The message, action or question, on one line of at most {EXCERPT_CHARS} characters")
    turn_id: int | None
    chain: int | None = Field(description="The turn's chain. A `held` item stands for all the held turns of that chain")
    approval: ApprovalView | None
    question: QuestionView | None
    created_at: datetime

    @property
    def place(self) -> str:
        """Names the channel or thread in words that can follow "in"."""
        home = (
            f"your conversation with @{self.direct_agent}" if self.direct_agent else f"#{self.parent or self.channel}"
        )
        return home if self.thread_title is None else f"{home}, on “{one_line(self.thread_title, _TITLE_CHARS)}”"


class Clearing(InputModel):
    through: Id | None = Field(None, description="The newest item that the caller has seen. By default, all")


class UnreadView(View):
    """The caller's unread counts for one channel, with the threads that they follow in it. Each stops at 100."""

    channel: str
    unread: int = Field(description="Messages in the front lane after the caller's read mark")
    unread_in_threads: int = Field(description="The part of `unread` that is replies in threads")
    mentions: int = Field(description="The unread messages that mention the caller and were not dismissed")
    needs_you: int = Field(description="The channel's items in the caller's inbox, mentions included")


def from_base64(text: str) -> bytes:
    """Decodes base64 in either alphabet, with or without padding, because browsers differ in both."""
    return base64.b64decode(text.rstrip("=") + "=" * (-len(text.rstrip("=")) % 4), b"-_", validate=True)


class Keys(InputModel):
    p256dh: str = Field(max_length=100)
    auth: str = Field(max_length=100)

    @field_validator("p256dh")
    @classmethod
    def _on_the_curve(cls, text: str) -> str:
        try:
            ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), from_base64(text))
        except ValueError:
            raise ValueError("must be a P-256 public key in base64url") from None
        return text

    @field_validator("auth")
    @classmethod
    def _sixteen_bytes(cls, text: str) -> str:
        if len(from_base64(text)) != 16:
            raise ValueError("must be 16 bytes in base64url")
        return text


class NewSubscription(InputModel):
    model_config = ConfigDict(extra="ignore")

    endpoint: Storable = Field(max_length=ENDPOINT_CHARS)
    keys: Keys


class ServerKey(View):
    key: str
