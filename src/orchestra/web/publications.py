"""Publishing, for people: the card that asks for it, and the link that follows."""

import re
from dataclasses import dataclass

_WEB_ADDRESS = re.compile(r"https?://[!-~]+")
_PULL = re.compile(r"/pull/(\d{1,9})$")
# The whole note, because other notes quote programs and agents, whose addresses should not be offered for a click.
_ANNOUNCEMENT = re.compile(rf"(@\S+ pushed [0-9a-f]{{8}} to \S+ of \S+ Pull request: )({_WEB_ADDRESS.pattern})")


@dataclass(frozen=True)
class Proposal:
    """The text of a request to publish, in its parts. None of it is left out."""

    # Paragraphs by the host: the destination first, then the commits, the files and any warnings.
    facts: list[str]
    # By the agent.
    title: str
    body: str


def proposal(text: str) -> Proposal | None:
    """The agent's words come last, so the first title is the real one whatever they imitate."""
    facts, divider, words = text.partition("\n\nTitle: ")
    title, _, body = words.partition("\n")
    return Proposal(facts.split("\n\n"), title, body.removeprefix("\n")) if divider else None


def is_web_address(link: str | None) -> bool:
    return bool(link and _WEB_ADDRESS.fullmatch(link))


def pull_request_title(link: str) -> str:
    """Without a token for GitHub's API, the link leads to the form that opens one."""
    if number := _PULL.search(link):
        return f"Pull request #{number[1]}"
    return "Open the pull request" if "/compare/" in link else "Pull request"


def announced(note: str) -> tuple[str, str] | None:
    """The words and the link of a note that announces a pull request."""
    return (found[1], found[2]) if (found := _ANNOUNCEMENT.fullmatch(note)) else None
