"""Finds the threads that wait for a merge, and the hosts to ask about it."""

from dataclasses import dataclass, field

import sqlalchemy as sa

from orchestra.core.projects.merges import WATCHED
from orchestra.core.projects.remotes import branch_of
from orchestra.protocol.projects import PublishedBranch
from orchestra.queries.directory import roster_of
from orchestra.queries.idle_workspaces import has_no_work
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel, Checkout, Project, table_of

_CHANNELS, _CHECKOUTS = table_of(Channel), table_of(Checkout)
_WATCHED = sa.select(_CHECKOUTS).join(_CHANNELS).where(_CHECKOUTS.c.merge.in_(WATCHED))
_KINDS = _WATCHED.with_only_columns(_CHECKOUTS.c.project, _CHANNELS.c.parent_id, _CHECKOUTS.c.merge).distinct()
_DUE = sa.select(_CHECKOUTS.c.channel_id).where(_CHECKOUTS.c.merge == "resolving", has_no_work(_CHECKOUTS.c.channel_id))


@dataclass
class Watch:
    """A project in which threads wait for a merge, and a pool of hosts that is given its credential anyway."""

    project: str
    pool: str
    # The channels that have those threads.
    parents: set[int] = field(default_factory=set)
    has_unchecked: bool = False


def watches(db: Reader) -> list[Watch]:
    found: dict[tuple[str, str], Watch] = {}
    for project, parent_id, state in db.connection.execute(_KINDS).all():
        if pool := pool_for(db, parent_id, project):
            watch = found.setdefault((project, pool), Watch(project, pool))
            watch.parents.add(parent_id)
            watch.has_unchecked |= state != "awaited"
    return list(found.values())


def watched_project(db: Reader, watch: Watch) -> Project | None:
    """Returns a watch's project, or None if its pool may no longer be given the credential."""
    is_current = any(pool_for(db, parent_id, watch.project) == watch.pool for parent_id in watch.parents)
    return db.one(Project, name=watch.project) if is_current else None


def watched_branches(db: Reader, watch: Watch) -> list[tuple[Checkout, PublishedBranch]]:
    ours = _WATCHED.where(_CHECKOUTS.c.project == watch.project, _CHANNELS.c.parent_id.in_(watch.parents))
    names = dict(db.connection.execute(ours.with_only_columns(_CHANNELS.c.id, _CHANNELS.c.name)).all())
    return [
        (row, published_branch(row, row.published, names[row.channel_id]))
        for row in db.select(Checkout, ours)
        if row.published
    ]


def threads_to_resolve(db: Reader) -> set[int]:
    return set(db.connection.scalars(_DUE))


def pool_for(db: Reader, channel_id: int, project: str) -> str | None:
    roster = roster_of(db, channel_id) if project in db.one(Channel, id=channel_id).projects else []
    return roster[0].host if roster else None


def published_branch(checkout: Checkout, commit: str, thread: str) -> PublishedBranch:
    return PublishedBranch(
        branch=branch_of(thread),
        commit=commit,
        pull_request=checkout.merging_pull_request,
        was_checked=checkout.merge == "awaited",
    )
