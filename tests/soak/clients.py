"""People at work. They resend what was not answered, and keep their own record of all that was."""

import asyncio
import itertools
import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlencode

import httpx2
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from soak import model
from soak.cluster import POOL, until
from support.fakes import fake_agent

# Shorter than the longest freeze, so that a request is sent again while its first copy still waits in the server.
_TIMEOUT_S = 1.5
_AGAIN_S = 0.2
# Each channel's share of the messages.
SHARES = {"relay": 0.25, "ask": 0.2, "office": 0.15, "desk": 0.1, "code": 0.15, "stops": 0.1, "loop": 0.05}
# The desk opens a thread for each request until it has this many. Later requests go to one of them.
_THREADS = 6
PROBES = ("near", "far")
CHANNELS = (*SHARES, *PROBES, "bulk")


@dataclass
class Record:
    # By channel: each message as its acknowledgement gave it.
    acknowledged: dict = field(default_factory=lambda: defaultdict(list))
    # By channel: the turns that a stop said it had stopped.
    stopped: dict = field(default_factory=lambda: defaultdict(list))
    # By channel: what an event stream gave, over all its connections.
    streamed: dict = field(default_factory=lambda: defaultdict(list))
    # The marks that a member's page of the office was sent.
    on_page: list = field(default_factory=list)
    # Why requests had to be sent again.
    resent: Counter = field(default_factory=Counter)
    complaints: list = field(default_factory=list)


class Clients:
    def __init__(self, url, token):
        self.url, self.record, self._numbers = url, Record(), itertools.count(1)
        self._dispatches = Counter()
        options = {"timeout": _TIMEOUT_S, "trust_env": False}
        self._api = httpx2.AsyncClient(
            base_url=f"{url}/api/v1", headers={"Authorization": f"Bearer {token}"}, **options
        )
        self._browser = httpx2.AsyncClient(base_url=url, trust_env=False, timeout=60)

    async def call(self, method, path, body=None, *, timeout_s=_TIMEOUT_S, **query):
        while True:
            try:
                answer = await self._api.request(method, path, json=body, params=query, timeout=timeout_s)
            except httpx2.TransportError as error:
                self.record.resent["timeout" if isinstance(error, httpx2.TimeoutException) else "no connection"] += 1
            else:
                if answer.is_success:
                    return answer.json()
                self.record.resent[str(answer.status_code)] += 1
                if answer.status_code != 503:
                    self.record.complaints.append(f"{method} {path} was answered {answer.status_code}: {answer.text}")
                    assert answer.is_server_error, self.record.complaints[-1]
            await asyncio.sleep(_AGAIN_S)

    async def items(self, path, **query):
        found = []
        while True:
            page = await self.call("GET", path, timeout_s=60, limit=500, **query)
            found += page["items"]
            if not page["next"]:
                return found
            query["after"] = page["next"]

    async def furnish(self, model_url):
        async def create(path, **body):
            return await self.call("POST", path, body, timeout_s=60)

        def script(*replies):
            return {"kind": "script", "replies": list(replies)}

        def of_model(name):
            runner = {"kind": "model", "model": f"openai-compatible:{name}", "base_url": f"{model_url}/v1"}
            return {"runner": runner | {"api_key": "a-dummy-key", "context_tokens": 32_000}, "host": POOL}

        shell = {"permissions": ["shell"], "approvals": "auto"}
        long_job = {"tool": "shell", "arguments": {"command": "sleep 3600", "background": True}}
        agents = {
            "near": {"runner": script("Here.")},
            "far": {"runner": script("Here."), "host": POOL},
            "asker": {"runner": script("@helper Please.", "Done.")},
            "helper": {"runner": script({"text": "Here you are.", "wait_s": 0.1}), "host": POOL},
            "ping": {"runner": script("@pong Yours.")},
            "pong": {"runner": script("@ping Yours."), "host": POOL},
            "slow": {"runner": script(long_job, {"text": "Nearly there. " * 5, "wait_s": 1}), **shell},
            "coder": {"runner": {"kind": "acp", "command": fake_agent.command(), "silence_s": 6}},
            "echo": of_model("echo"),
            "secretary": of_model("secretary"),
            "builder": of_model("builder") | shell,
        }
        for handle, fields in agents.items():
            await create("/agents", handle=handle, **fields)
        link = (await create("/people", handle="bob"))["link"]
        csrf = re.search(r'name="csrf" value="(\w+)"', (await self._browser.get(link)).text)[1]
        assert (await self._browser.post(link, data={"csrf": csrf, "password": "a dummy password"})).is_redirect
        office = {"mode": "secretary", "secretary": "secretary", "members": ["bob"], "max_chain_turns": 1000}
        channels = {
            "bulk": {"agents": []},
            "relay": {"agents": ["asker", "helper"]},
            "loop": {"agents": ["ping", "pong"], "max_chain_turns": 4},
            "stops": {"agents": ["slow"]},
            "code": {"agents": ["coder"]},
            "ask": {"agents": ["echo"]},
            "desk": {"agents": ["echo"], "threads": "auto"},
            "office": {"agents": ["secretary", "builder"], **office},
            **{probe: {"agents": [probe]} for probe in PROBES},
        }
        for name, fields in channels.items():
            await create("/channels", name=name, **fields)

    async def say(self, channel, *, twice=False, steer=False, padding=""):
        text = mark = f"request-{next(self._numbers)}"
        if channel == "code":
            text += "\n" + fake_agent.do(["say", "Coding. "], ["shell", "sleep 0.5"], ["say", "Done."])
        path, body = (
            f"/channels/{channel}/messages",
            {"text": f"{text} {padding}".strip(), "client_id": mark, "steer": steer},
        )
        first, *repeats = await asyncio.gather(*(self.call("POST", path, body) for _ in range(1 + twice)))
        self.record.acknowledged[channel].append(first)
        if any(repeat["id"] != first["id"] for repeat in repeats):
            self.record.complaints.append(f"#{channel}: {mark} was sent twice, and became two messages")
        return first

    @property
    def threads(self):
        return [root["thread"] for root in self.record.acknowledged["desk"]]

    async def stop(self, channel):
        self.record.stopped[channel] += (await self.call("POST", f"/channels/{channel}/stop", {}))["stopped"]

    async def work(self, channel, pace, random, is_over):
        while not is_over.is_set():
            # The builder takes one dispatch at a time, and on a slow machine would fall ever further behind.
            await until(lambda: channel != "office" or self._dispatches["opened"] - self._dispatches["ended"] < 4)
            place = random.choice(self.threads) if channel == "desk" and len(self.threads) >= _THREADS else channel
            await self.say(place, twice=random.random() < 0.1, steer=channel == "ask" and random.random() < 0.2)
            rest_s = random.uniform(0, 2) / (pace * SHARES[channel])
            if channel in ("stops", "loop"):
                await asyncio.sleep(random.uniform(0, 1.5))
                await self.stop(channel)
            with suppress(TimeoutError):
                await asyncio.wait_for(is_over.wait(), rest_s)

    async def probe(self, channel):
        """Returns once its agent has ended a turn for a new message."""
        after = (await self.say(channel))["seq"]
        turn = None
        while True:
            for event in (await self.call("GET", f"/channels/{channel}/events", after=after))["items"]:
                turn, after = turn or event.get("turn_id"), event["seq"]
                if event["kind"] == "agent.turn_complete" and event["turn_id"] == turn:
                    return
            await asyncio.sleep(0.1)

    async def follow_events(self, channel):
        events = self.record.streamed[channel]
        while True:
            headers = {"Accept": "text/event-stream", "Last-Event-ID": str(events[-1]["seq"] if events else 0)}
            with suppress(httpx2.TransportError):
                async with self._api.stream("GET", f"/channels/{channel}/events", headers=headers, timeout=60) as feed:
                    async for line in feed.aiter_lines():
                        if line.startswith("data: "):
                            events.append(event := json.loads(line.removeprefix("data: ")))
                            self._dispatches[event["kind"].partition("dispatch.")[2]] += 1
            await asyncio.sleep(_AGAIN_S)

    async def open_page(self):
        """The office as Bob sees it, who may not read backstage. Returns what its socket is to be told."""
        page = (await self._browser.get("/channels/office")).text
        position = dict(re.findall(r'data-(cursor|layout)="([\w-]+)"', page))
        return position | {"channel": "office", "assets": re.search(r"/static/\w+", page)[0]}

    async def follow_page(self, position):
        cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in self._browser.cookies.items())}
        while True:
            url = f"ws{self.url.removeprefix('http')}/ui/live?{urlencode(position)}"
            with suppress(OSError, WebSocketException):
                async with connect(url, origin=self.url, additional_headers=cookies, proxy=None) as socket:
                    async for text in socket:
                        frame = json.loads(text)
                        position["cursor"] = frame.get("cursor", position["cursor"])
                        # A message bears its client's id too, which is the same mark.
                        shown = re.sub(r"<[^>]*>", " ", frame.get("entries", ""))
                        self.record.on_page += [*model.REQUEST.findall(shown), *model.REPORT.findall(text)]
            await asyncio.sleep(_AGAIN_S)
