"""Holds the clients' own record against what the API says at the end. It does not look at the database."""

import re
from collections import Counter
from dataclasses import dataclass

from soak import model

_ECHOED = re.compile(r"\b(?:REQUEST|REPORT|JOB)-\d+\b")


@dataclass
class Channel:
    """As the API lists it."""

    messages: list
    turns: list
    dispatches: list
    jobs: list
    events: list

    def said_by(self, author):
        return [each["text"] for each in self.messages if each["author"] == author]

    def heard_by(self, agent):
        return [mark.lower() for text in self.said_by(agent) for mark in _ECHOED.findall(text)]


def findings(record, channels, runs):
    """`runs` has the mark of each job's request, as often as the job's command ran."""
    yield from dict.fromkeys(record.complaints)
    for name, channel in channels.items():
        yield from _once(f"#{name}: message", map(_essence, record.acknowledged[name]), _sent_in(channel))
        states = {turn["id"]: turn["state"] for turn in channel.turns}
        replied = {each["turn_id"] for each in channel.messages if each["author_kind"] == "agent"}
        for turn in record.stopped[name]:
            if states.get(turn) != "aborted" or turn in replied:
                yield f"#{name}: turn {turn} was stopped, and came back"
        boundaries = [event["turn_id"] for event in channel.events if event["kind"] == "agent.turn_complete"]
        yield from _once(f"#{name}: the boundary of turn", states, boundaries)
    for name, streamed in record.streamed.items():
        if streamed != channels[name].events:
            yield f"#{name}: its event stream gave other events than it now lists"

    def asked_in(name):
        return [each["client_id"] for each in record.acknowledged[name]]

    office, asked = channels["office"], asked_in("office")
    reports = [mark for text in office.said_by("builder") for mark in model.REPORT.findall(text)]
    results = [f"job-{job['id']}" for job in office.jobs]
    yield from _once("#ask: the model's hearing of", asked_in("ask"), channels["ask"].heard_by("echo"))
    for root in record.acknowledged.get("desk", ()):
        name, heard = root["thread"], channels[root["thread"]].heard_by("echo")
        yield from _once(f"#{name}: the model's hearing of", [root["client_id"], *asked_in(name)], heard)
    yield from _once("#office: the Secretary's hearing of", [*asked, *reports], office.heard_by("secretary"))
    yield from _once("#office: the crew's hearing of", [*asked, *results], office.heard_by("builder"))
    yield from _once("#office: on a member's page,", asked, record.on_page)
    yield from (f"#office: the job for {mark} ran {times} times" for mark, times in Counter(runs).items() if times > 1)
    exited = {mark for job in office.jobs if job["exit_code"] == 0 for mark in model.REQUEST.findall(job["command"])}
    yield from (f"#office: the job for {mark} is said to have run, and did not" for mark in exited - set(runs))


def _once(what, expected, found):
    expected, found = set(expected), Counter(found)
    yield from (f"{what} {each} was lost" for each in sorted(expected - found.keys()))
    yield from (f"{what} {each} came {times} times" for each, times in found.items() if times > 1)
    yield from (f"{what} {each} should not be there" for each in sorted(found.keys() - expected))


def _sent_in(channel):
    return [_essence(each) for each in channel.messages if each["author_kind"] == "human"]


def _essence(message):
    return message["id"], message["seq"], message["text"]
