"""A runner whose model is a pair of dice. It notes what it is told, for the promises to check."""

import asyncio
import json
from contextlib import suppress

from orchestra.host.runners.interface import RunnerLost, RunnerReply, RunnerUnavailable, TurnFailed
from orchestra.protocol.history import Response, ToolCall
from orchestra.protocol.turns import Usage
from simulation.loop import current_process
from simulation.record import PROVIDER, Attempt, words_in

TOOLS = {
    "dispatch": 25,
    "people_list": 3,
    "attach_file": 8,
    "shell": 2,
    "background": 5,
    "monitor": 3,
    "wait_for_job": 3,
    "job": 3,
    "web_search": 2,
    "ask_human": 1,
    "set_status": 0.5,
    "read_transcript": 0.5,
    "task_close": 0.2,
}
_USAGE = Usage(input_tokens=90, output_tokens=10)
_STEPS = 3
_IS_SECRETARY = "(you) (the Secretary)"


class Agent:
    secrets = ()

    def __init__(self, order, resources):
        self._process = current_process()
        self._world = world = self._process.world
        self._chance, self._record = world.chance, world.record
        self._channel, self._handle = order.channel, order.agent
        self._is_model = order.runner.kind == "model"
        offered = {tool.name for tool in order.tools}
        self._role = "peer" if order.lanes == ["front"] else "secretary" if _IS_SECRETARY in order.preamble else "crew"
        offered |= {"background"} if "shell" in offered else set()
        self._tools = {name: weight for name, weight in world.tools.items() if name in offered}
        self._record.generations[order.generation] = (order.channel, order.agent, order.number)

    async def take(self, turn):
        attempt = Attempt(self._channel, self._handle, self._process, turn.wake)
        self._world.judge.tell("attempt_began", attempt)
        self._record.attempts[turn.wake.turn, turn.wake.attempt] = attempt
        try:
            reply = await self._work(turn, attempt)
            if reply and not self._chance.is_calm and self._chance.random() < 0.05:
                return await self._answer_early(turn, attempt)
            return RunnerReply(Response(text=reply), _USAGE)
        except asyncio.CancelledError:
            if self._chance.strikes("a runner ignores a stop"):
                await self._linger(self._chance.choice((0.3, 0.3, 6)))
            raise
        finally:
            attempt.is_running = False

    async def aclose(self):
        pass

    async def _work(self, turn, attempt):
        chance = self._chance
        if self._is_model and chance.random() < 0.2:
            await turn.report_window(chance.choice((900_000, 1_000_000)))
        for step in range(_STEPS + 1):
            turn.write(self._said("draft"))
            await self._request(turn, attempt)
            eagerness = 0.8 if self._role == "secretary" and not step else self._world.tool_use / (1 + step / 2)
            if chance.is_calm or step == _STEPS or chance.random() > eagerness:
                break
            name, arguments = self._choose_call(turn.wake.turn)
            call = ToolCall(id=f"call-{turn.wake.attempt}-{step}", name=name, arguments=json.dumps(arguments))
            await turn.step(Response(text=self._said("narration"), calls=[call]), _USAGE)
            attempt.calls.append(call.id)
            result = await turn.call(call)
            if name == "attach_file" and "path" in arguments and not result.is_error:
                self._record.turns[turn.wake.turn].files.add(arguments["path"])
            if name == "people_list":
                self._world.judge.tell("progress_read", attempt, self._role, result.text)
            self._hear(attempt, result.text if name == "wait_for_job" else "", "a job's result is claimed")
            self._hear(attempt, await turn.midturn_inputs(steering=True), "news reaches a turn midway")
        attempt.reply = self._reply(turn.wake.prompt)
        if self._record.turns[turn.wake.turn].files and chance.random() < 0.3:
            attempt.reply = chance.choice(("PASS", "PASS", ""))
        if "attach_file" in self._tools and words_in(attempt.reply) and chance.random() < 0.2:
            attempt.reply += f" [This]({self._file_name(turn.wake.turn)})"
        return attempt.reply

    async def _request(self, turn, attempt):
        while self._is_model:
            if paused_s := await turn.await_provider(PROVIDER, is_limited=True):
                self._chance.reach("a request waits out another's rate limit")
                await turn.retry(self._said("trouble"), paused_s)
            elif self._chance.strikes("a provider limits the rate"):
                await turn.retry(self._said("trouble"), paused_s := 0.2, paused_provider=PROVIDER)
            else:
                break
            await asyncio.sleep(paused_s)
        attempt.is_requesting = self._is_model
        try:
            self._world.judge.tell("request_began", attempt)
            await self._think(turn, attempt)
        finally:
            attempt.is_requesting = False

    async def _answer_early(self, turn, attempt):
        """Writes a call as text and is corrected. Then gives its reply before a bookkeeping call, and nothing after."""
        await turn.correct(self._said("trouble"), "Try again.", rejected=RunnerReply(Response(text="<call>"), _USAGE))
        self._chance.reach("a model is corrected")
        status = json.dumps({"status": self._said("status")})
        call = ToolCall(id=f"call-{turn.wake.attempt}-last", name="set_status", arguments=status)
        await turn.step(Response(text=attempt.reply, calls=[call]), _USAGE)
        attempt.calls.append(call.id)
        await turn.call(call)
        self._chance.reach("a reply comes before a last call")
        return RunnerReply(Response(), _USAGE, [attempt.reply])

    async def _think(self, turn, attempt):
        chance = self._chance
        await asyncio.sleep(chance.about(0.02 if chance.is_calm else self._world.thinking_s))
        if chance.strikes("a runner dies"):
            raise RunnerLost(self._said("crash"))
        if chance.strikes("a model fails"):
            attempt.is_requesting = False
            await turn.retry(self._said("trouble"), 0)
            raise TurnFailed(self._said("failure"))
        if chance.strikes("a model is unavailable"):
            raise RunnerUnavailable(self._said("failure"), chance.choice(("quota", "key", "outage")))
        if chance.strikes("a model hangs"):
            await asyncio.wait([self._world.calm])
            # Nothing but the host may end one that the server has ended or given to another.
            known = self._record.turns[turn.wake.turn]
            if (known.state, known.attempt) != ("active", turn.wake.attempt):
                await asyncio.Event().wait()

    async def _linger(self, seconds):
        loop = self._world.loop
        until = loop.now + seconds
        while loop.now < until - 1e-6 and not loop.failure:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(until - loop.now)

    def _hear(self, attempt, text, state):
        if words := words_in(text):
            self._chance.reach(state)
            attempt.told += [(attempt.wake.turn, word) for word in words]
            self._world.judge.tell("attempt_heard", attempt)

    def _reply(self, prompt):
        chance, reply = self._chance, self._said("reply")
        # Left to chance, a result would hardly ever be passed over and followed by an `@you`.
        if "have not notified them since" in prompt and chance.random() < 0.7:
            return f"@you {reply}"
        if ("an answer to you" in prompt or "Written by the crew agent" in prompt) and chance.random() < 0.4:
            return "PASS"
        if chance.is_calm:
            return reply
        mentions = " ".join(f"@{agent}" for agent in chance.sample("abc", chance.choice((1, 1, 2))))
        return chance.weighted({reply: 6, f"{mentions} {reply}": 10, f"@you {reply}": 1, "PASS": 1, "": 1})

    def _choose_call(self, turn_id):
        """A replay is apt to repeat itself."""
        chance, made = self._chance, self._record.turns[turn_id].calls
        if not made or chance.random() > 0.25:
            made.append(self._new_call(chance.weighted(self._tools), turn_id))
            return made[-1]
        return chance.choice(made)

    def _new_call(self, tool, turn_id):
        chance, channel = self._chance, self._record.channels[self._channel]
        secret = self._record.word(tool, self._channel, is_backstage=self._role != "peer")
        jobs = [job.id for job in self._record.jobs.values() if (job.channel, job.agent) == (channel, self._handle)]
        crew = [agent for agent in channel.agents if agent != self._handle]
        near = (it for it in self._record.messages.values() if it.channel.partition(".")[0] == channel.home.name)
        files = [file.id for message in near for file in message.attachments]
        match tool:
            case "dispatch" if (sent := self._open_dispatches(channel)) and chance.random() < 0.25:
                dispatch = chance.choice(sent)
                return "stop_dispatch", {"agent": dispatch.agent} | chance.choice(({}, {"number": dispatch.id}))
            case "dispatch" if crew:
                return tool, {"agents": chance.part_of(crew), "instruction": secret, "attachments": files[-1:]}
            case "attach_file" if files and chance.random() < 0.6:
                return tool, {"attachment": chance.choice(files)}
            case "attach_file":
                return tool, {"path": self._file_name(turn_id)}
            case "people_list":
                return tool, {}
            case "shell":
                return tool, {"command": f"echo {secret}"}
            case "monitor":
                return tool, {"description": secret, "command": f"echo {secret}"}
            case "wait_for_job" if jobs:
                return tool, {"id": jobs[-1], "timeout_s": 2}
            case "job" if jobs:
                return tool, {"action": chance.choice(("kill", "kill", "list", "read")), "id": chance.choice(jobs)}
            case "background" | "wait_for_job" | "job":
                return "shell", {"command": f"echo {secret}", "background": True}
            case "web_search":
                return tool, {"query": secret}
            case "ask_human":
                return tool, {"question": self._said("question")}
            case "read_transcript":
                return tool, {"lane": chance.choice(("front", "backstage"))}
            case "task_close":
                return tool, {"status": "completed", "reason": self._record.word("report", self._channel)}
        return "set_status", {"status": self._said("status")}

    def _file_name(self, turn_id):
        """A turn has few names to choose from, so it often attaches or links to one file twice."""
        return f"turn{turn_id}-{self._chance.choice('aab')}.txt"

    def _open_dispatches(self, channel):
        return [each for each in self._record.dispatches.values() if (each.channel, each.state) == (channel, "open")]

    def _said(self, kind):
        return self._record.word(kind, self._channel, is_backstage=self._role == "crew")
