"""Extends a read of channels to their threads, without reading each thread's row."""

from collections.abc import Collection, Iterable

import sqlalchemy as sa

from orchestra.core.people.permissions import Caller
from orchestra.core.text.sizes import one_line
from orchestra.queries.access import AccessById, ChannelAccess, channel_access
from orchestra.queries.channels.ancestors import home_id, home_id_in_sql, home_id_of
from orchestra.queries.directory import accesses_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Membership, Message, table_of

TITLE_CHARS = 60
_CHANNELS, _MEMBERSHIPS, _MESSAGES = table_of(Channel), table_of(Membership), table_of(Message)


def literal_ids(ids: Iterable[int]) -> sa.BindParameter[list[int]]:
    """Inlines ids in a statement, since an admin may have more channels than a statement may have parameters."""
    return sa.bindparam(None, list(ids), expanding=True, literal_execute=True)


def covered_ids(channel_ids: Collection[int], *, or_deleted: bool = False) -> sa.Select[int]:
    """Returns a subquery for the ids of these channels and of their threads."""
    row = _CHANNELS.alias().c
    is_their_thread = row.parent_id.in_(literal_ids(channel_ids)) & row.root_message_id.is_not(None)
    ids = sa.select(row.id).where(row.id.in_(literal_ids(channel_ids)) | is_their_thread)
    return ids if or_deleted else ids.where(row.deleted_at.is_(None))


def is_covered(channel_id: sa.ColumnElement[int], channel_ids: Collection[int]) -> sa.ColumnElement[bool]:
    """Returns a condition that a row is in one of these channels or their threads. It costs one lookup for each row."""
    return channel_id.in_(literal_ids(channel_ids)) | home_id_in_sql(channel_id).in_(literal_ids(channel_ids))


def is_member_of(human: str | sa.ColumnElement[str], channel: sa.FromClause) -> sa.ColumnElement[bool]:
    """Returns a condition that someone is a member of a channel or, if it is a thread, of its parent."""
    joined = _MEMBERSHIPS.alias().c
    return sa.exists().where(joined.channel_id == home_id_of(channel), joined.human == human).correlate(channel)


def reads_backstage_in(human: str | sa.ColumnElement[str], channel_id: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
    """Returns `may_read_backstage` as a condition, for a member of a channel or thread who is no admin."""
    here, home = _CHANNELS.alias(), _CHANNELS.alias().c
    may_read = (home.backstage == "members") | (home.owner == human)
    return sa.exists().where(here.c.id == channel_id, home.id == home_id_of(here), may_read)


def chosen_ids(db: Reader, caller: Caller, name: str | None, *, or_deleted: bool = False) -> sa.SelectBase:
    """Returns `covered_ids` of one channel or thread or, with no name, of every channel that the caller may see."""
    if name:
        return covered_ids([channel_access(db, caller, name).channel.id], or_deleted=or_deleted)
    row, mine = _CHANNELS.alias().c, _MEMBERSHIPS.alias().c
    ids = sa.select(row.id) if or_deleted else sa.select(row.id).where(row.deleted_at.is_(None))
    if caller.admin:
        return ids
    joined = sa.select(mine.channel_id).where(mine.human == caller.handle, mine.parent_id.is_(None))
    return sa.union_all(joined, ids.where(row.parent_id.in_(joined), row.root_message_id.is_not(None)))


def chosen_accesses(db: Reader, caller: Caller, name: str | None) -> AccessById:
    """Returns the caller's access to one channel or thread or, with no name, to every channel that they may see."""
    return {at.channel.id: at for at in ([channel_access(db, caller, name)] if name else accesses_of(db, caller))}


def accesses_to(db: Reader, caller: Caller, channel_ids: Iterable[int]) -> AccessById:
    """Returns the caller's access to those of these channels and threads, and of their parents, that they may see."""
    channels = db.find(Channel, id=tuple(set(channel_ids)), deleted_at=None)
    channels += db.find(Channel, id=tuple({each.parent_id for each in channels if each.parent_id}), deleted_at=None)
    ids = {id for each in channels for id in (each.id, home_id(each))}
    joined = {row.channel_id: row for row in db.find(Membership, channel_id=tuple(ids), human=caller.handle)}
    return {
        each.id: ChannelAccess(caller, each, joined.get(each.id), is_member=home_id(each) in joined)
        for each in channels
        if caller.admin or home_id(each) in joined
    }


def count_threads(db: Reader, channel_id: int) -> int:
    return (
        db.connection.execute(sa.select(sa.func.count()).select_from(covered_ids([channel_id]).subquery())).scalar_one()
        - 1
    )


def thread_titles(db: Reader, names: Iterable[str]) -> dict[str, str]:
    """Returns the start of the root message of each thread among these names. It checks no access."""
    roots = sa.select(_CHANNELS.c.name, sa.func.substr(_MESSAGES.c.text, 1, 10 * TITLE_CHARS))
    roots = roots.join(_MESSAGES, _MESSAGES.c.id == _CHANNELS.c.root_message_id)
    rows = db.connection.execute(roots.where(_CHANNELS.c.name.in_(set(names))))
    return {name: one_line(text, TITLE_CHARS) for name, text in rows}
