"""API models for the query parameters of searches and exports."""

from typing import Literal

from pydantic import Field

from orchestra.schemas.fields import Keyword
from orchestra.schemas.requests import Paging, Query

QUERY_CHARS = 1_000

Format = Literal["jsonl", "md", "csv", "html"]


class Search(Paging):
    q: str = Field(max_length=QUERY_CHARS, description='Words, "phrases", and OR between two of them')
    after: int = Field(0, gt=-(2**63), lt=2**63, description="The `next` of the previous page")
    channel: str = Field("", description="By default, every channel that the caller may see")
    order: Keyword[Literal["oldest", "newest"]] = Field("oldest", description="The sort order")


class Export(Query):
    format: Keyword[Format] = "jsonl"
