from collections import defaultdict

from orchestra.store.tables import Chain, Input
from simulation.invariants.promise import Invariant
from simulation.record import OWNER

_WHO = {"members", "agents", "mode", "secretary"}
_RESULTS = ("report", "answer", "job", "notice")


class AskersAreTold(Invariant):
    """An agent's `@you` reaches everyone whose result it has read and not answered."""

    number = 5

    def __init__(self, *args):
        super().__init__(*args)
        # By channel and agent: the humans that are surely owed. Where in doubt, one is dropped.
        self._owed = defaultdict(set)
        self._replied = set()

    def before(self, commit):
        if commit.action == "stop" and commit.result is not None:
            channel = self.record.channels[commit.args[1]]
            self._cancel(channel, *(() if commit.kwargs else channel.threads))

    def on(self, event, commit):
        channel = event.channel
        if event.kind == "channel.closed" or (event.kind == "channel.updated" and _WHO & set(event.changed)):
            self._cancel(channel, *channel.threads)
        elif event.kind == "agent.turn_complete" and event.outcome in ("passed", "completed", "failed"):
            if event.turn_id not in self._replied and channel.secretary in (None, event.agent):
                self._owed[channel, event.agent] |= self._waiting_for(event.turn_id)
        elif event.kind == "message.posted" and (event.message.author_kind, event.message.lane) == ("agent", "front"):
            self._on_reply(channel, event.message)

    def _on_reply(self, channel, reply):
        self._replied.add(reply.turn_id)
        owed, turn = self._owed[channel, reply.author], self.record.turns[reply.turn_id]
        if "@you" in reply.text:
            waiting = self._waiting_for(turn.id)
            missed = (owed | waiting) - set(reply.notified)
            self.require(not missed, f"the @you of turn {turn.id} did not reach {sorted(missed)}")
            if owed - waiting - {self.store.reader().one(Chain, id=turn.chain).opener}:
                self.chance.reach("an @you reaches someone who is owed from an earlier turn")
        if "@you" in reply.text or self.store.reader().find(Input, turn_id=turn.id, kind=_RESULTS):
            owed.clear()

    def _waiting_for(self, turn_id):
        """The members who wrote the messages behind the reports, answers and jobs' results that a turn was given."""
        inputs = self.store.reader().find(Input, turn_id=turn_id, kind=("report", "answer", "job"))
        causes = [it.cause_turn_id for it in inputs if it.cause_turn_id and (it.kind != "job" or it.job_id)]
        channel = self.record.turns[turn_id].channel
        askers = {human for cause in causes for human in self._askers(self.record.turns[cause])}
        return askers & {OWNER.handle, *channel.settings["members"]}

    def _askers(self, turn):
        """Follows a turn's wakes back to a human's message, for as long as each turn had only one."""
        while len(turn.causes) == 1 and turn.causes[0]:
            turn = turn.causes[0]
        first = self.store.reader().find(Input, turn_id=turn.id, kind="human", handover=None, stopped=False)
        return [it.sender for it in first if it.message_id] if len(turn.causes) == 1 else []

    def _cancel(self, *channels):
        for channel, agent in self._owed:
            if channel in channels:
                self._owed[channel, agent].clear()
