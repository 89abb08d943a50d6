"""Reads who, besides its one human, can come to read a direct conversation."""

from dataclasses import dataclass

from orchestra.queries.channels.ancestors import home_of
from orchestra.store.rows import Reader
from orchestra.store.tables import Agent, Channel, Human, OutgoingWebhook


@dataclass(frozen=True)
class DirectReaders:
    human: str
    agent: str
    # The admins other than `human`.
    admins: list[str]
    # Whether an outgoing webhook could send what is said to another program.
    has_webhooks: bool
    # Whether the agent can save memories, which it has in the human's other channels too.
    remembers: bool


def direct_readers_of(db: Reader, channel: Channel) -> DirectReaders | None:
    """Returns the readers of a direct conversation or of a thread in one, and None for any other channel."""
    home = home_of(db, channel)
    if not (home.direct_human and home.direct_agent):
        return None
    return DirectReaders(
        home.direct_human,
        home.direct_agent,
        [each.handle for each in db.find(Human, admin=True) if each.handle != home.direct_human],
        has_webhooks=db.first(OutgoingWebhook, channel_id=(home.id, channel.id)) is not None,
        remembers="memory.write" in db.one(Agent, handle=home.direct_agent).permissions,
    )
