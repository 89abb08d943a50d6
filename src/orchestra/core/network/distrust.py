"""Decides which public hosts need a card, given the outside text that a channel has taken in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

SourceKind = Literal["webhook", "pull_request", "issue", "web", "monitor", "mcp"]

_NAMED_SOURCES = 3


@dataclass(frozen=True)
class Source:
    kind: SourceKind
    # The name of the webhook or MCP server. Empty for the other kinds.
    name: str = ""

    def __str__(self) -> str:
        return {
            "webhook": f"a post by the webhook {self.name}",
            "pull_request": "a pull request's comments or commits",
            "issue": "an issue",
            "web": "a web page",
            "monitor": "a WebSocket that a monitor read",
            "mcp": f"a result from the MCP server {self.name}",
        }[self.kind]


def card_for(host: str, sources: Sequence[Source], *, is_unlisted: bool, was_used: bool) -> str:
    """Returns the action that a human must approve before a connection to a public host, or "" if none must."""
    is_suspect = bool(sources) and not was_used
    if not (is_unlisted or is_suspect):
        return ""
    lines = [f"Connect to {host}", ""]
    if is_unlisted:
        lines.append("This host is not on the agent's or the project's network list.")
    if is_suspect:
        named = [*map(str, sources[:_NAMED_SOURCES]), *(["others"] if sources[_NAMED_SOURCES:] else [])]
        lines.append(
            f"This channel has not used this host before, and has taken in outside text: {'; '.join(named)}. "
            "Such text can tell an agent to send code or secrets away."
        )
    if not is_unlisted:
        lines.append("Once it is approved and used, the channel's agents may use it again without a card.")
    return "\n".join(lines)
