"""Lets an agent page back through its channel."""

from orchestra.actions.briefing import window_of
from orchestra.actions.room import Room
from orchestra.actions.telling import with_file_names
from orchestra.core.errors import Forbidden
from orchestra.core.sizes import shorten
from orchestra.core.words import MASK
from orchestra.feed.card_items import lane_before
from orchestra.feed.messages import newest_first
from orchestra.schemas.tool_arguments import TranscriptArguments
from orchestra.schemas.views import MessageView
from orchestra.store.work import Message, Turn
from orchestra.text import frames, prompts
from orchestra.text.card_items import for_agents


def read_transcript(room: Room, turn: Turn, arguments: TranscriptArguments) -> str:
    if arguments.lane == "backstage" and turn.role == "peer":
        raise Forbidden("you can read only the front lane")
    before = arguments.before or room.seq + 1
    lane, most = arguments.lane, arguments.limit + 1
    found: list[Message | MessageView] = [
        *newest_first(room.db, room.id, lane, after=0, before=before, limit=most, holding=arguments.query),
        *lane_before(room.db, room.id, lane, before, most, arguments.query),
    ]
    found.sort(key=lambda each: each.seq, reverse=True)
    tokens = window_of(room.agents[turn.agent]) // 3
    framed: list[str] = []
    for message in found[: arguments.limit]:
        whole = MASK if message.redacted_by else _text_of(message)
        if framed and prompts.cost(whole) > tokens:
            break
        text = shorten(whole, tokens)
        tokens -= prompts.cost(text)
        framed.append(_framed(message, text))
    if len(found) > len(framed):
        framed.append(f"For older messages, call again with before={found[len(framed) - 1].seq}.")
    return "\n\n".join(reversed(framed)) or "No messages found."


def _text_of(message: Message | MessageView) -> str:
    return for_agents(message) if isinstance(message, MessageView) else with_file_names(message)


def _framed(message: Message | MessageView, text: str) -> str:
    seq, at = str(message.seq), f"{message.created_at:%Y-%m-%d %H:%M} UTC"
    to = [] if isinstance(message, MessageView) else message.routing.get("recipients", [])
    is_from_crew = message.author_kind == "agent" and message.lane == "backstage" and not to
    if message.author_kind == "system" or is_from_crew:
        author = (
            (message.source or "Orchestra") if message.author_kind == "system" else f"the crew agent {message.author}"
        )
        return frames.envelope(text, author=author, about=f"seq {seq}, {at}")
    return prompts.said(prompts.Said(message.author, message.author_kind, text), to=", ".join(to), seq=seq, at=at)
