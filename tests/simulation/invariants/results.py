from collections import Counter, defaultdict

from simulation.invariants.promise import Invariant
from simulation.record import words_in


class ResultsArriveOnce(Invariant):
    """Every dispatch and job result is delivered exactly once."""

    number = 5

    def __init__(self, *args):
        super().__init__(*args)
        # By channel and agent: the words of instructions, crew replies, jobs' results and monitors' lines.
        self.owed = defaultdict(set)

    def before(self, commit):
        if commit.action in ("report_batch", "report_job_end") and (run := self.record.runs.get(commit.args[1].key)):
            job, report = self.record.jobs[run.order.id], commit.args[1]
            if job.state == "running":
                self._owe(job.channel, job.agent, report.lines[0] if hasattr(report, "lines") else report.detail)
            else:
                self.chance.reach("a job reports after its end")

    def on(self, event, commit):
        channel = event.channel
        if event.kind == "message.posted" and event.message.lane == "backstage" and event.message.author != "system":
            for agent in event.message.recipients or [channel.secretary]:
                self._owe(channel, agent, event.message.text)
        elif event.kind == "dispatch.ended":
            dispatch = self.record.dispatches[event.dispatch_id]
            self.require(dispatch.state == "open", f"dispatch {dispatch.id} ended twice")
            is_told = event.state == "stopped" or commit.find("agent.woken", agent=dispatch.turn.agent)
            self.require(is_told or commit.find("channel.closed"), f"the end of dispatch {dispatch.id} woke nobody")
        elif event.kind == "job.ended":
            self.require(self.record.jobs[event.job_id].state == "running", f"job {event.job_id} ended twice")
            if commit.action in ("report_job_end", "kill_job"):
                told = [commit.find(kind, agent=event.agent) for kind in ("agent.woken", "agent.input_waiting")]
                self.require(any(told), f"the end of job {event.job_id} woke nobody")

    def job_ran(self, run):
        self.require(run.order.key not in self.record.runs, f"job {run.order.id} ran twice")

    def attempt_began(self, attempt):
        self.attempt_heard(attempt)
        # What is in the history of a turn that went well must have reached the model in that turn.
        for turn_id, word in attempt.told:
            turn = self.record.turns[turn_id]
            if word in self.owed[attempt.channel, attempt.agent] and turn.state == "completed":
                was_heard = word in self.record.attempts[turn.id, turn.attempt].heard
                self.require(was_heard, f"turn {turn.id} took {self._text(word)}, and its model never had it")

    def attempt_heard(self, attempt):
        """A human who retries a failed turn asks for its inputs again.

        A coding agent's replay repeats what came midway, so for it only a second turn counts as a second time.
        """
        told = set(attempt.told) if attempt.agent in self.record.coding_agents else attempt.told
        counts = Counter(word for turn_id, word in told if not self.record.turns[turn_id].was_retried)
        for word in sorted(self.owed[attempt.channel, attempt.agent]):
            self.require(counts[word] <= 1, f"@{attempt.agent} was given {self._text(word)} {counts[word]} times")

    def unheard(self, channel, agent):
        attempts = [each for each in self.record.attempts.values() if (each.channel, each.agent) == (channel, agent)]
        return sorted(self.owed[channel, agent].difference(*(each.heard for each in attempts)))

    def stuck(self):
        left = [job.id for job in self.record.jobs.values() if job.state == "running"]
        self.require(not left, f"the jobs {left} never had a result")

    def at_rest(self):
        for channel, agent in list(self.owed):
            unheard = [self._text(word) for word in self.unheard(channel, agent)]
            self.require(not unheard, f"@{agent} in #{channel} was never given {', '.join(unheard)}")
        for dispatch in self.record.dispatches.values():
            self.require(dispatch.state != "open", f"dispatch {dispatch.id} never ended")
        for run in self.record.runs.values():
            if run.result and run.result.ending == "exited":
                state = self.record.jobs[run.order.id].state
                self.require(state in ("exited", "stopped", "killed"), f"job {run.order.id} exited, and is {state}")

    def _owe(self, channel, agent, text):
        self.owed[channel.name, agent].update(words_in(text))

    def _text(self, word):
        return self.record.words[word].text
