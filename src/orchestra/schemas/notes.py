"""API models for the punch list and agents' memories."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from orchestra.core import limits
from orchestra.core.types import Lane
from orchestra.schemas.fields import Handle, InputModel, Storable, not_blank
from orchestra.schemas.requests import Conditions, Paging
from orchestra.schemas.views import View

TodoText = Annotated[
    Storable, Field(max_length=limits.TODO_CHARS), AfterValidator(lambda text: " ".join(not_blank(text).split()))
]
MemoryText = Annotated[Storable, Field(max_length=limits.MEMORY_CHARS), AfterValidator(not_blank)]


class NewTodo(InputModel):
    text: TodoText


class TodoChanges(Conditions):
    text: TodoText | None = None
    done: bool | None = None


class TodoView(View):
    id: int
    lane: Lane = Field(description="Items that crew agents add are backstage")
    author: str
    text: str
    done: bool


class MemoryChanges(Conditions):
    text: MemoryText


class NewMemory(InputModel):
    text: MemoryText
    agent: Handle


class WhichMemories(Paging):
    agent: Handle | None = None


class MemoryView(View):
    id: int
    agent: str
    owner: str = Field(description="The agent finds it in the channels that this human owns")
    text: str
    created_at: datetime
