"""Lets an agent page back through its channel."""

from orchestra.actions.room import Room
from orchestra.core.errors import Forbidden
from orchestra.core.sizes import shorten
from orchestra.feed.messages import newest_first
from orchestra.protocol.runners import DEFAULT_CONTEXT_TOKENS
from orchestra.schemas.tool_arguments import TranscriptArguments
from orchestra.store.work import Turn
from orchestra.text import prompts


def read_transcript(room: Room, turn: Turn, arguments: TranscriptArguments) -> str:
    if arguments.lane == "backstage" and turn.role == "peer":
        raise Forbidden("you can read only the front lane")
    before = arguments.before or room.seq + 1
    found = newest_first(
        room.db, room.id, arguments.lane, after=0, before=before, limit=arguments.limit + 1, holding=arguments.query
    )
    tokens = (room.agents[turn.agent].runner.get("context_tokens") or DEFAULT_CONTEXT_TOKENS) // 3
    framed: list[str] = []
    for message in found[: arguments.limit]:
        if framed and prompts.cost(message.text) > tokens:
            break
        text = shorten(message.text, tokens)
        tokens -= prompts.cost(text)
        said = prompts.Said(message.author, message.author_kind, text)
        to = ", ".join(message.routing.get("recipients", []))
        framed.append(prompts.said(said, to=to, seq=str(message.seq), at=f"{message.created_at:%Y-%m-%d %H:%M} UTC"))
    if len(found) > len(framed):
        framed.append(f"For older messages, call again with before={found[len(framed) - 1].seq}.")
    return "\n\n".join(reversed(framed)) or "No messages found."
