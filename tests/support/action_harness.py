"""The real actions on a real database, with the test playing the host and the clock."""

import json
from collections import Counter
from contextlib import closing
from copy import copy
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import ClassVar

from orchestra.actions.admin_reads import AdminReadRecorder
from orchestra.actions.agents.settings import create_agent
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels import messages
from orchestra.actions.channels.settings import create_channel, update_channel
from orchestra.actions.context import Actions
from orchestra.actions.edits import edit_agent
from orchestra.actions.hosts import connections
from orchestra.actions.jobs import job_reports
from orchestra.actions.people import accounts
from orchestra.actions.tools import tool_calls as calls
from orchestra.actions.turns import host_reports, midturn_delivery
from orchestra.actions.turns import stop as turn_stop
from orchestra.actions.turns.continue_work import continue_work
from orchestra.core.edit_merge import Edit
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.core.turns.states import ENDED, IN_FLIGHT, State
from orchestra.protocol.history import Response, ToolCall
from orchestra.protocol.jobs import JobEnd, Tail
from orchestra.protocol.tool_calls import TakeInputs
from orchestra.protocol.turns import CallReport, EndReport, LostReport, StepReport
from orchestra.queries.access import channel_access
from orchestra.queries.channels.messages import events_after
from orchestra.queries.invariants import breaches
from orchestra.schemas.specs import AgentSpec, ChannelSpec, HumanSpec
from orchestra.store.database import Database
from orchestra.store.tables import Card, Channel, Dispatch, EventRow, HistoryEntry, Input, Job, Message, Turn

ADA, BOB, EVE = Caller("ada", admin=True), Caller("bob", admin=False), Caller("eve", admin=False)
HOST = "local/one"
CHANNEL = "room"
SCRIPT = {"kind": "script", "replies": ["unused"]}


_OPENED = {}


def _opened(settings):
    """Compiled statements and templates serve every test of one installation."""
    if settings.data not in _OPENED:
        with closing((actions := Actions.open(settings)).database):
            _OPENED[settings.data] = actions.database.engine, actions.vault, actions.preambles, actions.card_life
    return _OPENED[settings.data]


def update_agent(ctx, caller, handle, changes):
    return edit_agent(ctx, caller, handle, Edit(changes))


class ActionHarness:
    """Ada is the admin and owns the channel, Bob is a member, and Eve is an outsider."""

    channel = CHANNEL
    # The filter that keeps a harness from `inside` to its own channel's turns and messages.
    _here: ClassVar = {}

    def __init__(self, settings, *, is_peopled=False):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        engine, vault, preambles, card_life = _opened(settings)
        self._on_admin_read = lambda *_: None
        database = Database(engine, lambda *args: self._on_admin_read(*args))
        self.actions = Actions(database, vault, preambles, card_life, clock=lambda: self.now)
        # Past those of any stored history.
        self._numbers = count(1000)
        if is_peopled:
            return
        for human in (ADA, BOB, EVE):
            self.do(accounts.add_human, OPERATOR, HumanSpec(handle=human.handle, admin=human.admin))
        self.do(connections.host_arrived, "local", "one", "boot", ())

    def audit_admin_reads(self):
        """From now on audits reads as a server does, remembering no earlier read."""
        self._on_admin_read = AdminReadRecorder(lambda: self.now)

    def do(self, action, *args, **kwargs):
        return self.actions.run_from_command(action, *args, **kwargs)

    def read(self, query, *args, by=ADA):
        return self.actions.database.read_now(lambda db: query(db, channel_access(db, by, self.channel), *args))

    def rows(self, table, **filters):
        return self.actions.database.read_now(lambda db: db.find(table, **filters))

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def agent(self, handle, **fields):
        return self.do(create_agent, ADA, AgentSpec(**{"handle": handle, "runner": SCRIPT} | fields))

    def open(self, *roster, made=(), **fields):
        """Opens the channel, with those of its agents that are not `made` yet."""
        for handle in roster:
            if handle not in made:
                self.agent(handle)
        spec = ChannelSpec(**{"name": CHANNEL, "agents": list(roster), "members": ["bob"]} | fields)
        self.do(create_channel, ADA, spec)
        return self

    def change(self, by=ADA, **changes):
        return self.do(update_channel, by, self.channel, changes)

    def say(self, text, by=ADA, client_id=None, channel=None, **fields):
        return self.do(messages.post_message, by, channel or self.channel, text, client_id, **fields)[0]

    def inside(self, name):
        """Returns a harness that acts in this channel or thread, and sees only its turns, cards and messages."""
        other = copy(self)
        other.channel, other._here = name, {"channel_id": self.rows(Channel, name=name)[0].id}
        return other

    def thread(self, text, by=ADA, **fields):
        """Posts a root message, and returns a harness for its thread."""
        return self.inside(self.say(text, by=by, in_new_thread=True, **fields).thread)

    def answer(self, text):
        [card] = self.rows(Card, state="pending", **self._here)
        self.do(approval_decisions.answer, ADA, card.id, text)

    def stop(self, by=ADA, **target):
        return self.do(turn_stop.stop, by, self.channel, **target)

    def go_on(self):
        return self.do(continue_work, ADA, self.channel)

    def restart(self, agent):
        self.do(messages.restart_agent, ADA, self.channel, agent)

    def turn(self, agent):
        """The one in flight."""
        [turn] = self.rows(Turn, agent=agent, state=IN_FLIGHT, **self._here)
        return turn

    def about(self, turn):
        """The fields that begin a report of this attempt."""
        return {
            "generation": turn.generation_id,
            "turn": turn.id,
            "attempt": turn.attempt,
            "number": next(self._numbers),
        }

    def reply(self, agent, text, outcome="done", **fields):
        report = EndReport(**self.about(self.turn(agent)), outcome=outcome, response=Response(text=text), **fields)
        self.do(host_reports.report_end, HOST, report)

    def ask_for(self, agent, tool, narration="", **arguments):
        """The model asks for a tool, and the host has yet to call it."""
        call = ToolCall(id=f"call{next(self._numbers)}", name=tool, arguments=json.dumps(arguments))
        step = StepReport(**self.about(self.turn(agent)), response=Response(text=narration, calls=[call]))
        self.do(host_reports.report_step, HOST, step)
        return call

    def call(self, agent, tool, narration="", **arguments):
        return self.submit(agent, self.ask_for(agent, tool, narration, **arguments)).result

    def submit(self, agent, call):
        return self.do(calls.report_call, HOST, CallReport(**self.about(self.turn(agent)), call=call))

    def midturn_inputs(self, agent, steering=True):
        return self.do(
            midturn_delivery.take_midturn_inputs, HOST, TakeInputs(**self.about(self.turn(agent)), steering=steering)
        ).text

    def end_job(self, job, stdout, exit_code=0, size=0):
        end = JobEnd(key=job.key, ending="exited", exit_code=exit_code, stdout=Tail(text=stdout, size=size))
        self.do(job_reports.report_job_end, HOST, end)

    def finish(self, text="Done."):
        """Ends turns until none is in flight."""
        while in_flight := self.rows(Turn, state=IN_FLIGHT, **self._here):
            self.reply(in_flight[0].agent, text)

    def history(self, agent):
        return "\n".join(entry.content.get("text", "") for entry in self.rows(HistoryEntry, agent=agent, **self._here))

    def lose(self, agent):
        self.do(
            host_reports.report_lost, HOST, LostReport(generation=self.turn(agent).generation_id, cause="it crashed")
        )

    def prompt(self, agent):
        return self.rows(HistoryEntry, id=self.turn(agent).prompt_id)[0].content["text"]

    @property
    def working(self):
        return [turn.agent for turn in self.rows(Turn, state=State.ACTIVE, **self._here)]

    @property
    def turns(self):
        return [f"{turn.agent} {turn.state}" for turn in self.rows(Turn, **self._here)]

    @property
    def notes(self):
        return [message.text for message in self.rows(Message, author_kind="system", **self._here)]

    def replies(self, lane="front"):
        return [message.text for message in self.rows(Message, author_kind="agent", lane=lane, **self._here)]

    def events(self, kind=None, by=ADA):
        events = (event.model_dump(mode="json") for event in self.read(events_after, 0, 100_000, by=by).items)
        return [event for event in events if kind in (None, event["kind"])]

    def check_invariants(self):
        """What must hold after any commit."""
        assert not (found := self.actions.database.read_now(breaches)), found
        turns, events = self.rows(Turn), self.rows(EventRow)
        for channel in {event.channel_id for event in events}:
            numbers = [event.seq for event in events if event.channel_id == channel]
            assert numbers == list(range(1, len(numbers) + 1))
        boundaries = [event.fields for event in events if event.kind == "agent.turn_complete"]
        assert Counter((each["turn_id"], each["outcome"], each["aborted"]) for each in boundaries) == Counter(
            (turn.id, turn.state.value, turn.state is State.ABORTED) for turn in turns if turn.state in ENDED
        )
        assert all(turn.state in (State.INTERRUPTED, State.ABORTED) for turn in turns if turn.interrupted_at)
        going_on = [turn for turn in turns if turn.state not in (*ENDED, State.INTERRUPTED)]
        deferred_inputs = [each for each in self.rows(Input, turn_id=None) if each.deferred_wake]
        assert {each.agent for each in deferred_inputs} <= {turn.agent for turn in going_on if turn.started_at}
        jobs = self.rows(Job)
        busy = {each.dispatch_id for each in (*going_on, *(job for job in jobs if job.state == "running"))}
        busy |= {each.deferred_wake["dispatch"] for each in deferred_inputs}
        for dispatch in self.rows(Dispatch):
            # Jobs may outlast a dispatch that failed or ran out of time, but never one that was stopped.
            if dispatch.state in ("open", "stopped") or dispatch.id not in {job.dispatch_id for job in jobs}:
                assert (dispatch.state == "open") == (dispatch.id in busy)
        waiting = {card.turn_id for card in self.rows(Card, state="pending")}
        assert all(turn.state in (State.ACTIVE, State.QUEUED) for turn in turns if turn.id in waiting)
        history = self.rows(HistoryEntry)
        for turn in (turn for turn in turns if turn.state not in IN_FLIGHT):
            contents = [entry.content for entry in history if entry.turn_id == turn.id]
            calls = [call["id"] for content in contents for call in content.get("calls", [])]
            assert sorted(calls) == sorted(content["call_id"] for content in contents if "call_id" in content)
