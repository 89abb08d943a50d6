"""What polls of a forge bring to the server. A poll repeats what earlier ones found, and may overlap with another."""

import asyncio
from collections import defaultdict

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.forges import issues, pull_requests
from orchestra.protocol.forges import FoundIssue, IssuesQuery, PullRequestEvent, PullRequestNews
from orchestra.protocol.remotes import Remote
from orchestra.store.tables import Channel, PullRequestWatch, Turn
from simulation.record import FORGE, LABEL, PROJECT

_URL = "https://forge.example/app"
_QUERY = IssuesQuery(remote=Remote(source=f"{_URL}.git", base="main"), label=LABEL, known={})


def start_watch(ctx, turn_id):
    """Stands for a push, since nothing here runs git."""
    turn = ctx.db.one(Turn, id=turn_id)
    with lock_channel(ctx, turn.channel_id) as locked:
        pull_requests.watch_pull_request(locked, turn, PROJECT)


class Forge:
    def __init__(self, world, attempt):
        """`attempt` sends an action to a server."""
        self._world, self._chance, self._record, self._try = world, world.chance, world.record, attempt
        # By channel: all that has happened to its pull request, and its labelled issues.
        self._events, self._issues = defaultdict(list), defaultdict(list)

    async def review(self, channel):
        if channel.name not in self._events or self._chance.random() < 0.2:
            await self._try(start_watch, self._chance.choice(channel.turns).id)
        for _ in range(self._chance.randint(1, 3)):
            word = self._record.word("review", channel.name)
            self._events[channel.name].append(PullRequestEvent(key=word, headline="A review", text=word))
            news = PullRequestNews(number=1, url=_URL, events=self._events[channel.name])
            if watch := self._world.store.reader().first(PullRequestWatch, channel_id=self._id_of(channel)):
                await self._poll(pull_requests.take_news, watch, news, FORGE)

    async def label_issue(self, channel):
        found = self._issues[channel.name]
        texts = {"title": "A fault", "body": self._record.word("issue", channel.name), "author": "a visitor"}
        label = {"updated_at": "now", "labelling": channel.name, "labelled_by": "a maintainer", "is_allowed": True}
        found.append(FoundIssue(number=len(found) + 1, url=_URL, **texts, **label))
        for issue in found[-2:]:
            await self._poll(issues.take_issue, self._id_of(channel), PROJECT, _QUERY, issue)

    async def _poll(self, action, *args):
        await asyncio.gather(*(self._try(action, *args) for _ in range(self._chance.choice((1, 1, 2)))))

    def _id_of(self, channel):
        return self._world.store.reader().one(Channel, name=channel.name).id
