import json

from orchestra.store.tables import Input, Turn
from simulation.invariants.promise import Invariant
from simulation.record import ENDED, RETRIES

_OVER = (*ENDED, "interrupted")


class StopsHold(Invariant):
    """Stopped work never comes back, and wakes nobody."""

    number = 3

    def __init__(self, *args):
        super().__init__(*args)
        # Also turns that had ended, since nothing more may follow from those either.
        self._stopped = set()
        self._dropped_steering = set()
        # By turn and attempt: the words that had been redacted when it started.
        self._redacted_before = {}
        self._only_woken_by_it = []
        # A retry's one event names only the first of its inputs.
        self._retries_of_several = set()

    def before(self, commit):
        turn = self.record.turns.get(getattr(commit.args[-1], "turn", None)) if commit.args else None
        if turn in self._stopped and turn.state == "interrupted":
            if commit.action == "report_end" and commit.args[-1].outcome == "done":
                self.chance.reach("a reply comes after its stop")
            self.require(not commit.result.go_on, f"turn {turn.id} was stopped, and is told to go on")

    def on(self, event, commit):
        if event.kind == "agent.turn_started":
            self._redacted_before[event.turn_id, event.attempt] = set(self.record.redacted)
        elif event.kind == "agent.turn_retried":
            failed = self.record.turns[event.turn_id]
            if len(failed.causes) > 1 or len(failed.messages) > 1 or failed in self._retries_of_several:
                self._retries_of_several.add(self.record.turns[event.retried_as])
        elif event.kind == "message.redacted":
            turns = [
                turn
                for each in (event.channel, *event.channel.threads)
                for turn in each.turns
                if turn not in self._retries_of_several
            ]
            unfinished = [turn for turn in turns if turn.state not in _OVER]
            self._only_woken_by_it = [
                it
                for it in unfinished
                if (it.messages, it.causes) == ([event.message_id], [None]) and not self._has_anothers_result(it)
            ]
        if commit.action in RETRIES and event.kind in ("agent.woken", "dispatch.opened"):
            return
        match event.kind:
            case "agent.woken" | "dispatch.opened":
                doer = event.cause_turn_id
            case "agent.turn_started" | "agent.informed" | "job.started" | "approval.opened" | "question.opened":
                doer = event.turn_id
            case "agent.turn_complete" if not (event.aborted and event.outcome == "aborted"):
                doer = event.turn_id
            case "message.posted" if event.message.author_kind == "agent":
                doer = event.message.turn_id
            case _:
                return
        self.require(self.record.turns.get(doer) not in self._stopped, f"turn {doer} was stopped, yet {event.kind}")
        steering = (getattr(event, "agent", None), getattr(event, "message_id", None))
        self.require(steering not in self._dropped_steering, f"message {steering[1]} was stopped, yet {event.kind}")

    def after(self, commit):
        for closed in commit.find("channel.closed"):
            for each in (closed.channel, *closed.channel.threads):
                self._stop_agents(each, each.agents)
        if commit.find("message.redacted"):
            for turn in self._only_woken_by_it:
                self.chance.reach("a redaction cancels a turn")
                self._stop_turns(_family(turn))
        elif commit.action == "update_channel":
            channel = self.record.channels[commit.args[1]]
            new = channel.settings | commit.args[2]
            is_recast = channel.secretary != (new["secretary"] if new["mode"] == "secretary" else None)
            for each in (channel, *channel.threads):
                self._stop_agents(each, channel.agents if is_recast else channel.agents - set(new["agents"]))
        elif commit.action == "stop":
            channel, agent = self.record.channels[commit.args[1]], commit.kwargs.get("agent")
            if "turn_id" in commit.kwargs:
                self._stop_turns(_family(self.record.turns[commit.kwargs["turn_id"]]))
            else:
                self.require(not commit.find("agent.woken"), "a stop woke someone")
                self._stop_agents(channel, channel.agents if agent in (None, channel.secretary) else {agent})
            reached = [channel, *(() if commit.kwargs else channel.threads)]
            for thread in reached[1:]:
                if commit.find("message.posted", channel=thread):
                    self.chance.reach("a channel's stop ends a thread's work")
                self._stop_agents(thread, thread.agents)
            for each in commit.find("agent.turn_interrupted") + commit.find("agent.turn_complete"):
                self.require(each.channel in reached, f"a stop in #{channel.name} ended work in #{each.channel.name}")
            self._stop_turns([self.record.turns[each] for each in commit.result])
        elif commit.action == "report_call" and commit.args[-1].call.name == "stop_dispatch":
            self._stop_dispatch(commit, commit.args[-1])

    def attempt_began(self, attempt):
        leaked = attempt.heard & self._redacted_before[attempt.wake.turn, attempt.wake.attempt]
        self.require(not leaked, f"turn {attempt.wake.turn} was given the redacted words {sorted(leaked)}")
        for other in self.record.attempts.values():
            is_same = (other.process, other.channel, other.agent) == (attempt.process, attempt.channel, attempt.agent)
            self.require(not (is_same and other.is_running), f"turn {attempt.wake.turn} overlaps {other.wake.turn}")

    def stuck(self):
        for attempt in self.record.attempts.values():
            turn = self.record.turns[attempt.wake.turn]
            runs_on = attempt.is_running and attempt.process.is_alive and turn in self._stopped
            self.require(not runs_on, f"turn {turn.id} was stopped, and still runs on its host")
        for run in self.record.runs.values():
            runs_on = run.result is None and run.process.is_alive and self.record.jobs[run.order.id].state != "running"
            self.require(not runs_on, f"job {run.order.id} was ended, and still runs on its host")

    def _has_anothers_result(self, turn):
        """Whether it took the output of a job that another request started, which it still has to report."""
        taken = self.store.reader().find(Input, turn_id=turn.id, kind="job")
        starters = [self.record.turns[each.cause_turn_id] for each in taken if each.cause_turn_id]
        return any(each.messages != turn.messages for each in starters)

    def _stop_dispatch(self, commit, report):
        """It takes the whole of the dispatch that was named, in the Secretary's name, and nothing else."""
        secretary, asked = self.record.turns[report.turn].agent, json.loads(report.call.arguments)
        ended, turns = commit.find("dispatch.ended"), self.store.reader().find
        for each in ended:
            self.chance.reach("the Secretary stops a dispatch")
            named = (asked["agent"], asked.get("number", ended[0].dispatch_id), "stopped")
            self.require((each.agent, each.dispatch_id, each.state) == named, f"dispatch {each.dispatch_id} was ended")
            its_own = [self.record.turns[turn.id] for turn in turns(Turn, dispatch_id=each.dispatch_id)]
            self._stop_turns(its_own)
            for stop in commit.find("agent.turn_interrupted") + commit.find("agent.turn_complete"):
                is_right = self.record.turns[stop.turn_id] in its_own and stop.by == secretary
                self.require(is_right, f"turn {stop.turn_id} was stopped by {stop.by} with another dispatch")
        self.require(not commit.find("agent.woken", agent=secretary), "stopping a dispatch woke the Secretary")

    def _stop_agents(self, channel, agents):
        self._stop_turns([turn for turn in channel.turns if turn.agent in agents])
        dropped = {each for each in channel.steering if each[0] in agents}
        channel.steering -= dropped
        self._dropped_steering |= dropped
        for dispatch in self.record.dispatches.values():
            is_named = dispatch.channel is channel and dispatch.agent in agents
            self.require(not (is_named and dispatch.state == "open"), f"dispatch {dispatch.id} outlasted its stop")

    def _stop_turns(self, turns):
        for turn in turns:
            self.require(turn.state in _OVER, f"turn {turn.id} is {turn.state} after its stop")
        for job in self.record.jobs.values():
            self.require(not (job.turn in turns and job.state == "running"), f"job {job.id} outlasted its stop")
        self._stopped.update(turns)


def _family(root):
    """The turn, and those that nothing else has caused. A stop may take more, but never less."""
    family = [root]
    for turn in root.channel.turns:
        if turn is not root and all(cause in family for cause in turn.causes):
            family.append(turn)
    return family
