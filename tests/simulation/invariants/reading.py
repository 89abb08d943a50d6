from collections import Counter
from contextlib import suppress

from orchestra.core.errors import Forbidden, NotFound
from orchestra.queries import approvals, jobs, search
from orchestra.queries.access import channel_access
from orchestra.queries.channels import messages, timeline
from orchestra.queries.inbox.items import items_after
from orchestra.queries.review import chains, inspection
from orchestra.queries.turns import status
from orchestra.schemas.search import Search
from orchestra.store.tables import ToolUse
from simulation.invariants.promise import Invariant
from simulation.record import ADMIN, MEMBER, OUTSIDER, OWNER, words_in

_PAGE = 200
# Each is given a `Reader`, a visit, and a look at the channel.
READS = {
    "messages": lambda db, at, look: messages.messages_after(db, at, look.lane, 0, _PAGE),
    "history": lambda db, at, look: timeline.history(db, at, look.lane, at.channel.seq + 1, 10),
    "turns": lambda db, at, look: status.turns_after(db, at, look.drafts, max(look.turn.id - 3, 0), 6),
    "calls": lambda db, at, look: status.calls_after(db, at, look.turn.id, 0, _PAGE),
    "inspection": lambda db, at, look: inspection.inspect(db, at, look.drafts, look.turn.id),
    "chain": lambda db, at, look: chains.chain_view(db, at, look.now, look.turn.chain, 0, _PAGE),
    "dispatches": lambda db, at, look: status.dispatches_after(db, at, 0, _PAGE),
    "seats": lambda db, at, look: status.roster_entries(db, at),
    "jobs": lambda db, at, look: jobs.jobs_after(db, at, 0, _PAGE),
    "approvals": lambda db, at, look: approvals.approvals_after(db, at, 0, _PAGE),
}
# These span channels, so they are given a caller.
SWEEPS = {
    "search": lambda db, caller: search.search(db, caller, Search(q="reply OR dispatch OR message", order="newest")),
    "inbox": lambda db, caller: items_after(db, caller, 0, _PAGE),
}


class Look:
    def __init__(self, chance, channel, drafts, now):
        self.lane, self.turn = chance.choice(("front", "backstage")), chance.choice(channel.turns[-4:])
        self.drafts, self.now = drafts, now


class ReadersAreChecked(Invariant):
    """Nobody reads what they may not."""

    number = 7

    def __init__(self, *args):
        super().__init__(*args)
        self._cursors = Counter()

    def read_after(self, commit, drafts, now):
        """The member and the outsider follow each channel's events, and now and then someone opens another view."""
        chance, db = self.chance, self.store.reader()
        for channel in dict.fromkeys(event.channel for event in commit.events):
            for caller in (MEMBER, OUTSIDER):
                if at := self._access(db, caller, channel):
                    self._follow(db, at, channel, commit)
            if channel.turns and chance.random() < 0.15:
                caller = chance.weighted({MEMBER: 12, OUTSIDER: 2, OWNER: 1, ADMIN: 1})
                name = chance.choice([*READS, *SWEEPS])
                if name in SWEEPS:
                    self._check(caller, name, SWEEPS[name](db, caller))
                elif at := self._access(db, caller, channel):
                    with suppress(Forbidden):
                        self._check(caller, name, READS[name](db, at, Look(chance, channel, drafts, now)))

    def attempt_began(self, attempt):
        """In a thread it may also be given its parent's front lane, but never another thread's request."""
        channel = self.record.channels[attempt.channel]
        of_others = {word for each in channel.home.threads if each is not channel for word in each.request}
        for number in attempt.heard:
            word = self.record.words[number]
            is_near = word.channel == channel.name or (word.channel == channel.home.name and not word.is_backstage)
            may_hear = is_near and not (channel.parent and number in of_others)
            may_hear = may_hear or number in self._looked_up(channel, attempt.agent)
            self.require(may_hear, f"@{attempt.agent} in #{channel.name} was given {word.text} of #{word.channel}")

    def _looked_up(self, channel, agent):
        """The words in the results of its own look-ups, which a fallback's prompt retells."""
        turns = tuple(turn.id for turn in channel.turns if turn.agent == agent)
        uses = self.store.reader().find(ToolUse, turn_id=turns, name=("people_list", "read_transcript"))
        return {word for use in uses for word in words_in(use.result or "")}

    def progress_read(self, attempt, role, text):
        for word in (self.record.words[each] for each in words_in(text)):
            may_read = word.channel in (attempt.channel, attempt.channel.partition(".")[0]) and not (
                role == "peer" and word.is_backstage
            )
            self.require(may_read, f"@{attempt.agent} read {word.text} in people_list")
            self.chance.reached.add("an agent reads another's progress")

    def _access(self, db, caller, channel):
        try:
            at = channel_access(db, caller, channel.name)
        except NotFound:
            at = None
        self.require(bool(at) == _may_enter(caller, channel), f"@{caller.handle} and #{channel.name}: admitted is {at}")
        return at

    def _follow(self, db, at, channel, commit):
        """A feed that showed nothing would keep this promise too, so the front lane must be there."""
        events = messages.events_after(db, at, self._cursors[at.caller, channel], 10_000).items
        self._cursors[at.caller, channel] = channel.seq
        self._check(at.caller, "events", events)
        shown = {event.seq for event in events}
        for posted in commit.find("message.posted", channel=channel):
            self.require(posted.message.lane != "front" or posted.seq in shown, f"event {posted.seq} was kept back")

    def _check(self, caller, name, shown):
        for word in (self.record.words[each] for each in words_in(repr(shown))):
            channel = self.record.channels[word.channel]
            reads_backstage = caller in (ADMIN, OWNER) or channel.settings["backstage"] == "members"
            may_read = _may_enter(caller, channel) and (reads_backstage or not word.is_backstage)
            self.require(may_read, f"@{caller.handle} read {word.text} in {name}")
            if word.is_backstage and caller is MEMBER:
                self.chance.reached.add("a member is let backstage")


def _may_enter(caller, channel):
    return caller in (ADMIN, OWNER) or caller.handle in channel.settings["members"]
