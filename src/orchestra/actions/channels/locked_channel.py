"""Defines `LockedChannel`, through which an action writes a channel's messages, events and turn states."""

from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Unpack, cast

from orchestra.actions.audit import audit
from orchestra.actions.context import ActionContext
from orchestra.actions.threads.activity import report_activity
from orchestra.actions.threads.board_columns import add_follower, track_board_columns
from orchestra.core.messages.mentions import may_mention
from orchestra.core.messages.routing import Participants, Route
from orchestra.core.network.search import WebSource
from orchestra.core.people.permissions import Caller
from orchestra.core.turns.states import IN_FLIGHT, State, Trigger, next_turn_state
from orchestra.core.types import AuthorKind, Lane, NoteKind, Role, role_of
from orchestra.live import notifier
from orchestra.live.notifier import Notification
from orchestra.queries.access import ChannelAccess, require_access
from orchestra.queries.channels.ancestors import home_id, is_thread
from orchestra.queries.directory import members_of, roster_of, secretary_of
from orchestra.schemas import events
from orchestra.store.search import index
from orchestra.store.tables import Agent, Channel, EventRow, Generation, Human, Membership, Message, RosterEntry, Turn
from orchestra.store.tables.messages import Routing


class LockedChannel:
    """A channel whose lock an action holds. Get one from `lock_channel`.

    Events are numbered under the lock, so their order is the order of commits.
    """

    def __init__(self, ctx: ActionContext, channel: Channel) -> None:
        self.ctx, self.db, self.now = ctx, ctx.db, ctx.now
        self.channel, self.id = channel, channel.id
        self.seq, self._front_seq, self._seq_before = channel.seq, channel.front_seq, channel.seq
        # The agents that may now be able to start a turn, in order.
        self.agents_to_start: dict[str, None] = {}
        self._events: list[dict[str, object]] = []

    @cached_property
    def agents(self) -> dict[str, Agent]:
        return {agent.handle: agent for agent in roster_of(self.db, self.id)}

    @cached_property
    def members(self) -> dict[str, Human]:
        return {human.handle: human for human in members_of(self.db, self.id)}

    def reload(self, channel: Channel) -> None:
        """Replaces the channel's row and drops the cached roster and members. Call it after changing any of them."""
        self.channel = channel
        for name in ("agents", "members"):
            vars(self).pop(name, None)

    def reread(self) -> None:
        """Reloads a thread after its parent's settings, roster or members have changed."""
        self.reload(self.db.one(Channel, id=self.id))

    @property
    def secretary(self) -> str | None:
        return secretary_of(self.channel)

    @property
    def participants(self) -> Participants:
        return self._participants(self.members)

    def participants_for(self, text: str) -> Participants:
        """Returns enough participants to route a human's text. Members, who may be many, matter only to a mention."""
        return self._participants(self.members if may_mention(text) else ())

    def _participants(self, humans: Iterable[str]) -> Participants:
        channel = self.channel
        return Participants(tuple(self.agents), tuple(humans), self.secretary, channel.lead, channel.mention_only)

    def role(self, agent: str) -> Role:
        return role_of(agent, self.secretary)

    def access_of(self, caller: Caller) -> ChannelAccess:
        return require_access(self.db, caller, self.channel, self.channel.name)

    def roster_entry(self, agent: str) -> RosterEntry:
        """Returns an agent's row in this channel. In a thread it is made on first use."""
        key = {"channel_id": self.id, "agent": agent}
        return self.db.first(RosterEntry, **key) or self.db.insert(RosterEntry, **key, position=None)

    def follow(self, humans: Iterable[str]) -> None:
        """Makes those of these humans who are members follow this thread. Outside a thread it does nothing."""
        if not is_thread(self.channel):
            return
        for human in self.members.keys() & set(humans):
            if self.db.first(Membership, channel_id=self.id, human=human) is None:
                add_follower(self.ctx, self.channel, human, read_seq=self._seq_before)

    def unfinished(self, **filters: object) -> list[Turn]:
        """Returns the channel's turns that have not ended and match the filters."""
        return self.db.find(Turn, ended_at=None, channel_id=self.id, **filters)

    def live_generation(self, agent: str) -> Generation | None:
        return self.db.first(Generation, channel_id=self.id, agent=agent, retired_at=None)

    def move(self, turn: Turn, trigger: Trigger, **values: object) -> Turn:
        """Moves a turn to the state that `trigger` leads to. This is the only way that a turn's state changes."""
        self.agents_to_start[turn.agent] = None
        moved = self.db.update(turn, state=next_turn_state(turn.state, trigger), **values)
        return moved if moved.state in IN_FLIGHT else self.leave_provider_queue(moved)

    def leave_provider_queue(self, turn: Turn) -> Turn:
        """Gives up a turn's place among its provider's requests, if it has one, so that the next may be sent."""
        if turn.provider is None:
            return turn
        self.ctx.notifications.add(Notification(notifier.requests_to(turn.provider)))
        return self.db.update(turn, provider=None, request_number=None)

    def resume(self) -> None:
        """Has each queued turn started, if it now can be, when the lock is released."""
        self.agents_to_start |= dict.fromkeys(turn.agent for turn in self.unfinished(state=State.QUEUED))

    def audit(self, actor: str, what: str, subject: str | None = None, **detail: object) -> None:
        """Adds an entry about this channel to the audit log."""
        audit(self.ctx, actor, what, channel=self.channel.name, subject=subject, **detail)

    def order(self, generation: Generation) -> None:
        """Has the generation's host sent its current orders once the action is committed."""
        self.ctx.notifications.add(Notification(notifier.orders_for(generation.host), generation.id))

    def emit(self, event: events.Event, *, lane: Lane = "front", backstage: Set[str] = frozenset()) -> None:
        """Appends an event. `backstage` names the fields of a front event that only backstage readers get."""
        self.seq += 1
        fields = event.model_dump(mode="json", exclude_unset=True)
        hidden = {name: fields.pop(name) for name in backstage & fields.keys()}
        row = {"channel_id": self.id, "seq": self.seq, "kind": event.kind, "at": self.now}
        self._events.append(row | {"lane": lane, "fields": fields, "backstage_fields": hidden or None})

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Undoes the rows and events of a block that raises, so that the action can go on without them."""
        before = vars(self) | {"_events": list(self._events), "agents_to_start": dict(self.agents_to_start)}
        updates = len(self.ctx.metric_updates)
        try:
            with self.db.savepoint():
                yield
        except Exception:
            self.__dict__ = before
            del self.ctx.metric_updates[updates:]
            raise

    def post(
        self,
        author: str,
        author_kind: AuthorKind,
        text: str,
        *,
        lane: Lane = "front",
        turn_id: int | None = None,
        client_id: str | None = None,
        reply_to: int | None = None,
        attachments: list[dict[str, Any]] | None = None,
        sources: list[WebSource] | None = None,
        source: str | None = None,
        is_unmatched: bool = False,
        note: NoteKind | None = None,
        link: str | None = None,
        chain_id: int | None = None,
        **routing: Unpack[Routing],
    ) -> Message:
        message = self.db.insert(
            Message,
            channel_id=self.id,
            seq=self.seq + 1,
            lane=lane,
            author=author,
            author_kind=author_kind,
            text=text,
            client_id=client_id,
            turn_id=turn_id,
            routing=cast(Routing, {name: handles for name, handles in routing.items() if handles}),
            created_at=self.now,
            reply_to=reply_to,
            attachments=attachments,
            sources=sources,
            source=source,
            is_unmatched=is_unmatched,
            note=note,
            link=link,
            chain_id=chain_id,
        )
        index(self.db, message, home_id(self.channel))
        self.emit(events.MessagePosted(message_id=message.id), lane=lane)
        if lane == "front":
            self._front_seq = message.seq
            self.ctx.notifications.add(Notification(notifier.MESSAGES, self.id))
        return message

    def note(
        self, text: str, *, lane: Lane = "front", turn_id: int | None = None, kind: NoteKind | None = None
    ) -> Message:
        """Posts a message from Orchestra itself. It is plain text, and wakes nobody."""
        return self.post("system", "system", text, lane=lane, turn_id=turn_id, note=kind)

    def update_memberships_for(self, message: Message, route: Route) -> None:
        """Records which members a message mentions, and makes its author the last agent of those it addresses."""
        if reached := (*route.notified, *route.addressed):
            self.follow(reached)
            for membership in self.db.find(Membership, channel_id=self.id, human=reached):
                self.db.update(
                    membership,
                    mentioned_seq=message.seq if membership.human in route.notified else membership.mentioned_seq,
                    last_agent=message.author if membership.human in route.addressed else membership.last_agent,
                )

    def flush(self) -> None:
        """Writes the events emitted so far, and has the channel's listeners notified."""
        if self._events:
            self.db.insert_many(EventRow, self._events)
            written, self._events = self._events, []
            self.channel = self.db.update(self.channel, seq=self.seq, front_seq=self._front_seq)
            self.ctx.notifications.add(Notification(notifier.events_of(self.id)))
            if is_thread(self.channel):
                report_activity(self.db, self.channel, written, self.now)
                self.channel = track_board_columns(self.ctx, self.channel, {event["kind"] for event in written})
                self.ctx.notifications.add(Notification(notifier.threads_of(home_id(self.channel)), self.id))


def join_mentions(handles: Iterable[str]) -> str:
    """Formats handles as `@a, @b and @c`, naming each once."""
    *most, last = [f"@{handle}" for handle in dict.fromkeys(handles)]
    return f"{', '.join(most)} and {last}" if most else last
