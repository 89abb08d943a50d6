"""The link's method for a summary of the history that leaves a model's window."""

from pydantic import Field

from orchestra.protocol.history import Summary, Text
from orchestra.protocol.messages import Ack, Id, Report, Usage
from orchestra.protocol.rpc import Request

SUMMARY_TOKENS = 3_000


class SummaryReport(Report):
    """Of one summarising request. The new summary takes the place of the one that the attempt had."""

    first: Id = Field(description="The id of the oldest entry that the model was shown")
    up_to: Id = Field(description="The id of the last entry that is no longer sent. It is of an earlier turn")
    text: Text = Field(description="Empty if the request gave none, and is only to be paid for")
    tokens: int = Field(ge=0, le=SUMMARY_TOKENS, description="The server shortens the text to this, after masking it")
    usage: Usage = Usage()


class SummaryAnswer(Ack):
    summary: Summary = Field(Summary(), description="The one to use from now on")


# From host to server, numbered, and only in an attempt whose `turn.start` had a `summary`.
SUMMARY = Request("turn.summary", SummaryReport, SummaryAnswer)
