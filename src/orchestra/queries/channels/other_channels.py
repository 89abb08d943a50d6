"""Reads the front lanes of the other channels that a channel's `reads` names."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from orchestra.core.people.other_channels import obstacle_to_reading
from orchestra.queries.channels.ancestors import home_id
from orchestra.queries.channels.messages import holds_text
from orchestra.queries.directory import members_of
from orchestra.queries.threads.coverage import covered_ids
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Erasure, Message, MessageRead, table_of

_MESSAGES, _READS, _ERASURES = table_of(Message), table_of(MessageRead), table_of(Erasure)


def readable_channel(db: Reader, reader: Channel, name: str) -> Channel | str:
    """Returns the channel of that name if the agents of `reader` may read it now, or else the reason why not."""
    source = db.first(Channel, name=name, deleted_at=None, root_message_id=None)
    there = {human.handle for human in members_of(db, source.id)} if source else set()
    is_admin = {human.handle: human.admin for human in members_of(db, home_id(reader))}
    if obstacle := obstacle_to_reading(reader.owner, is_admin, there):
        return obstacle
    assert source, "nobody is a member of a channel that does not exist"
    return source


def is_being_erased(db: Reader, channel_id: int) -> bool:
    """Whether a channel or its threads may still hold text that was removed."""
    pending = sa.exists().where(_ERASURES.c.channel_id.in_(covered_ids([channel_id])), _ERASURES.c.host.is_(None))
    return bool(db.connection.scalar(sa.select(pending)))


def newest_in(
    db: Reader, channel_ids: Collection[int], since: datetime | None, before_id: int, holding: str, limit: int
) -> list[Message]:
    """Returns the newest front-lane messages of these channels and their threads, newest first."""
    row = _MESSAGES.c
    statement = sa.select(_MESSAGES).filter_by(lane="front", redacted_by=None)
    statement = statement.where(row.channel_id.in_(covered_ids(channel_ids)))
    statement = statement.where(row.created_at >= since) if since else statement
    statement = statement.where(row.id < before_id) if before_id else statement
    statement = statement.where(holds_text(holding)) if holding else statement
    # With `+ 0` the planner cannot walk all channels' messages by their primary key.
    return db.select(Message, statement.order_by((row.id + 0).desc()).limit(limit))


def read_elsewhere(db: Reader, channel_ids: Collection[int]) -> list[tuple[int, Message]]:
    """Returns each message of these channels and their threads that another channel's agents have read, with its id."""
    reads = sa.select(_READS.c.channel_id, _READS.c.message_id).where(_READS.c.source_id.in_(covered_ids(channel_ids)))
    pairs = db.connection.execute(reads).all()
    read = sa.select(_MESSAGES).where(_MESSAGES.c.id.in_(reads.with_only_columns(_READS.c.message_id)))
    messages = {message.id: message for message in db.select(Message, read)} if pairs else {}
    return [(reader_id, messages[message_id]) for reader_id, message_id in pairs]
