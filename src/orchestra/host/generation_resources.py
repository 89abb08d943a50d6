"""The resources of one generation on its host: a workspace, programs, tools and a token."""

import asyncio
import secrets
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydantic import ValidationError

from orchestra.core.network.search import admits_search
from orchestra.core.projects.workspaces import can_write
from orchestra.core.secrets.secret_masking import SecretMasker
from orchestra.core.secrets.secret_values import passwords_in, secrets_among, secrets_of_project
from orchestra.core.skills.files import VARIABLE as SKILLS_VARIABLE
from orchestra.git.credentials import spellings
from orchestra.host import generation_folders
from orchestra.host.attachments import Attachments
from orchestra.host.concurrency import to_the_end
from orchestra.host.context_folder import ContextFolder
from orchestra.host.generation_folders import GenerationFolder
from orchestra.host.jobs.journal import read_for_agent
from orchestra.host.link import ServerLink
from orchestra.host.projects.checks import Checker, checks_note
from orchestra.host.projects.known_secrets import KnownSecrets
from orchestra.host.projects.paths import ChannelPaths
from orchestra.host.projects.prepare import Preparation
from orchestra.host.projects.program_environment import surround
from orchestra.host.projects.tools import ProjectTools
from orchestra.host.proxy.agent_network import AgentNetwork
from orchestra.host.proxy.program_connections import NetworkUse
from orchestra.host.proxy.workspace_network import WorkspaceNetworks
from orchestra.host.reply_files import ReplyFileSender
from orchestra.host.runners.interface import TurnContext
from orchestra.host.sandbox.environment import PROXIES, configured, from_host
from orchestra.host.sandbox.launch import WORKSPACE, Bind, CannotStart, Launch, NoSandbox, Streams
from orchestra.host.sandbox.process import Process
from orchestra.host.sandbox.spawn import Sandbox
from orchestra.host.skills.repositories import RepositorySkills
from orchestra.host.skills.stored import StoredSkills
from orchestra.host.tools import launcher
from orchestra.host.tools.agent_command import TOKEN_VARIABLE, URL_VARIABLE
from orchestra.host.tools.endpoint import McpEndpoint
from orchestra.host.tools.external_servers import ExternalMcpServers
from orchestra.host.tools.file_search import list_files, search_files
from orchestra.host.tools.files import Files
from orchestra.host.tools.reading import Reader, view_image
from orchestra.host.tools.results import ToolFailed, ToolOutcome
from orchestra.host.tools.safe_paths import locate
from orchestra.host.tools.shell import see_through, shell_program
from orchestra.host.web.fetch import WebPages
from orchestra.host.web.search import WebSearch
from orchestra.protocol import host_tools
from orchestra.protocol.history import Attached, ToolCall
from orchestra.protocol.host_tools import HOST_TOOLS
from orchestra.protocol.jobs import OutputQuery
from orchestra.protocol.programs import Program
from orchestra.protocol.turns import FoundLink, McpTool, StartGeneration, ToolOffer

CONTEXT = "/run/orchestra/context"
PROGRAMS = "/run/orchestra/bin"


def configured_secrets(order: StartGeneration) -> list[str]:
    programs = [program for program in (order.runner, *order.mcp_servers.values()) if isinstance(program, Program)]
    found = [secret for program in programs for secret in secrets_among(configured(program))]
    found += [secret for server in order.mcp_servers.values() for secret in secrets_among(server.headers)]
    for project in order.projects:
        found += [*spellings(project.remote), *secrets_of_project(project.env)]
    return found + [password for address in from_host(PROXIES).values() for password in passwords_in(address)]


class GenerationResources:
    """Starts a generation's programs and runs its tools. Creating one does no I/O."""

    def __init__(
        self,
        order: StartGeneration,
        sandbox: Sandbox,
        endpoint: McpEndpoint,
        networks: WorkspaceNetworks,
        link: ServerLink,
    ) -> None:
        self.sandbox = sandbox
        self.data = sandbox.data
        self._places = ChannelPaths(self.data, order.channel)
        self.workspace = self._places.workspace
        self.workspace_inside = sandbox.inside(self.workspace, WORKSPACE)
        self.folder = GenerationFolder(self.data / generation_folders.ROOT, order)
        self._home = self.data / "shell-homes" / order.channel / order.agent
        self.attachments = Attachments(order, self.workspace, self.workspace_inside, link)
        self._reader = Reader(self.attachments)
        self._order = order
        self._endpoint = endpoint
        self._link = link
        # The token starts with "_" because streaming holds back any ending that could begin a secret, and a letter
        # would often end a word.
        self._token = f"_{secrets.token_urlsafe(32)}"
        self.masker = SecretMasker([self._token, *configured_secrets(order)])
        self._reply_files = ReplyFileSender(order, self.workspace, self.workspace_inside, link, self.masker)
        self._context = ContextFolder(self.folder.path, order, link)
        self._network = AgentNetwork(order, sandbox, networks, link, self.masker, self.folder.path)
        self._outside = ExternalMcpServers(order, self._network, link, self.data / "mcp-homes", self.masker)
        self._preparation = Preparation(order, sandbox, self._network, self._places, self.masker)
        self._stored_skills = StoredSkills(order, self.data, link)
        self._repository_skills = RepositorySkills(order, self._places, self.workspace_inside)
        self._pages = WebPages(self._network, self.masker)
        self._search = WebSearch(order.runner)
        self.may_search = admits_search([order.network, *(project.network for project in order.projects)])
        self._turn: TurnContext | None = None
        self._noted: set[str] = set()
        self.listed: Sequence[ToolOffer] | None = None

    @property
    def tools(self) -> Sequence[ToolOffer]:
        """The tools that the agent is offered.

        Those of external MCP servers are included from the first turn's start, and may change at any time.
        """
        for_skills = [self._order.skill_tool] if self._order.skill_tool and self._repository_skills.found else []
        return [*self._order.tools, *for_skills, *self._outside.tools]

    @property
    def unavailable(self) -> str:
        """A note to the agent on the MCP servers and mounts that have failed, and on set-up and checks."""
        writes = can_write(self._order.runner.kind, [tool.name for tool in self._order.tools])
        checks = [checks_note(each, self.masker) for each in self._order.projects if writes and each.checks]
        return "\n".join([*self._outside.troubles, *self._preparation.notes, *checks, *self._stored_skills.troubles])

    @property
    def instructions(self) -> list[str]:
        """Paragraphs for any agent's preamble: its projects' skills, and what MCP servers say about their tools."""
        skills = self._repository_skills.guide
        return [*([self.masker.whole(skills)] if skills else []), *self._outside.instructions]

    def take_news(self) -> str:
        """Returns what has changed on the projects' remotes, to follow this turn's prompt. It is given once."""
        return self._preparation.news.take()

    def mcp_tool(self, name: str) -> McpTool | None:
        """Returns the external server's tool that the agent is offered under a name, or None if there is none."""
        server = self._outside.server_of(name)
        return server.offered.get(name) if server else None

    def guides(self) -> list[str]:
        """Returns what a model's preamble gains on the host: projects' AGENTS.md, and `instructions`."""
        return [*self._preparation.guides(), *self.instructions]

    def endpoint(self) -> tuple[str, dict[str, str]]:
        """Registers this generation with the MCP endpoint, and returns the URL and headers for its calls."""
        return self._endpoint.admit(self._token, self), {"Authorization": f"Bearer {self._token}"}

    def in_workspace(self, path: str) -> bool:
        """Returns whether a path, as a sandboxed program writes it, is in the workspace once its links are followed.

        The agent's skills count too where the sandbox keeps them read-only, so that opening one needs no card.
        """
        if self.sandbox.state == "on" and self._stored_skills.holds(path):
            return True
        return locate(self.workspace, self.workspace_inside, path) is not None

    async def spawn(
        self,
        command: Sequence[str],
        *,
        home: Path,
        env: Mapping[str, str] | None = None,
        binds: Sequence[Bind] = (),
        streams: Streams = "pipes",
        line_bytes: int = 64 * 1024,
        operands: Sequence[str] = (),
        keeps_home: bool = True,
        use: NetworkUse | None = None,
    ) -> Process:
        """Starts a program in the workspace, with the context folder and `orchestra agent`."""
        self.sandbox.require()
        try:
            programs = Bind(launcher.install(self.data), PROGRAMS)
        except OSError as error:
            raise CannotStart(f"the host cannot write to its data folder: {error.strerror}") from None
        ours, binds = {URL_VARIABLE: self.endpoint()[0], TOKEN_VARIABLE: self._token}, [*binds, programs]
        if await self._context.open():
            ours["ORCHESTRA_CONTEXT"] = self.sandbox.inside(self._context.path, CONTEXT)
            binds.append(Bind(self._context.path, CONTEXT))
        if skills := self._stored_skills.bind:
            ours[SKILLS_VARIABLE] = self.sandbox.inside(skills.source, skills.target)
            binds.append(skills)
        path = [self.sandbox.inside(programs.source, programs.target)]
        env = {**(env or {}), **ours}
        launch = Launch(command, home, self.workspace, env, binds, path, streams, line_bytes, operands)
        if projects := self._order.projects:
            where = (self.sandbox, self._places, self._order.agent)
            launch = await asyncio.to_thread(surround, launch, projects, *where, keeps_home=keeps_home)
        return await self._network.spawn(launch, replace(use or NetworkUse(), tools=self._endpoint.destination))

    async def spawn_as_shell(
        self,
        command: Sequence[str],
        operands: Sequence[str],
        use: NetworkUse,
        *,
        env: Mapping[str, str] | None = None,
        binds: Sequence[Bind] = (),
    ) -> Process:
        """Starts a program with the home and the environment of the `shell` tool."""
        return await self.spawn(
            command,
            home=self._home,
            env=env,
            binds=binds,
            streams="output",
            operands=operands,
            keeps_home=False,
            use=use,
        )

    @asynccontextmanager
    async def serving(self, turn: TurnContext) -> AsyncIterator[None]:
        """Prepares MCP servers, checkouts and attachments, and routes MCP calls and cards to this turn meanwhile."""
        with self._network.during(turn):
            await self._prepare(turn)
            self._turn = turn
            try:
                async with self._outside.reconnecting():
                    yield
            finally:
                self._turn = None
                self._reader.forget()

    async def _prepare(self, turn: TurnContext) -> None:
        self._outside.start()
        await self._preparation.run(turn)
        await self._prepare_skills(turn)
        await self._outside.settled(turn)
        await self.attachments.deliver(turn)
        await self._context.refresh()

    async def _prepare_skills(self, turn: TurnContext) -> None:
        await self._stored_skills.prepare(turn)
        if self._order.projects:
            await self._repository_skills.scan(self._preparation.folders)
            for fault in self._repository_skills.faults:
                await self._note_once(turn, f"has to do without {fault}.")

    async def call(self, name: str, arguments: str) -> ToolOutcome:
        """Makes a tool call that came through the MCP endpoint. The server checks it like any other."""
        if (turn := self._turn) is None:
            return ToolOutcome("Tools can be called only during a turn, and you have none now.", is_error=True)
        call = ToolCall(id=uuid.uuid4().hex, name=name, arguments=arguments)
        calling = asyncio.create_task(turn.call(call))
        try:
            await asyncio.wait([calling])
        finally:
            calling.cancel()
            await asyncio.wait([calling])
        if calling.cancelled():
            return ToolOutcome("The turn ended before this call did.", is_error=True)
        images = self.attachments.of_tools.take(turn.wake.turn, call.id)
        return ToolOutcome(calling.result().text, calling.result().is_error, images)

    async def midturn_inputs(self) -> str:
        """Takes the job results to append to an MCP call's result. A model gets them after its own calls instead."""
        if self._turn is None or self._order.runner.kind != "acp":
            return ""
        return await self._turn.midturn_inputs(steering=False)

    async def run(self, call: ToolCall, turn: TurnContext) -> ToolOutcome:
        """Runs a call that the server has committed and allowed. Its images stay in `attachments.of_tools`."""
        return await self.attachments.of_tools.keep(await self._run(call, turn), turn, call.id)

    async def _run(self, call: ToolCall, turn: TurnContext) -> ToolOutcome:
        try:
            if self._outside.server_of(call.name):
                return await self._outside.call(call, turn)
            if call.name not in HOST_TOOLS:
                raise ToolFailed(f"This host has no tool {call.name}.")
            arguments = HOST_TOOLS[call.name].model_validate_json(call.arguments)
            if isinstance(arguments, host_tools.WebFetchArguments):
                return await self._pages.read(arguments)
            if isinstance(arguments, host_tools.WebSearchArguments):
                return await self._search.run(arguments.query, turn)
            self.sandbox.require()
            if isinstance(arguments, host_tools.ProjectArguments):
                known = KnownSecrets(self._link, self._order, self.masker, [self._token])
                tools = ProjectTools(Checker(self._order, self.sandbox, self._network, self._places, known))
                return ToolOutcome(await tools.run(call, arguments, turn, self._preparation.folders))
            if isinstance(arguments, host_tools.AttachArguments):
                return ToolOutcome(await self._reply_files.attach(arguments.path, turn))
            return await self._run_own(arguments)
        except NoSandbox as refusal:
            await self._note_once(turn, f"cannot work with commands or files: {refusal}")
            told = "Nothing ran, because your host has no sandbox. The channel has been told."
            return ToolOutcome(told, is_error=True)
        except (ToolFailed, CannotStart) as failure:
            return ToolOutcome(str(failure), is_error=True)
        except ValidationError as error:
            faults = (": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors())
            return ToolOutcome(f"Bad arguments. {'; '.join(faults)}", is_error=True)

    async def attach_linked(self, texts: Sequence[str], turn: TurnContext) -> list[FoundLink]:
        """Sends the server the workspace files that a reply links to, and returns what its links lead to."""
        return await self._reply_files.attach_linked(texts, turn)

    async def read_job(self, key: str, arguments: host_tools.JobArguments) -> ToolOutcome:
        """Reads a job's output for the agent. The server has already checked that the agent may read it."""
        return read_for_agent(self.data, OutputQuery(key=key, stream=arguments.stream, offset=arguments.offset))

    async def read_attachment(self, file: Attached, call: ToolCall, turn: TurnContext) -> ToolOutcome:
        """Reads a file that the server has found the agent may read. It needs no sandbox and no workspace."""
        outcome = await self._reader.read_attachment(
            file, host_tools.AttachmentArguments.model_validate_json(call.arguments)
        )
        return await self.attachments.of_tools.keep(outcome, turn, call.id)

    async def aclose(self) -> None:
        self._endpoint.dismiss(self._token)
        await to_the_end(self._close())

    async def _close(self) -> None:
        await asyncio.gather(self._context.aclose(), self._outside.aclose(), self._search.aclose())

    async def _run_own(self, arguments: host_tools.Arguments) -> ToolOutcome:
        files = Files(self.workspace, self.workspace_inside, self.sandbox.account)
        match arguments:
            case host_tools.ShellArguments():
                process = await self.spawn_as_shell(shell_program(), [arguments.command], use := NetworkUse())
                return await see_through(process, arguments.timeout_s, self.masker, use.waits)
            case host_tools.SearchArguments():
                return ToolOutcome(await search_files(self.sandbox, self.workspace, self._home, arguments, self.masker))
            case host_tools.ReadSkillArguments():
                return await self._repository_skills.read(arguments)
            case host_tools.ListArguments():
                work = partial(list_files, self.workspace, self.workspace_inside, arguments)
            case host_tools.ReadArguments():
                return ToolOutcome(await self._reader.read_file(files, arguments))
            case host_tools.ImageArguments():
                return await view_image(files, arguments.path)
            case host_tools.WriteArguments():
                work = partial(files.write, arguments)
            case host_tools.EditArguments():
                work = partial(files.edit, arguments)
            case _:
                raise TypeError(f"nothing runs {type(arguments).__name__}")
        # A thread cannot be cancelled, so wait for it: its write must not land after the turn has ended.
        return ToolOutcome(await to_the_end(asyncio.to_thread(work)))

    async def _note_once(self, turn: TurnContext, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            await turn.note(text)
