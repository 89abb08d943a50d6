import re

from orchestra.store.tables import Turn
from simulation.invariants.promise import Invariant
from simulation.record import ENDED, words_in

# The states in which a turn may have each event.
_MAY_FOLLOW = {
    "agent.woken": ("queued", "held"),
    "agent.turn_started": ("queued",),
    "agent.awaiting_place": ("active",),
    "agent.admitted": ("active",),
    "agent.informed": ("active",),
    "agent.turn_interrupted": ("active",),
    "agent.fell_back": ("active",),
    "agent.turn_requeued": ("active",),
    "agent.turn_complete": ("held", "queued", "active", "interrupted"),
    "budget.held": ("queued", "active"),
    "unattended.held": ("queued",),
}


class TurnsEnd(Invariant):
    """Every wake ends in a turn, and every turn in exactly one boundary."""

    number = 2

    def __init__(self, *args):
        super().__init__(*args)
        # By turn and attempt: those that a budget ended.
        self._held = set()

    def attempt_began(self, attempt):
        """One that follows a hold has the result of every call so far, so it has no reason to make one again.

        A coding agent is held only before its program starts, and is then replayed.
        """
        wake = attempt.wake
        if (wake.turn, wake.attempt - 1) not in self._held or attempt.agent in self.record.coding_agents:
            return
        self.chance.reach("a turn is resumed")
        contents = [entry.content for entry in wake.history if entry.turn == wake.turn]
        self.require(contents[-1].resumes, f"turn {wake.turn} was replayed after a hold")
        answered = {content.call_id for content in contents if content.kind == "tool_result"}
        calls = self.record.attempts[wake.turn, wake.attempt - 1].calls
        self.require(answered >= set(calls), f"turn {wake.turn} was resumed without the results of {calls}")

    def on(self, event, commit):
        if event.kind not in _MAY_FOLLOW or (turn := self.record.turns.get(event.turn_id)) is None:
            return
        self.require(turn.state in _MAY_FOLLOW[event.kind], f"turn {turn.id} is {turn.state}, and has {event.kind}")
        if event.kind == "agent.woken":
            self.require(not turn.attempt, f"a wake joined turn {turn.id}, which had begun")
        elif event.kind == "agent.turn_started":
            self.require(event.attempt == turn.attempt + 1, f"turn {turn.id} has attempt {event.attempt} out of order")
            busy = [each.agent for each in turn.channel.turns if each.state in ("active", "interrupted")]
            self.require(turn.agent not in busy, f"@{turn.agent} has two turns in flight")
            family = (turn.channel.home, *turn.channel.home.threads)
            if any((it.agent, it.state) == (turn.agent, "active") for each in family for it in each.turns):
                self.chance.reach("an agent works in two threads at once")
            begun = [each for each in turn.channel.turns if each.attempt and each.state not in ENDED]
            overtaken = [each.id for each in begun if each.agent == turn.agent and each is not turn]
            self.require(not overtaken, f"turn {turn.id} started before the end of turn {overtaken}")
        elif event.kind == "budget.held" and turn.state == "active":
            self.require(event.attempt == turn.attempt, f"turn {turn.id} was held, and its attempt was not ended")
            self._held.add((turn.id, turn.attempt))
        elif event.kind == "agent.turn_complete" and event.outcome in ("completed", "passed"):
            attempt = self.record.attempts.get((turn.id, turn.attempt))
            self.require(attempt, f"turn {turn.id} {event.outcome} without a run")
            for texts in map(self.record.texts_of, turn.messages):
                was_given = any(attempt.heard >= set(words_in(text)) for text in texts)
                self.require(was_given, f"turn {turn.id} was never given {texts[-1]!r}")

    def after(self, commit):
        # Checked at once, or the record would go on with a turn that is over, and another promise would get the blame.
        if commit.action == "report_end" and commit.has_written:
            row = self.store.reader().one(Turn, id=commit.args[-1].turn)
            has_boundary = self.record.turns[row.id].state in ENDED
            self.require(has_boundary or not row.ended_at, f"turn {row.id} ended without a boundary")
        for posted in commit.find("message.posted") if commit.action == "post_message" else ():
            if (message := posted.message).author_kind != "human":
                continue
            channel, kinds = posted.channel, ("agent.woken", "agent.input_waiting")
            woken = sorted(each.agent for kind in kinds for each in commit.find(kind, message_id=message.id))
            if commit.find("question.ended"):
                self.require(not woken, f"the answer {message.text!r} also woke {woken}")
                continue
            named = sorted(channel.agents.intersection(re.findall(r"@(\w+)", message.text)))
            meant = [channel.secretary] if channel.secretary else named
            places = {each.channel.name for kind in kinds for each in commit.find(kind, message_id=message.id)}
            self.require(places <= {message.thread or channel.name}, f"{message.text!r} woke agents in {places}")
            self.require(woken == meant if meant else len(woken) == 1, f"{message.text!r} woke {woken}")

    def stuck(self):
        left = [f"{turn.id} ({turn.state})" for turn in self.record.turns.values() if turn.state not in ENDED]
        self.require(not left, f"these turns never ended: {', '.join(left)}")

    def at_rest(self):
        for channel in self.record.channels.values():
            self.require(not channel.steering, f"steering reached no turn: {sorted(channel.steering)}")
            self.require(not channel.cards, f"cards outlasted their turns: {channel.cards}")
