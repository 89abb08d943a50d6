from collections import defaultdict
from datetime import timedelta

from simulation.invariants.promise import Invariant
from simulation.record import RETRIES

# In place of 24 hours, so that it has passed once half an hour has.
WINDOW_S = 30 * 60
_ORDER = {"agent.turn_started": 1, "unattended.held": 2}


class UnattendedWorkStops(Invariant):
    """No work that a webhook or a forge began passes its channel's allowance without a human."""

    number = 6

    def __init__(self, *args):
        super().__init__(*args)
        # By turn's id: whether it follows from a post of theirs, with no human's request since.
        self._is_unattended = {}
        # By channel, with its threads: when each such turn started since the last Continue, and those held since.
        self._starts, self._held = defaultdict(list), defaultdict(set)

    def on(self, event, commit):
        # A commit's events come channel by channel, which is not the order in which threads drew on their allowance.
        if event is commit.events[-1]:
            for each in sorted(commit.events, key=lambda each: _ORDER.get(each.kind, 0)):
                self._judge(each, commit)

    def _judge(self, event, commit):
        channel = event.channel.home
        if event.kind == "agent.woken":
            self._woken(event, commit)
        elif event.kind == "unattended.continued":
            self.require(commit.action == "continue_work", f"{commit.action} renewed the allowance")
            released = {turn for each in commit.events if each.kind == event.kind for turn in each.released}
            self.require(released >= self._held[channel], f"Continue released only {released}")
            self._starts[channel], self._held[channel] = [], set()
        elif event.kind == "unattended.held":
            self.require(self._is_unattended[event.turn_id], f"turn {event.turn_id} is a human's, and was held")
            self.require(self._held[channel] or not self._left(event, commit), f"turn {event.turn_id} was held early")
            self._held[channel].add(event.turn_id)
        elif event.kind in ("chain.continued", "budget.released"):
            self.require(self._held[channel].isdisjoint(event.released), f"{event.kind} released unattended work")
        elif event.kind == "agent.turn_complete":
            self._held[channel].discard(event.turn_id)
        elif event.kind == "agent.turn_started" and event.attempt == 1:
            if self._is_unattended[event.turn_id]:
                self.require(self._left(event, commit), f"turn {event.turn_id} is past the allowance")
                self.require(not self._held[channel], f"turn {event.turn_id} overtook {self._held[channel]}")
                self._starts[channel].append(event.at)
            elif self._held[channel]:
                self.chance.reach("a human is answered while unattended work is held")

    def _woken(self, event, commit):
        if commit.action in RETRIES or not event.cause_turn_id:
            is_unattended = commit.action in ("receive", "take_news", "take_issue")
        else:
            is_unattended = self._is_unattended[event.cause_turn_id]
        was = self._is_unattended.setdefault(event.turn_id, is_unattended)
        self.require(was == is_unattended, f"turn {event.turn_id} has both a human's work and unattended work")
        if event.turn_id in self._held[event.channel.home]:
            self.chance.reach("an input joins held unattended work")

    def _left(self, event, commit):
        settings = event.channel.settings | (commit.args[2] if commit.action == "update_channel" else {})
        recent = [at for at in self._starts[event.channel.home] if at > event.at - timedelta(seconds=WINDOW_S)]
        return max(0, settings["max_unattended_turns"] - len(recent))
