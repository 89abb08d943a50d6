"""Assembles a coding agent's own tool calls from its ACP updates."""

import json
import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from acp import schema

from orchestra.core import limits
from orchestra.core.text.sizes import one_line
from orchestra.protocol.tool_calls import OwnCall

Update = schema.ToolCallStart | schema.ToolCallUpdate

_WEB_SEARCH = re.compile(r"(google_)?web[_ ]?search|searching the web|open page", re.IGNORECASE)


@dataclass
class AgentToolCall:
    # An id that Orchestra assigns, because some models give the same id to several calls.
    id: str
    # The tool's name as the program dispatches it. The title, in contrast, may be the model's own words.
    name: str = ""
    first_title: str = ""
    title: str = ""
    kind: str = "other"
    status: str = "pending"
    arguments: Any = None
    meta: dict[str, Any] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)
    diffs: list[schema.FileEditToolCallContent] = field(default_factory=list)
    text: str = ""
    output: Any = None
    terminal: str = ""
    # The last report of this call that the server was sent.
    shown: OwnCall | None = None

    def merge(self, update: Update) -> None:
        """Applies an update or a permission request to the call. Either may omit the fields that have not changed."""
        self.name = update.name or self.name
        self.title = update.title or self.title
        self.first_title = self.first_title or self.title
        self.kind = update.kind or self.kind
        self.status = update.status or self.status
        self.arguments = self.arguments if update.raw_input is None else update.raw_input
        self.output = self.output if update.raw_output is None else update.raw_output
        self.meta |= update.field_meta or {}
        if update.locations is not None:
            self.paths = [location.path for location in update.locations]
        if update.content:
            self.diffs = [part for part in update.content if isinstance(part, schema.FileEditToolCallContent)]
            blocks = [part.content for part in update.content if isinstance(part, schema.ContentToolCallContent)]
            self.text = "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))
        if isinstance(more := dig(update.field_meta, "terminal_output_delta", "data"), str):
            self.terminal = (self.terminal + more)[-limits.RESULT_CHARS :]

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def command(self) -> str:
        return self.argued_command if self.kind == "execute" else ""

    @property
    def argued_command(self) -> str:
        """The call's `command` or `cmd` argument. Unless the call is of the kind "execute", it may mean anything."""
        given = dig(self.arguments, "command") or dig(self.arguments, "cmd")
        if isinstance(given, list) and all(isinstance(word, str) for word in given):
            return shlex.join(given)
        return given if isinstance(given, str) else ""

    @property
    def _is_web_search(self) -> bool:
        """ACP has one kind for searching files and the web, so only the tool's name or first title tells them apart."""
        return self.kind in ("search", "other") and bool(_WEB_SEARCH.match(self.name or self.first_title))

    @property
    def every_path(self) -> list[str]:
        return list(dict.fromkeys([*self.paths, *(diff.path for diff in self.diffs)]))

    def report(self, command: str) -> OwnCall:
        result = None
        if self.has_ended:
            result = self.output if isinstance(self.output, str) else self.terminal or self.text or as_text(self.output)
        return OwnCall(
            id=self.id,
            name="Shell" if command else one_line(self.name or self.title or self.kind),
            arguments=command or as_text(self.arguments) or "\n".join(self.every_path) or self.title,
            result=result,
            is_error=self.status == "failed",
            reads_the_web=self.kind == "fetch" or self._is_web_search,
        )


def dig(value: Any, *keys: str) -> Any:
    """Returns the value at these keys in nested dicts, or None if there is none."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if value else ""
