"""The simulation's own record of a history. It is made of what humans asked, what runners saw, and the event feed.

Every text holds a *word* that is in no other, such as `reply_17z`, so it can be followed wherever it goes.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from orchestra.core.people.permissions import Caller

ADMIN, OWNER = Caller("ada", admin=True), Caller("olga", admin=False)
MEMBER, OUTSIDER = Caller("bob", admin=False), Caller("eve", admin=False)
PROVIDER, MAX_CONCURRENT = "dice", 2
PROJECT, LABEL, FORGE = "app", "crew", "Gitea"
RETRIES = ("retry_turn", "retry_outage")
ENDED = ("completed", "passed", "failed", "aborted")

_WORD = re.compile(r"_(\d+)z")


def words_in(text):
    """By their numbers."""
    return [int(number) for number in _WORD.findall(text)]


@dataclass
class Commit:
    action: str
    args: tuple
    kwargs: dict
    result: object = None
    has_written: bool = False
    events: list = field(default_factory=list)

    def find(self, kind, **fields):
        return [each for each in self.events if each.kind == kind and fields.items() <= vars(each).items()]


@dataclass(frozen=True)
class Word:
    text: str
    channel: str
    is_backstage: bool


@dataclass(eq=False)
class Channel:
    """Its settings are as its owner asked for them, not as the server stored them. A thread shares its parent's."""

    name: str
    settings: dict
    parent: "Channel | None" = None
    threads: list = field(default_factory=list)
    # For a thread that was opened with a new message: the words of that message.
    request: list = field(default_factory=list)
    is_open: bool = True
    seq: int = 0
    turns: list = field(default_factory=list)
    # The kind of each that is pending, by its id.
    cards: dict = field(default_factory=dict)
    # Each agent and steering message that waits for its turn to take it.
    steering: set = field(default_factory=set)

    @property
    def home(self):
        return self.parent or self

    @property
    def agents(self):
        return set(self.settings["agents"])

    @property
    def secretary(self):
        return self.settings["secretary"] if self.settings["mode"] == "secretary" else None

    @property
    def budget_tokens(self):
        return self.settings["budget_tokens"]


@dataclass(eq=False)
class Turn:
    id: int
    channel: Channel
    agent: str
    state: str
    chain: int = 0
    attempt: int = 0
    # The turn behind each of its wakes; None for a human.
    causes: list = field(default_factory=list)
    messages: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    # The names of the files that it has been told are attached, in any attempt.
    files: set = field(default_factory=set)
    was_retried: bool = False


@dataclass(eq=False)
class Work:
    """A job or a dispatch, with the turn that started it."""

    id: int
    channel: Channel
    agent: str
    turn: Turn
    state: str


class Attempt:
    """One run of a turn, as its runner saw it."""

    def __init__(self, channel, agent, process, wake):
        self.channel, self.agent, self.process, self.wake = channel, agent, process, wake
        self.is_running = True
        self.is_requesting = False
        self.reply = None
        # The ids of the tool calls that the server has taken.
        self.calls = []
        # Each word that the agent has been given as an input, ever, with the turn that brought it.
        self.told = [
            (entry.turn, word)
            for entry in wake.history
            if entry.content.kind == "prompt" or getattr(entry.content, "name", "") == "wait_for_job"
            for word in words_in(entry.content.text)
        ]

    @property
    def heard(self):
        return {word for _, word in self.told}


class Record:
    def __init__(self):
        self.words = []
        self.channels, self.messages, self.turns, self.jobs, self.dispatches = {}, {}, {}, {}, {}
        # What happened on hosts: attempts by turn and number, jobs by key, and who each generation's id is.
        self.attempts, self.runs, self.generations = {}, {}, {}
        self.retired = set()
        # The handles of the coding agents, and by each run of a host those of their programs that have a process.
        self.coding_agents, self.programs = set(), defaultdict(set)
        # The words of redacted messages.
        self.redacted = set()
        # By the id of an edited message: the texts that it had before.
        self.earlier_texts = {}

    def word(self, kind, channel, *, is_backstage=False):
        self.words.append(Word(f"{kind}_{len(self.words)}z", channel, is_backstage))
        return self.words[-1].text

    def word_beside(self, kind, text):
        """For the same readers as the word in that text."""
        like = self.words[words_in(text)[0]]
        return self.word(kind, like.channel, is_backstage=like.is_backstage)

    def texts_of(self, message_id):
        return [*self.earlier_texts.get(message_id, ()), self.messages[message_id].text]

    def is_at_rest(self):
        running = [each.process for each in self.attempts.values() if each.is_running]
        running += [each.process for each in self.runs.values() if each.result is None]
        return (
            all(turn.state in ENDED for turn in self.turns.values())
            and all(job.state != "running" for job in self.jobs.values())
            and not any(process.is_alive for process in running)
        )

    def open_channel(self, spec):
        self.channels[spec.name] = Channel(spec.name, spec.model_dump())

    def open_thread(self, name):
        parent = self.channels[name.partition(".")[0]]
        self.channels[name] = Channel(name, parent.settings, parent)
        parent.threads.append(self.channels[name])

    def apply(self, event, commit):
        channel, turn = event.channel, self.turns.get(getattr(event, "turn_id", None))
        channel.seq = event.seq
        match event.kind:
            case "message.posted":
                self.messages[event.message.id] = event.message
            case "thread.opened":
                root = self.messages[event.message_id]
                self.messages[root.id] = root.model_copy(update={"thread": event.name})
                if commit.action != "open_thread_on":
                    self.channels[event.name].request = words_in(root.text)
            case "message.edited" if (message := self.messages[event.message_id]).channel == channel.name:
                self.earlier_texts[message.id], text = self.texts_of(message.id), commit.args[3]
                self.messages[message.id] = message.model_copy(update={"text": text, "edited_at": event.at})
                if message.thread and (request := self.channels[message.thread].request):
                    request += words_in(text)
            case "message.redacted":
                message = self.messages[event.message_id]
                self.redacted.update(words_in(" ".join(self.texts_of(message.id))))
                self.messages[message.id] = message.model_copy(update={"text": "", "redacted_by": event.by})
                channel.steering -= {(agent, message.id) for agent, _ in channel.steering}
            case "agent.woken":
                self._wake(event, turn, by_a_human=commit.action in RETRIES)
            case "agent.input_waiting" if event.input == "human":
                channel.steering.add((event.agent, event.message_id))
            case "agent.informed":
                self._give(turn, event.message_id)
            case "agent.turn_started":
                turn.state, turn.attempt = "active", event.attempt
            case "agent.turn_interrupted":
                turn.state = "interrupted"
            case "agent.turn_requeued":
                turn.state = "queued"
            case "agent.turn_complete":
                turn.state = event.outcome
            case "agent.turn_retried":
                turn.was_retried = True
            case "budget.held" | "unattended.held":
                turn.state = "held"
            case "chain.continued" | "unattended.continued" | "budget.released":
                for released in event.released:
                    self.turns[released].state = "queued"
            case "runner.retired":
                self.retired.add((channel.name, event.agent, event.generation))
            case "job.started" | "job.ended":
                self.jobs[event.job_id] = Work(event.job_id, channel, event.agent, turn, event.state)
            case "dispatch.opened":
                sent_in = self.turns[event.cause_turn_id]
                self.dispatches[event.dispatch_id] = Work(event.dispatch_id, channel, event.agent, sent_in, "open")
            case "dispatch.ended":
                self.dispatches[event.dispatch_id].state = event.state
            case "approval.opened" | "question.opened" | "approval.ended" | "question.ended":
                kind, _, what = event.kind.partition(".")
                card = getattr(event, f"{kind}_id")
                channel.cards[card] = kind
                if what == "ended":
                    del channel.cards[card]
            case "channel.closed" | "channel.reopened":
                channel.is_open = event.kind == "channel.reopened"

    def _wake(self, event, turn, *, by_a_human):
        if turn is None:
            turn = self.turns[event.turn_id] = Turn(event.turn_id, event.channel, event.agent, event.state)
            event.channel.turns.append(turn)
        turn.chain = event.chain
        turn.causes.append(None if by_a_human else self.turns.get(event.cause_turn_id))
        self._give(turn, event.message_id)

    def _give(self, turn, message_id):
        if message_id:
            turn.messages.append(message_id)
            turn.channel.steering.discard((turn.agent, message_id))
