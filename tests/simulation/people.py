"""What humans do, through the actions that the API calls."""

import asyncio
from contextlib import suppress

from orchestra.actions.agents.settings import change_agent
from orchestra.actions.approvals import approval_decisions
from orchestra.actions.channels import messages
from orchestra.actions.channels.close import close_channel, reopen_channel
from orchestra.actions.channels.message_edits import edit_message
from orchestra.actions.channels.settings import create_channel, update_channel
from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.jobs import job_reports
from orchestra.actions.skills.versions import create_skill, edit_skill
from orchestra.actions.threads.opening import open_thread_on
from orchestra.actions.turns import stop
from orchestra.actions.turns.continue_work import continue_work
from orchestra.actions.turns.retry import retry_outage, retry_turn
from orchestra.actions.webhooks import incoming
from orchestra.core.edit_merge import Edit
from orchestra.core.errors import Refusal
from orchestra.schemas.automation import IncomingSpec
from orchestra.schemas.skills import SkillSpec
from orchestra.schemas.specs import ChannelSpec
from simulation.forge import Forge
from simulation.record import ADMIN, LABEL, MEMBER, OUTSIDER, OWNER, PROJECT

AGENTS = ["a", "b", "c"]
DEEDS = {
    "send": 10,
    "steer": 5,
    "open_thread": 6,
    "post_to_webhook": 6,
    "review": 4,
    "label_issue": 2,
    "decide": 10,
    "go_on": 4,
    "stop_channel": 1,
    "stop_agent": 1.5,
    "stop_turn": 2.5,
    "restart": 1.5,
    "retry": 4,
    "kill_job": 2,
    "change_roster": 0.8,
    "change_mode": 0.8,
    "change_readers": 0.8,
    "change_budget": 1.2,
    "change_allowance": 0.6,
    "change_skill": 1,
    "close": 0.3,
    "resolve": 1.5,
    "redact": 2,
    "edit": 4,
}
_ALLOWANCES = (1, 1, 2, 3, 5)
_ENDING_WORK = ("stop_channel", "stop_agent", "stop_turn", "change_roster", "change_mode", "close", "resolve", "redact")


class People:
    """They act on what the record holds, which may be out of date by the time that the server has their request."""

    def __init__(self, world):
        self._world, self._chance, self._record = world, world.chance, world.record
        self._deeds = self._chance.some(DEEDS, always=("send", "decide"))
        # By channel: the secret of its webhook.
        self._secrets = {}
        self._forge = Forge(world, self._try)
        # Where work is always being stopped, it never gets far.
        if self._chance.random() < 0.5:
            self._deeds = {name: weight / (4 if name in _ENDING_WORK else 1) for name, weight in self._deeds.items()}

    async def make_coding_agent(self, handle):
        claude, codex = ({"kind": "acp", "preset": preset} for preset in ("claude", "codex"))
        while handle not in self._record.coding_agents:
            with suppress(ConnectionError):
                await self._ask(change_agent, ADMIN, handle, {"runner": claude, "fallbacks": [codex]})
                self._record.coding_agents.add(handle)

    async def open_channel(self, name):
        chance = self._chance
        spec = ChannelSpec(
            name=name,
            agents=AGENTS,
            members=[MEMBER.handle],
            mode=chance.choice(("open", "secretary")),
            secretary="a",
            backstage=chance.choice(("owner", "owner", "owner", "members")),
            max_chain_turns=chance.choice((1, 2, 3, 4, 6, 8)),
            max_unattended_turns=chance.choice(_ALLOWANCES),
            threads=chance.choice(("manual", "manual", "manual", "auto")),
            projects=[PROJECT],
            issue_label=LABEL,
        )
        while name not in self._record.channels:
            await self._try(create_channel, OWNER, spec)

    async def ctx(self, channel):
        if not channel.is_open and self._chance.random() < 0.7:
            await self._try(reopen_channel, OWNER, channel.name)
        if channel.threads and self._chance.random() < 0.7:
            channel = self._chance.choice(channel.threads[-2:])
        states = {turn.state for turn in channel.turns}
        makes_sense = {
            "steer": "active" in states,
            "review": channel.turns,
            "decide": channel.cards,
            "resolve": channel.parent,
            "go_on": "held" in states,
            "retry": "failed" in states,
            "kill_job": self._jobs_in(channel),
        }
        deeds = {name: weight for name, weight in self._deeds.items() if makes_sense.get(name, True)}
        await getattr(self, self._chance.weighted(deeds))(channel)

    async def clear_the_way(self, channel):
        """Does what only a human can: work that waits for one is not stuck."""
        if channel.budget_tokens is not None:
            await self._change(channel, budget_tokens=None)
        if any(turn.state == "held" for turn in channel.turns):
            await self.go_on(channel)
        if channel.cards:
            await self.decide(channel)

    async def check_nodes(self, channel, agents):
        """Gives each a turn, with which it hears whatever was kept for its next."""
        while not channel.home.is_open:
            await self._try(reopen_channel, OWNER, channel.home.name)
        while channel.settings["threads"] == "auto":
            await self._change(channel, threads="manual")
        while not channel.agents >= set(agents) or (channel.secretary and agents != [channel.secretary]):
            await self._change(channel, agents=AGENTS, mode="open")
        await self._post(channel, OWNER, agents)

    async def send(self, channel):
        await self._post(channel, self._someone(), self._chance.sample(AGENTS, self._chance.choice((0, 1, 1, 1, 2))))

    async def open_thread(self, channel):
        home, chance = channel.home, self._chance
        said = [it for it in self._record.messages.values() if (it.channel, it.lane) == (home.name, "front")]
        if said and chance.random() < 0.2:
            await self._try(open_thread_on, self._someone(), home.name, chance.choice(said).id)
        else:
            await self._post(home, self._someone(), chance.sample(AGENTS, chance.choice((0, 1, 2))), in_new_thread=True)

    async def steer(self, channel):
        working = [turn.agent for turn in channel.turns if turn.state == "active"]
        await self._post(channel, self._someone(), [self._chance.choice(working)], steer=True)

    async def post_to_webhook(self, channel):
        """Plays an outside program, which posts a few times in a row. The owner first gives it a webhook."""
        channel = channel.home
        if channel.name not in self._secrets:
            wakes = channel.secretary or self._chance.choice(sorted(channel.agents))
            spec = IncomingSpec(name=f"hook{self._chance.randrange(10**6)}", wakes=wakes)
            with suppress(ConnectionError, Refusal):
                self._secrets[channel.name] = (await self._ask(incoming.create_incoming, OWNER, channel.name, spec))[1]
        for _ in range(self._chance.randint(1, 4) if channel.name in self._secrets else 0):
            await self._try(incoming.receive, self._secrets[channel.name], self._record.word("post", channel.name))
            await asyncio.sleep(self._chance.about(0.1))

    async def review(self, channel):
        await self._forge.review(channel)

    async def label_issue(self, channel):
        await self._forge.label_issue(channel.home)

    async def decide(self, channel):
        card, kind = self._chance.choice(list(channel.cards.items()))
        if kind == "question" and self._chance.random() < 0.5:
            return await self._post(channel, self._someone(), [], answers=card)
        if kind == "question":
            return await self._try(approval_decisions.answer, OWNER, card, self._record.word("answer", channel.name))
        return await self._try(approval_decisions.decide, OWNER, card, accept=self._chance.random() < 0.8)

    async def go_on(self, channel):
        await self._try(continue_work, OWNER, channel.name)

    async def stop_channel(self, channel):
        await self._try(stop.stop, self._someone(), self._chance.choice((channel, channel.home)).name)

    async def stop_agent(self, channel):
        await self._try(stop.stop, self._someone(), channel.name, agent=self._chance.choice(AGENTS))

    async def stop_turn(self, channel):
        if recent := channel.turns[-6:]:
            await self._try(stop.stop, self._someone(), channel.name, turn_id=self._chance.choice(recent).id)

    async def restart(self, channel):
        await self._try(messages.restart_agent, self._someone(), channel.name, self._chance.choice(AGENTS))

    async def retry(self, channel):
        if self._chance.random() < 0.6:
            await self._try(retry_outage, OWNER, channel.name)
            return
        failed = [turn.id for turn in channel.turns if turn.state == "failed"]
        await self._try(retry_turn, OWNER, channel.name, self._chance.choice(failed))

    async def kill_job(self, channel):
        await self._try(job_reports.kill_job, self._someone(), channel.name, self._jobs_in(channel)[-1])

    async def change_roster(self, channel):
        roster = self._chance.sample(AGENTS, self._chance.randint(2, 3))
        await self._change(channel, agents=roster, secretary="a" if "a" in roster else roster[0])

    async def change_mode(self, channel):
        secretary = self._chance.choice(sorted(channel.agents))
        await self._change(channel, mode="open" if channel.secretary else "secretary", secretary=secretary)

    async def change_readers(self, channel):
        members = self._chance.choice(([], [MEMBER.handle], [MEMBER.handle], [MEMBER.handle, OUTSIDER.handle]))
        await self._change(channel, members=members, backstage=self._chance.choice(("owner", "members")))

    async def change_budget(self, channel):
        await self._change(channel, budget_tokens=None if channel.budget_tokens else self._chance.randint(1, 600))

    async def change_allowance(self, channel):
        await self._change(channel, max_unattended_turns=self._chance.choice(_ALLOWANCES))

    async def change_skill(self, channel):
        """Gives the channel a skill of its own, or changes it, which starts a new generation at each next turn."""
        name, about = channel.home.name, f"Version {self._chance.randrange(10**6)}"
        await self._try(create_skill, ADMIN, SkillSpec(name=name, description=about))
        await self._try(edit_skill, ADMIN, name, Edit({"description": about}))
        await self._change(channel, skills=[name])

    async def close(self, channel):
        await self._try(close_channel, OWNER, channel.home.name, "finished", "")

    async def resolve(self, channel):
        await self._try(close_channel, self._someone(), channel.name, "finished", "")

    async def redact(self, channel):
        channel = self._chance.choice((channel, channel.home))
        said = [it for it in self._record.messages.values() if (it.channel, it.author_kind) == (channel.name, "human")]
        if said:
            await self._try(redact_message, OWNER, channel.name, self._chance.choice(said[-3:]).id)

    async def edit(self, channel):
        name = self._chance.choice((channel, channel.home)).name
        if said := [it for it in self._record.messages.values() if (it.channel, it.author_kind) == (name, "human")]:
            message = self._chance.choice(said[-3:])
            author = next(each for each in (OWNER, MEMBER, ADMIN, OUTSIDER) if each.handle == message.author)
            text = f"@{self._chance.choice(AGENTS)} {self._record.word('edit', name)}"
            await self._try(edit_message, author, name, message.id, text)

    async def _post(self, channel, author, agents, **fields):
        """As the page does, it sends the same message under the same id until it has an answer."""
        word = self._record.word("message", channel.name)
        text = " ".join([*(f"@{agent}" for agent in agents), word])
        while True:
            try:
                posted, is_new = await self._ask(messages.post_message, author, channel.name, text, word, **fields)
            except ConnectionError:
                continue
            except Refusal:
                return
            if not is_new:
                self._chance.reach("a message is sent again")
            self._world.judge.tell("acknowledged", posted, text)
            return

    async def _change(self, channel, **changes):
        await self._try(update_channel, OWNER, channel.home.name, changes)

    async def _try(self, action, *args, **kwargs):
        with suppress(ConnectionError, Refusal):
            await self._ask(action, *args, **kwargs)

    async def _ask(self, action, *args, **kwargs):
        chance, servers = self._chance, self._world.servers
        await asyncio.sleep(chance.about(0.01 if any(each.is_listening for each in servers) else 0.2))
        answer = await chance.choice(servers).request(action, *args, **kwargs)
        if chance.strikes("a human's answer is lost"):
            raise ConnectionError
        return answer

    def _jobs_in(self, channel):
        return [job.id for job in self._record.jobs.values() if job.channel is channel and job.state == "running"]

    def _someone(self):
        return self._chance.weighted({OWNER: 10, MEMBER: 8, ADMIN: 1, OUTSIDER: 1})
