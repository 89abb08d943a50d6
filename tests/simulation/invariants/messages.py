from orchestra.queries.access import channel_access
from orchestra.queries.channels.messages import messages_after
from simulation.invariants.promise import Invariant
from simulation.record import ADMIN, FORGE, words_in


class MessagesLast(Invariant):
    """An acknowledged message is never lost or doubled."""

    number = 1

    def __init__(self, *args):
        super().__init__(*args)
        self._posted = set()

    def on(self, event, commit):
        self.require(event.seq == event.channel.seq + 1, f"event {event.seq} follows event {event.channel.seq}")
        message = event.message if event.kind == "message.posted" else None
        if message and (message.author_kind != "system" or message.source == FORGE):
            # One instruction may go to further crew in a later call.
            said = {(word, to) for word in words_in(message.text) for to in message.recipients or [None]}
            self.require(not said & self._posted, f"{message.text!r} was posted twice")
            self._posted |= said
        elif event.kind == "agent.turn_complete" and event.outcome == "completed" and commit.action == "report_end":
            attempt = self.record.attempts[event.turn_id, self.record.turns[event.turn_id].attempt]
            is_posted = all((word, None) in self._posted for word in words_in(attempt.reply))
            self.require(is_posted, f"turn {event.turn_id} completed, and {attempt.reply!r} was not posted")

    def acknowledged(self, posted, text):
        known = self.record.messages.get(posted.id)
        self.require(
            known and (text in self.record.texts_of(known.id) or known.redacted_by),
            f"{text!r} was acknowledged, and is not in the feed",
        )

    def at_rest(self):
        db, stored = self.store.reader(), {}
        for name in self.record.channels:
            for lane in ("front", "backstage"):
                page = messages_after(db, channel_access(db, ADMIN, name), lane, 0, 10_000)
                stored |= {message.id: message for message in page.items}
        changed = [key for key in stored | self.record.messages if stored.get(key) != self.record.messages.get(key)]
        self.require(not changed, f"the messages {changed} are not stored as they were posted")
