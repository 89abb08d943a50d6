"""Reads someone's list of channels, with what is new in each."""

from collections import defaultdict
from dataclasses import dataclass

from orchestra.core.people.permissions import Caller
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.directory import accesses_of
from orchestra.queries.inbox.alerts import COUNT_CAP, waits_and_failures
from orchestra.queries.inbox.unread import Unread, unread_by_channel
from orchestra.store.rows import Reader


def attention_topic(human: str) -> str:
    """Returns the notification topic for changes to someone's inbox, read marks and followed threads."""
    return f"attention/{human}"


@dataclass(frozen=True)
class ListedChannel:
    id: int
    name: str
    # Whether the caller is a member. An admin also gets the other channels, which the sidebar leaves out.
    joined: bool
    closed: bool
    # The channel's own unread messages. The counts that follow include the threads that the caller follows in it.
    unread: int
    mentions: int
    # The ids of the channel's alerts in the caller's inbox, apart from mentions.
    alerts: tuple[int, ...]
    direct_agent: str | None
    unread_in_threads: int
    has_items_in_threads: bool

    @property
    def label(self) -> str:
        """An admin who is not in a direct conversation gets its name, which also says whose it is."""
        return f"@{self.direct_agent}" if self.direct_agent and self.joined else f"#{self.name}"

    @property
    def all_unread(self) -> int:
        return min(COUNT_CAP, self.unread + self.unread_in_threads)

    @property
    def needs_you(self) -> int:
        return min(COUNT_CAP, self.mentions + len(self.alerts))


def channel_list(db: Reader, caller: Caller) -> list[ListedChannel]:
    accesses = accesses_of(db, caller)
    counts = unread_by_channel(db, caller.handle, [access.channel.id for access in accesses if access.is_member])
    alerts: defaultdict[int, list[int]] = defaultdict(list)
    in_threads = set()
    for alert, place in waits_and_failures(db, accesses):
        alerts[home_id(place)].append(alert.id)
        if is_thread(place):
            in_threads.add(home_id(place))
    listed = []
    for access in accesses:
        channel = access.channel
        own, threads = counts.get(channel.id, (Unread(), Unread()))
        listed.append(
            ListedChannel(
                channel.id,
                channel.name,
                joined=access.is_member,
                closed=channel.status != "open",
                unread=own.messages,
                mentions=min(COUNT_CAP, own.mentions + threads.mentions),
                alerts=tuple(sorted(alerts[channel.id])),
                direct_agent=channel.direct_agent,
                unread_in_threads=threads.messages,
                has_items_in_threads=channel.id in in_threads or threads.mentions > 0,
            )
        )
    return sorted(
        listed, key=lambda channel: (channel.closed, not channel.joined, bool(channel.direct_agent), channel.name)
    )
