"""Checks the other channels that a channel's agents are to read."""

from collections.abc import Mapping
from typing import Any

from orchestra.core.errors import Invalid
from orchestra.queries.channels.other_channels import readable_channel
from orchestra.queries.directory import channel_fields
from orchestra.store.rows import Reader
from orchestra.store.tables import Channel


def require_readable(db: Reader, channel: Channel, old: Mapping[str, Any] | None) -> None:
    """Refuses a saved channel if someone could learn from it what they may not read. `old` is its earlier fields.

    A newcomer is checked against every source, since agents remember what they have read. A source that became
    unreadable for other reasons blocks no unrelated change.
    """
    if not channel.reads:
        return
    new = channel_fields(db, channel)
    kept = old["reads"] if old and old["owner"] == new["owner"] and set(new["members"]) <= set(old["members"]) else []
    for name in channel.reads:
        if name == channel.name:
            raise Invalid.at("reads", "a channel's agents read their own channel already")
        if name not in kept and isinstance(obstacle := readable_channel(db, channel, name), str):
            raise Invalid.at("reads", f"this channel's agents cannot read #{name}: {obstacle}")
