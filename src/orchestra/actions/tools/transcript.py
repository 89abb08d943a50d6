"""Lets an agent page back through its channel."""

from orchestra.actions.briefing import window_of
from orchestra.actions.room import Room
from orchestra.actions.telling import with_file_names
from orchestra.core.errors import Forbidden
from orchestra.core.sizes import shorten
from orchestra.core.words import MASK
from orchestra.feed.messages import newest_first
from orchestra.schemas.tool_arguments import TranscriptArguments
from orchestra.store.work import Message, Turn
from orchestra.text import frames, prompts


def read_transcript(room: Room, turn: Turn, arguments: TranscriptArguments) -> str:
    if arguments.lane == "backstage" and turn.role == "peer":
        raise Forbidden("you can read only the front lane")
    before = arguments.before or room.seq + 1
    found = newest_first(
        room.db, room.id, arguments.lane, after=0, before=before, limit=arguments.limit + 1, holding=arguments.query
    )
    tokens = window_of(room.agents[turn.agent]) // 3
    framed: list[str] = []
    for message in found[: arguments.limit]:
        whole = MASK if message.redacted_by else with_file_names(message)
        if framed and prompts.cost(whole) > tokens:
            break
        text = shorten(whole, tokens)
        tokens -= prompts.cost(text)
        framed.append(_framed(message, text))
    if len(found) > len(framed):
        framed.append(f"For older messages, call again with before={found[len(framed) - 1].seq}.")
    return "\n\n".join(reversed(framed)) or "No messages found."


def _framed(message: Message, text: str) -> str:
    seq, at, to = str(message.seq), f"{message.created_at:%Y-%m-%d %H:%M} UTC", message.routing.get("recipients", [])
    if message.author_kind == "system" or (message.lane == "backstage" and not to):
        author = (
            (message.source or "Orchestra") if message.author_kind == "system" else f"the crew agent {message.author}"
        )
        return frames.envelope(text, author=author, about=f"seq {seq}, {at}")
    return prompts.said(prompts.Said(message.author, message.author_kind, text), to=", ".join(to), seq=seq, at=at)
