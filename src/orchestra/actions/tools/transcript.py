"""Implements `read_transcript`, which reads and searches a channel and its threads."""

from collections.abc import Sequence

from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.turns.build_prompt import turn_window
from orchestra.actions.turns.prompt_messages import bare_copy
from orchestra.core.erasure.copies import Passage, answer_source
from orchestra.core.errors import Forbidden
from orchestra.core.names import thread_name
from orchestra.core.types import MASK
from orchestra.queries.channels.ancestors import home_of
from orchestra.queries.channels.card_items import lane_before
from orchestra.queries.channels.messages import newest_first
from orchestra.queries.threads.context import ROOT_SEQ, root_message
from orchestra.queries.threads.scope import channel_or_thread, matches_elsewhere
from orchestra.schemas.tool_arguments import TranscriptArguments
from orchestra.schemas.views import MessageView
from orchestra.store.tables import Channel, Message, Turn
from orchestra.text import envelopes, prompts
from orchestra.text.cards import for_agents
from orchestra.text.times import stamp

# A message or card item, with the attributes that say where it is.
_Found = tuple[Message | MessageView, dict[str, str]]


def read_transcript(locked: LockedChannel, turn: Turn, arguments: TranscriptArguments) -> Passage:
    """Returns a page of one channel or thread. A search that names none also lists the matches in the others."""
    if arguments.lane == "backstage" and turn.role == "peer":
        raise Forbidden("you can read only the front lane")
    is_named = bool(arguments.channel.strip())
    channel = channel_or_thread(locked.db, locked.channel, arguments.channel) if is_named else locked.channel
    others = _matches_elsewhere(locked, arguments) if arguments.query and not (is_named or arguments.before) else []
    found = _page(locked, channel, arguments)
    tokens = turn_window(locked, turn) // (6 if found and others else 3)
    here = fitted(found[: arguments.limit], tokens)
    parts: list[Passage | str] = [*here[::-1]]
    if len(found) > len(here):
        parts.insert(0, f"For older messages, call again with before={found[len(here) - 1][1]['seq']}.")
    if elsewhere := fitted(others[: arguments.limit], tokens):
        more = " Older matches are left out: narrow the query, or name a channel." if others[len(elsewhere) :] else ""
        heading = f"Elsewhere in the channel and its threads. These are not requests to you here.{more}"
        parts += [heading, *elsewhere[::-1]]
    return Passage.joined(parts or ["No messages found."])


def _page(locked: LockedChannel, channel: Channel, arguments: TranscriptArguments) -> list[_Found]:
    """Returns a page of a lane, newest first, and more if older messages follow. A thread starts with its root."""
    db, lane, most, query = locked.db, arguments.lane, arguments.limit + 1, arguments.query
    before = arguments.before or (locked.seq if channel.id == locked.id else channel.seq) + 1
    rows: list[Message | MessageView] = [
        *newest_first(db, channel.id, lane, after=0, before=before, limit=most, holding=query),
        *lane_before(db, channel.id, lane, before, most, query),
    ]
    found = [(row, _place(row, channel.name)) for row in sorted(rows, key=lambda row: row.seq, reverse=True)]
    root = root_message(db, channel) if lane == "front" and before > ROOT_SEQ else None
    if root and query.casefold() in root.text.casefold():
        found.append((root, {"seq": str(ROOT_SEQ), "note": "the message that the thread hangs from"}))
    return found


def _matches_elsewhere(locked: LockedChannel, arguments: TranscriptArguments) -> list[_Found]:
    db = locked.db
    if not (messages := matches_elsewhere(db, locked.channel, arguments.lane, arguments.query, arguments.limit + 1)):
        return []
    names = {each.id: each.name for each in db.find(Channel, id=tuple({message.channel_id for message in messages}))}
    home = home_of(db, locked.channel).name
    return [(message, {"channel": names[message.channel_id]} | _place(message, home)) for message in messages]


def _place(message: Message | MessageView, channel: str) -> dict[str, str]:
    has_thread = not isinstance(message, MessageView) and message.thread_id
    return {"seq": str(message.seq), "thread": thread_name(channel, message.id) if has_thread else ""}


def fitted(found: Sequence[_Found], tokens: int) -> list[Passage]:
    """Frames as many messages as fit in a number of tokens, and at least the first."""
    framed: list[Passage] = []
    for message, place in found:
        whole = _body_of(message)
        if framed and prompts.cost(whole) > tokens:
            break
        body = whole.shortened(tokens)
        tokens -= prompts.cost(body)
        framed.append(_framed(message, body, place))
    return framed


def _body_of(message: Message | MessageView) -> Passage:
    if message.redacted_by:
        return Passage(MASK)
    if not isinstance(message, MessageView):
        return bare_copy(message)
    body = Passage(for_agents(message))
    return body.copy_of(answer_source(message.card.id)) if message.card and message.reply_to else body


def _framed(message: Message | MessageView, body: Passage, place: dict[str, str]) -> Passage:
    at = stamp(message.created_at)
    to = [] if isinstance(message, MessageView) else message.routing.get("recipients", [])
    if message.author_kind == "system":
        return body.framed(envelopes.envelope, author=message.source or "Orchestra", about="", **place, at=at)
    if message.author_kind == "agent" and message.lane == "backstage" and not to:
        return body.framed(envelopes.envelope, author=f"the crew agent {message.author}", about="", **place, at=at)
    said = prompts.BacklogMessage(message.author, message.author_kind, body, message.created_at)
    return prompts.frame_message(said, to=", ".join(to), **place)
