"""Lets an agent page back through its channel."""

from orchestra.actions.briefing import window_of
from orchestra.actions.room import Room
from orchestra.actions.telling import with_file_names
from orchestra.core.copies import Passage, answer_source, message_source
from orchestra.core.errors import Forbidden
from orchestra.core.words import MASK
from orchestra.feed.card_items import lane_before
from orchestra.feed.messages import newest_first
from orchestra.schemas.tool_arguments import TranscriptArguments
from orchestra.schemas.views import MessageView
from orchestra.store.work import Message, Turn
from orchestra.text import frames, prompts
from orchestra.text.card_items import for_agents


def read_transcript(room: Room, turn: Turn, arguments: TranscriptArguments) -> Passage:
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
    framed: list[Passage | str] = []
    for message in found[: arguments.limit]:
        whole = _body_of(message)
        if framed and prompts.cost(whole) > tokens:
            break
        body = whole.shortened(tokens)
        tokens -= prompts.cost(body)
        framed.append(_framed(message, body))
    if len(found) > len(framed):
        framed.append(f"For older messages, call again with before={found[len(framed) - 1].seq}.")
    return Passage.joined(framed[::-1] or ["No messages found."])


def _body_of(message: Message | MessageView) -> Passage:
    if message.redacted_by:
        return Passage(MASK)
    if not isinstance(message, MessageView):
        return Passage(with_file_names(message)).copy_of(message_source(message.id))
    body = Passage(for_agents(message))
    return body.copy_of(answer_source(message.card.id)) if message.card and message.reply_to else body


def _framed(message: Message | MessageView, body: Passage) -> Passage:
    seq, at = str(message.seq), f"{message.created_at:%Y-%m-%d %H:%M} UTC"
    to = [] if isinstance(message, MessageView) else message.routing.get("recipients", [])
    is_from_crew = message.author_kind == "agent" and message.lane == "backstage" and not to
    if message.author_kind == "system" or is_from_crew:
        author = (
            (message.source or "Orchestra") if message.author_kind == "system" else f"the crew agent {message.author}"
        )
        return body.framed(frames.envelope, author=author, about=f"seq {seq}, {at}")
    return prompts.said(prompts.Said(message.author, message.author_kind, body), to=", ".join(to), seq=seq, at=at)
