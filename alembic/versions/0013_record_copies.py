"""Record where prompts and tool results copy messages, and in which channels memories were saved."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON(none_as_null=True)
TIME = sa.DateTime(timezone=True)
BATCH = 200
# A copy that was shortened keeps at least this much of its start.
START_CHARS = 40

FRAME = re.compile(r"<(message(?:-[0-9a-f]{8})?|automated-[0-9a-f]{8})( [^>\n]*)?>\n(.*?)\n</\1>", re.DOTALL)
ENVELOPE_NOTE = re.compile(r"Written by [^\n]*\n\n")
SEQ = re.compile(r' seq="(\d+)"| about="seq (\d+)')
AUTHOR = re.compile(r' from="(\S+) \((?:human|agent)\)"')
FILE = re.compile(r"(?:\A|\n\n)\[Attachment (\d+): ")
LATE_ANSWER = "\n\n(This answers your earlier question: "
QUOTE, REDACTED_QUOTE = "In reply to:\n", "[In reply to a message that has been redacted.]\n\n"


def _table(name: str, plain: str, **typed: Any) -> sa.TableClause:
    return sa.table(name, *map(sa.column, plain.split()), *(sa.column(each, typed[each]) for each in typed))


MESSAGES = _table("messages", "id channel_id seq author text reply_to", attachments=JSON, created_at=TIME)
CARDS = _table("cards", "id channel_id turn_id basis answer")
TURNS = _table("turns", "id channel_id", ended_at=TIME)
INPUTS = _table("inputs", "id channel_id turn_id kind message_id text card_id")
HISTORY = _table("history", "id channel_id turn_id", content=JSON, copies=JSON)
USES = _table("tool_uses", "id turn_id name result", copies=JSON)
MEMORIES = _table("memories", "id", saved_in=JSON)


def upgrade() -> None:
    op.add_column("history", sa.Column("copies", JSON, nullable=True))
    op.add_column("tool_uses", sa.Column("copies", JSON, nullable=True))
    op.add_column("inputs", sa.Column("card_id", BIG, nullable=True))
    op.add_column("cards", sa.Column("redacted_by", sa.String(), nullable=True))
    op.add_column("memories", sa.Column("saved_in", JSON, nullable=False, server_default="[]"))
    op.drop_column("erasures", "message_id")
    op.execute("UPDATE erasures SET kind = 'text' WHERE kind = 'message'")
    connection = op.get_bind()
    for channel_id in connection.scalars(sa.select(TURNS.c.channel_id).distinct()).all():
        _record_copies(connection, channel_id)
    _place_memories(connection)


class Sources:
    """Tells which of a channel's messages or answers a frame holds."""

    def __init__(self, connection: sa.Connection, channel_id: int) -> None:
        def rows(table: sa.TableClause, *conditions: Any) -> Any:
            in_order = sa.select(table).filter_by(channel_id=channel_id).order_by(table.c.id)
            return connection.execute(in_order.where(*conditions))

        self.by_seq: dict[int, int] = {}
        self.by_file: dict[int, int] = {}
        self.by_start: defaultdict[str, list[tuple[int, str, Any, int]]] = defaultdict(list)
        for message in rows(MESSAGES):
            self.by_seq[message.seq] = message.id
            self.by_file |= {file["id"]: message.id for file in message.attachments or ()}
            if message.text:
                facts = (message.id, message.author, message.created_at, hash((message.text, bool(message.reply_to))))
                self.by_start[message.text[:START_CHARS]].append(facts)
        answered = rows(CARDS, CARDS.c.basis == "human", CARDS.c.answer != "").all()
        self.answers = {(card.turn_id, card.answer): card.id for card in answered}
        self.late_answers = {card.answer: card.id for card in answered}
        self.ended = {turn.id: turn.ended_at for turn in rows(TURNS)}
        self.heard = {(row.turn_id, row.message_id) for row in rows(INPUTS, INPUTS.c.message_id.is_not(None))}

    def copies_in(self, text: str, turn_id: int, start: int = 0, end: int | None = None) -> Iterator[list[Any]]:
        taken: set[int] = set()
        for frame in FRAME.finditer(text, start, end or len(text)):
            first, last = frame.span(3)
            if frame[1].startswith("automated") and (note := ENVELOPE_NOTE.match(text, first)):
                first = note.end()
            own = first + len(REDACTED_QUOTE) * text.startswith(REDACTED_QUOTE, first)
            if text.startswith(QUOTE, first) and (quote := FRAME.match(text, first + len(QUOTE), last)):
                yield from self.copies_in(text, turn_id, *quote.span())
                own = min(quote.end() + 2, last)
            if source := self._source(frame[2] or "", text[own:last], own > first, turn_id, taken):
                yield [source, first, last]

    def _source(self, header: str, body: str, quotes: bool, turn_id: int, taken: set[int]) -> str | None:
        if seq := SEQ.search(header):
            found = self.by_seq.get(int(seq[1] or seq[2]))
        elif (file := FILE.search(body)) and int(file[1]) in self.by_file:
            found = self.by_file[int(file[1])]
        elif LATE_ANSWER in body and (card := self.late_answers.get(body.rpartition(LATE_ANSWER)[0])):
            return f"answer:{card}"
        else:
            found = self._likeliest(header, body, quotes, turn_id, taken)
            # A message that only equals the answer wakes a turn of its own.
            if (turn_id, found) not in self.heard and (card := self.answers.get((turn_id, body))):
                return f"answer:{card}"
        taken.add(found or 0)
        return f"message:{found}" if found else None

    def _likeliest(self, header: str, body: str, quotes: bool, turn_id: int, taken: set[int]) -> int | None:
        """Among messages that begin alike: one with the same text, then the turn's first input, then the newest."""
        author, ended = AUTHOR.search(header), self.ended[turn_id]
        ranked = [
            (digest == hash((body, quotes)), each not in taken, heard, -each if heard else each, each)
            for each, writer, at, digest in self.by_start.get(body[:START_CHARS], ())
            for heard in [(turn_id, each) in self.heard]
            if (author is None or author[1] == writer) and (ended is None or at <= ended)
        ]
        return max(ranked)[-1] if ranked else None


def _record_copies(connection: sa.Connection, channel_id: int) -> None:
    sources = Sources(connection, channel_id)
    in_its_turns = USES.c.turn_id.in_(sa.select(TURNS.c.id).filter_by(channel_id=channel_id))
    for table, belongs in ((HISTORY, HISTORY.c.channel_id == channel_id), (USES, in_its_turns)):
        after, in_order = 0, sa.select(table).where(belongs).order_by(table.c.id).limit(BATCH)
        while rows := connection.execute(in_order.where(table.c.id > after)).all():
            for row in rows:
                is_a_response = table is HISTORY and row.content["kind"] == "response"
                text = row.content.get("text") if table is HISTORY else row.result
                if text and not is_a_response and (copies := list(sources.copies_in(text, row.turn_id))):
                    connection.execute(table.update().where(table.c.id == row.id).values(copies=copies))
            after = rows[-1].id
    late = sa.select(INPUTS).filter_by(channel_id=channel_id, kind="human", message_id=None)
    for row in connection.execute(late).all():
        if card := sources.late_answers.get(row.text.rpartition(LATE_ANSWER)[0]):
            connection.execute(INPUTS.update().where(INPUTS.c.id == row.id).values(card_id=card))


def _place_memories(connection: sa.Connection) -> None:
    saves = sa.select(USES.c.result, TURNS.c.channel_id).join_from(USES, TURNS, USES.c.turn_id == TURNS.c.id)
    channels: defaultdict[int, set[int]] = defaultdict(set)
    for result, channel_id in connection.execute(saves.where(USES.c.name == "memory_save")):
        if saved := re.fullmatch(r"Saved as note (\d+)\.", result or ""):
            channels[int(saved[1])].add(channel_id)
    for memory_id, saved_in in channels.items():
        connection.execute(MEMORIES.update().where(MEMORIES.c.id == memory_id).values(saved_in=sorted(saved_in)))
