"""A real host with a project, whose agents a test plays."""

import itertools
from contextlib import asynccontextmanager, closing

from orchestra.protocol import projects as p
from orchestra.protocol import tool_calls, turns
from orchestra.protocol.remotes import ProjectOrder, Remote
from support.agent_session import seating
from support.fakes.fake_server import script, until
from support.fakes.git_server import TOKEN, GitServer, Origin
from support.fakes.github_api import GitHubApi

BRANCH = "orchestra/dev"
FIX = "cd app && echo forty-two > answer.txt && git commit -qam Fix"
SHELL = [turns.ToolOffer(name="shell", description="Runs a command.", parameters={})]


async def heard(roster_entry):
    """Waits for the reports that a host posts without waiting for their answers."""
    await until(lambda: not roster_entry.turn.waiting)


class Site:
    def __init__(self, server, roster_entry, data, origin, remote, github):
        self.server, self.data, self.origin, self.remote, self.github = server, data, origin, remote, github
        self.workspace = data / "workspaces" / "dev"
        self._seat, self._numbers, self._seats = roster_entry, itertools.count(1000), []

    def project(self, *, on_github=False, credential=TOKEN, base="main", source=None, **fields):
        api = self.github.url if on_github else None
        remote = Remote(source=source or self.remote.source, base=base, credential=credential, forge_api=api)
        return ProjectOrder(name="app", remote=remote, **fields)

    async def agent(self, handle="coder", channel="dev", checkouts="shared", tools=SHELL, **project):
        """With its turn in flight."""
        order = {"agent": handle, "channel": channel, "checkouts": checkouts, "tools": tools}
        self._seats.append(roster_entry := await self._seat(projects=[self.project(**project)], **order))
        await heard(roster_entry)
        return roster_entry

    async def start(self, **project):
        """A generation without a turn. Returns its id."""
        number = next(self._numbers)
        await self.server.start(script("unused"), generation=number, projects=[self.project(**project)], tools=SHELL)
        return number

    @property
    def states(self):
        return [report.state for report in self.server.all(p.SETUP)]

    @property
    def notes(self):
        return [report.text for report in self.server.all(tool_calls.NOTE)]

    @property
    def cards(self):
        return [report.request.action for report in self.server.all(tool_calls.ASK)]

    @property
    def published(self):
        return [(report.commit, report.pull_request) for report in self.server.all(p.PUBLISHED)]

    async def changes(self, published=None, source=None, **fields):
        checkout = p.CheckoutRef(project="app", source=source or self.remote.source, base="main", published=published)
        return await self.server.peer.call(p.CHANGES, p.ChangesQuery(channel="dev", checkout=checkout, **fields))

    async def release(self, *, discard=False, retire=True, source=None):
        for roster_entry in self._seats if retire else ():
            await self.server.retire(roster_entry.generation)
        order = p.ReleaseWorkspace(
            channel="dev",
            checkouts=[p.CheckoutRef(project="app", source=source or self.remote.source, base="main")],
            discard=discard,
        )
        return (await self.server.peer.call(p.RELEASE, order)).left


@asynccontextmanager
async def project_site(server, folder):
    origin, data = Origin(folder / "remotes"), folder / "data"
    with closing(GitServer(folder / "remotes")) as remote, closing(GitHubApi(origin)) as github:
        async with seating(server, data) as roster_entry:
            yield Site(server, roster_entry, data, origin, remote, github)
