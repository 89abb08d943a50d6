"""Puts every step of a history before the promises, and notes what the history reached."""

from types import SimpleNamespace

from orchestra.queries.access import ChannelAccess
from orchestra.queries.channels.messages import events_after
from orchestra.store.tables import Channel
from simulation.coverage import states_of
from simulation.invariants.chains import ChainsStop
from simulation.invariants.debts import AskersAreTold
from simulation.invariants.edits import EditsArriveOnce
from simulation.invariants.files import FilesArriveOnce
from simulation.invariants.generations import RetiredIsSilent
from simulation.invariants.messages import MessagesLast
from simulation.invariants.notices import NoticesArrive
from simulation.invariants.places import PlacesAreWaitedFor
from simulation.invariants.promise import Broken
from simulation.invariants.reading import ReadersAreChecked
from simulation.invariants.results import ResultsArriveOnce
from simulation.invariants.stops import StopsHold
from simulation.invariants.turns import TurnsEnd
from simulation.invariants.unattended import UnattendedWorkStops
from simulation.record import ADMIN


class Judge:
    def __init__(self, world):
        self._world, self._record = world, world.record
        parts = (world.record, world.chance, world.store)
        self.results, self._readers = ResultsArriveOnce(*parts), ReadersAreChecked(*parts)
        # One fault may break several. The more particular come first, to give the more telling account.
        first = (RetiredIsSilent(*parts), StopsHold(*parts), MessagesLast(*parts), TurnsEnd(*parts))
        limits = (PlacesAreWaitedFor(*parts), ChainsStop(*parts), UnattendedWorkStops(*parts))
        about_turns = (self.results, AskersAreTold(*parts), EditsArriveOnce(*parts), FilesArriveOnce(*parts))
        self._invariants = (*first, *about_turns, *limits, self._readers, NoticesArrive(*parts))
        self.commits = 0

    def tell(self, what, *args):
        """A broken promise ends the history here. Raised, it could be caught by the code that broke it."""
        loop = self._world.loop
        try:
            for invariant in () if loop.failure else self._invariants:
                getattr(invariant, what)(*args)
        except Broken as broken:
            loop.fail(broken)

    def committed(self, commit, drafts):
        record, chance = self._record, self._world.chance
        self.commits += 1
        if commit.action == "create_channel":
            record.open_channel(commit.args[1])
        commit.events = list(self._new_events()) if commit.has_written else []
        chance.trace("commit", commit.action, *commit.args, commit.kwargs or "")
        self.tell("before", commit)
        for event in commit.events:
            chance.trace("  event", event)
            self.tell("on", event, commit)
            chance.reached.update(states_of(event, commit, record))
            record.apply(event, commit)
        self.tell("after", commit)
        if commit.action == "update_channel":
            record.channels[commit.args[1]].settings |= commit.args[2]
        self._readers.read_after(commit, drafts, self._world.clock())

    def _new_events(self):
        """As an admin reads them."""
        db = self._world.store.reader()
        rows = db.find(Channel)
        for row in rows:
            if row.name not in self._record.channels:
                self._record.open_thread(row.name)
        for row in rows:
            if row.seq != (channel := self._record.channels[row.name]).seq:
                for event in events_after(db, ChannelAccess(ADMIN, row, None), channel.seq, 10_000).items:
                    yield Event(channel=channel, **dict(event))


class Event(SimpleNamespace):
    def __str__(self):
        fields = {name: value for name, value in vars(self).items() if name not in ("channel", "seq", "kind", "at")}
        if message := fields.pop("message", None):
            fields |= {"lane": message.lane, "author": message.author, "text": message.text}
        return f"#{self.channel.name} {self.seq} {self.kind} {fields}"
