"""Finds the pull requests and labels that forges are polled for."""

from collections.abc import Set
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestra.git.forges.addresses import has_api
from orchestra.protocol.remotes import Remote
from orchestra.queries.merges import pool_for
from orchestra.queries.projects import remote_of
from orchestra.queries.threads.listing import ids_with_threads
from orchestra.store.rows import Reader
from orchestra.store.tables import (
    Channel,
    Checkout,
    IncomingWebhook,
    LabelledIssue,
    Project,
    PullRequestWatch,
    Turn,
    table_of,
)
from orchestra.store.vault import Vault

_CHANNELS, _WATCHES, _ISSUES = table_of(Channel), table_of(PullRequestWatch), table_of(LabelledIssue)
_WEBHOOKS, _TURNS, _CHECKOUTS = table_of(IncomingWebhook), table_of(Turn), table_of(Checkout)
_IS_OPEN = _CHANNELS.c.status == "open"
_PULL_REQUESTS = sa.select(_WATCHES.c.channel_id, _WATCHES.c.project, _WATCHES.c.active_at).join(_CHANNELS)
_PUBLISHED = (
    sa.select(_WATCHES.c.channel_id, _WATCHES.c.project, _CHECKOUTS.c.published, _CHECKOUTS.c.pull_request)
    .join_from(_WATCHES, _CHANNELS)
    .join(_CHECKOUTS, (_CHECKOUTS.c.channel_id == _WATCHES.c.channel_id) & (_CHECKOUTS.c.project == _WATCHES.c.project))
)
# A push whose pull request no poll has found after this long has none that is open.
_FIRST_POLL = timedelta(minutes=1)
# A thread stores null for its channel's settings, so it is not among these.
_LABELS = sa.select(_CHANNELS.c.id, _CHANNELS.c.projects).where(_CHANNELS.c.issue_label.is_not(None), _IS_OPEN)
_POSTS = sa.select(_CHANNELS.c.projects, _WEBHOOKS.c.last_post_at).join_from(_WEBHOOKS, _CHANNELS)
_BUSY = (
    sa.select(sa.func.count(_TURNS.c.channel_id.distinct()))
    .join_from(_TURNS, _ISSUES, _ISSUES.c.thread_id == _TURNS.c.channel_id)
    .where(_ISSUES.c.channel_id == sa.bindparam("channel_id"), _TURNS.c.ended_at.is_(None), _TURNS.c.unattended)
)


@dataclass(frozen=True)
class ForgeWatch:
    """A channel's pull request in a project, or its label."""

    channel_id: int
    project: str
    is_label: bool
    # For a pull request: the time of its last push or news.
    active_at: datetime | None = field(default=None, compare=False)


def forge_watches(db: Reader) -> list[ForgeWatch]:
    pulls, labels = db.connection.execute(_PULL_REQUESTS.where(_IS_OPEN)).all(), db.connection.execute(_LABELS).all()
    return [
        *(ForgeWatch(channel_id, project, False, active_at) for channel_id, project, active_at in pulls),
        *(ForgeWatch(channel_id, project, True) for channel_id, projects in labels for project in projects),
    ]


def hints(db: Reader) -> dict[str, datetime]:
    """Returns for each project when a webhook last posted to a channel that has it. What was posted does not matter."""
    posts = db.connection.execute(_POSTS.where(_WEBHOOKS.c.last_post_at.is_not(None))).all()
    return {project: at for projects, at in sorted(posts, key=lambda post: post[1]) for project in projects or ()}


def way_to_forge(db: Reader, vault: Vault, watch: ForgeWatch) -> tuple[str, Remote] | None:
    """Returns a pool of hosts that is given the project's credential anyway, and the remote, if its API can be used."""
    if (pool := pool_for(db, watch.channel_id, watch.project)) is None:
        return None
    remote = remote_of(vault, db.one(Project, name=watch.project))
    return (pool, remote) if has_api(remote) else None


def is_followed(db: Reader, vault: Vault, channel_id: int, subjects: Set[str], now: datetime) -> bool:
    """Whether a channel or a thread of it is woken by polls of one of these commits or pull requests' addresses."""
    here = _PUBLISHED.where(
        _IS_OPEN,
        _WATCHES.c.channel_id.in_(ids_with_threads(channel_id)),
        _WATCHES.c.number.is_not(None) | (_WATCHES.c.active_at > now - _FIRST_POLL),
    )
    return any(
        {commit, address} & subjects and way_to_forge(db, vault, ForgeWatch(place_id, project, False))
        for place_id, project, commit, address in db.connection.execute(here).all()
    )


def busy_issue_threads(db: Reader, channel_id: int) -> int:
    return db.connection.execute(_BUSY, {"channel_id": channel_id}).scalar_one()
