"""A stand-in model whose replies say what it was told, so that clients can tell whether each thing came once.

Every request, report and job result bears a *mark*. A reply repeats, in capitals, the marks that came since the last
reply. The model named `secretary` first dispatches each request, and `builder` first starts a job for each.
"""

import asyncio
import itertools
import json
import re
from collections import deque

from support.fakes.provider_endpoint import ProviderEndpoint
from support.fakes.provider_formats import chat

REQUEST = re.compile(r"\brequest-\d+\b")
REPORT = re.compile(r"\breport-\d+\b")
_JOB_RESULT = re.compile(r"^The job (\d+) ", re.MULTILINE)
# An envelope's header repeats the instruction or command that it is about, and a replay's prompt lists earlier calls.
_REPEATS = re.compile(r"^(<automated-|- ).*$", re.MULTILINE)
RUNS = "runs"


class Model(ProviderEndpoint):
    def __init__(self):
        super().__init__()
        self.requests, self._numbers = deque(maxlen=1), itertools.count(1)
        self.will(self._answer)

    def _answer(self, request):
        self.will(self._answer)
        role, recent = request.body["model"], _since_the_last_reply(request.body["messages"])
        told = _REPEATS.sub("", "\n".join(_text(each) for each in recent if each["role"] == "user"))
        requests = REQUEST.findall(told)
        if role in _WORK and (undone := [each for each in requests if each not in _done(recent)]):
            name, arguments = _WORK[role](undone[0])
            return _slowly(chat(calls=[(f"call{next(self._numbers)}", name, json.dumps(arguments))]))
        marks = [*requests, *REPORT.findall(told), *(f"job-{job}" for job in _JOB_RESULT.findall(told))]
        own = f" report-{next(self._numbers)}" if role == "builder" else ""
        return _slowly(chat("Heard: ", " ".join(marks).upper(), f".{own}"))


_WORK = {
    "secretary": lambda mark: ("dispatch", {"agents": ["builder"], "instruction": f"Build {mark}"}),
    "builder": lambda mark: ("shell", {"command": f"echo {mark} >> {RUNS}; sleep 0.7", "background": True}),
}


def _since_the_last_reply(messages):
    def is_no_reply(message):
        return message["role"] != "assistant" or message.get("tool_calls")

    return list(itertools.takewhile(is_no_reply, reversed(messages)))[::-1]


def _done(recent):
    ran = {each["tool_call_id"] for each in recent if each["role"] == "tool" and "did not run" not in _text(each)}
    calls = [call for each in recent for call in each.get("tool_calls") or () if call["id"] in ran]
    return {mark for call in calls for mark in REQUEST.findall(call["function"]["arguments"])}


def _text(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def _slowly(events):
    """So that faults find replies half written."""
    asyncio.get_running_loop().call_later(0.15, (pause := asyncio.Event()).set)
    return [events[0], pause, *events[1:]]
