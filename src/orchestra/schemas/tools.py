"""The agents' tools: what each is called, what it takes, and who is offered it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema

from orchestra.core.projects.workspaces import can_write, uses_workspace
from orchestra.core.types import Permission, Role
from orchestra.protocol.host_tools import HOST_TOOLS, Arguments, JobArguments
from orchestra.protocol.turns import ToolOffer
from orchestra.schemas import tool_arguments as takes

# What a tool works on. It is offered only where that exists.
Subject = Literal["crew", "tasks", "projects", "workspace", "forge", "channels", "skills", "search", "checks"]

# A model seldom writes more than this in one argument.
_LONG_CHARS = 2_000
_OBVIOUS = {"minLength": 1, "minItems": 1, "minimum": 1, "exclusiveMinimum": 0}


class _Terse(GenerateJsonSchema):
    """Generates compact JSON schemas for tools, because every model request pays for their tokens.

    It omits titles, which repeat the names, and null types, since leaving a value out means the same. It also omits
    the bounds that a model would hardly cross. The server still checks them, and its refusal names the bound.
    """

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        return {
            keyword: value
            for keyword, value in super().generate_inner(schema).items()
            if (keyword, value) not in _OBVIOUS.items() and not (keyword == "maxLength" and value > _LONG_CHARS)
        }

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return super().default_schema(schema) if schema.get("default") else self.generate_inner(schema["schema"])


@dataclass(frozen=True)
class Circumstances:
    """What a channel and its host have, that some tools are of no use without."""

    has_crew: bool = True
    # Whether any of the channel's agents may open tasks.
    has_tasks: bool = True
    has_sandbox: bool = True
    # Whether a project is on a forge and has a credential.
    has_forge: bool = True
    reads_channels: bool = False
    # Whether the agent has a stored skill. A host offers the tool itself for those in a checkout.
    has_skills: bool = False
    # Whether the agent's provider has a web search, and its network lists allow one.
    has_search: bool = True
    # Whether a project has checks.
    has_checks: bool = False


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments] = takes.NoArguments
    needs: Permission | None = None
    roles: tuple[Role, ...] = ("peer", "secretary", "crew")
    # Coding agents bring file tools of their own.
    for_coding_agents: bool = True
    # With `and`, the tool also needs the channel to have projects. With `or`, projects replace the permission.
    projects: Literal["and", "or"] | None = None
    works_on: Subject | None = None
    # An argument to leave out of the offer.
    omits: str = ""

    @cached_property
    def offer(self) -> ToolOffer:
        parameters = self.arguments.model_json_schema(schema_generator=_Terse)
        del parameters["title"]
        # The argument class's docstring is for developers, so it is not sent to the model.
        parameters.pop("description", None)
        # A model is told of an unknown argument if it ever invents one.
        parameters.pop("additionalProperties", None)
        parameters["properties"].pop(self.omits, None)
        return ToolOffer(name=self.name, description=self.description, parameters=parameters)


def _crew_tool(name: str, description: str, arguments: type[Arguments]) -> Tool:
    return Tool(name, description, arguments, roles=("secretary",), works_on="crew")


def _shell_tool(name: str, description: str, arguments: type[Arguments]) -> Tool:
    return Tool(name, description, arguments, "shell", works_on="workspace")


def _file_tool(name: str, description: str, projects: Literal["or"] | None = None) -> Tool:
    return replace(_shell_tool(name, description, HOST_TOOLS[name]), for_coding_agents=False, projects=projects)


def _project_tool(name: str, description: str, needs: Permission | None = None, on: Subject = "workspace") -> Tool:
    return Tool(name, description, HOST_TOOLS[name], needs, projects="and", works_on=on)


READ_SKILL = Tool("read_skill", "Read one of your skills.", HOST_TOOLS["read_skill"], works_on="skills")

TOOLS = (
    _crew_tool(
        "dispatch",
        "Give crew agents a task. Each one's report wakes you later.",
        takes.DispatchArguments,
    ),
    _crew_tool("stop_dispatch", "Stop a dispatch that is no longer wanted.", takes.StopDispatchArguments),
    Tool(
        "read_transcript", "Read messages here, newest last. A query also searches threads.", takes.TranscriptArguments
    ),
    Tool(
        "read_channels",
        "Read the team's other channels that the owner has opened to you, with their threads.",
        takes.OtherChannelsArguments,
        works_on="channels",
    ),
    Tool("attach_file", "Add a file to your reply.", HOST_TOOLS["attach_file"]),
    Tool("set_status", "Show a short line beside your name about what you are doing.", takes.StatusArguments),
    Tool(
        "ask_human",
        "Ask the humans what you cannot go on without, and wait for the answer.",
        takes.QuestionArguments,
        roles=("peer", "secretary"),
    ),
    Tool("read_attachment", "Read an attached file.", HOST_TOOLS["read_attachment"]),
    Tool("people_list", "List the humans, agents and open threads, with their progress."),
    Tool("projects_list", "List this channel's projects.", works_on="projects"),
    Tool("task_list", "List the tasks that were opened from this channel.", works_on="tasks"),
    Tool("todo_list", "Show the punch list."),
    Tool("todo_add", "Add an item to the punch list.", takes.TodoAddArguments),
    Tool("todo_update", "Tick, untick or reword an item.", takes.TodoUpdateArguments),
    Tool("todo_remove", "Remove an item.", takes.IdArguments),
    Tool("memory_search", "Search your notes from earlier work.", takes.MemorySearchArguments, "memory.read"),
    Tool(
        "memory_save", "Keep a note for later work, also in other channels.", takes.MemorySaveArguments, "memory.write"
    ),
    Tool("memory_delete", "Delete a note that is wrong or out of date.", takes.IdArguments, "memory.write"),
    READ_SKILL,
    Tool(
        "propose_skill",
        "Propose a new skill, or a change to one of yours, for an admin to accept. Calls for one skill add up.",
        takes.ProposeSkillArguments,
        "skills.propose",
    ),
    Tool("task_create", "Open a new channel for a separate piece of work.", takes.TaskCreateArguments, "tasks.create"),
    Tool("task_close", "Close this channel or thread, ending all work.", takes.TaskCloseArguments, "tasks.close"),
    _shell_tool("shell", "Run a bash command in the workspace, and get its output and exit code.", HOST_TOOLS["shell"]),
    _shell_tool("job", "List your jobs and monitors, read one's output, or kill one.", JobArguments),
    _shell_tool("wait_for_job", "Wait for a job or monitor to end, and get its result.", takes.WaitArguments),
    _shell_tool(
        "monitor",
        "Watch a command's lines or a WebSocket's frames in the background, and be told of them.",
        takes.MonitorArguments,
    ),
    _file_tool("read_file", "Read a text, PDF or Office file in the workspace.", "or"),
    _file_tool("view_image", "Look at an image in the workspace.", "or"),
    _file_tool("list_files", "List the files in and below a folder of the workspace.", "or"),
    _file_tool("search_files", "Find the lines that match a pattern, in and below a folder of the workspace.", "or"),
    _file_tool("write_file", "Create or replace a file in the workspace."),
    _file_tool("edit_file", "Replace exact text in a file in the workspace."),
    _project_tool(
        "project_fetch", "Bring a project's origin/ branches up to date. Git itself cannot reach the remote."
    ),
    _project_tool("project_diff", "Read what one ref adds to another: by default, the channel's branch to its base."),
    _project_tool("run_checks", "Run a project's checks on the newest commit, as publish does.", on="checks"),
    _project_tool("publish", "Push the channel's branch, and open or update its pull request.", "publish"),
    _project_tool("pull_request", "Read the checks, reviews and comments of the channel's pull request.", on="forge"),
    _project_tool("pull_request_comment", "Comment on that pull request, or answer a comment.", "publish", "forge"),
    Tool("web_fetch", "Read a web page, or a document at a URL, as text.", HOST_TOOLS["web_fetch"], "web"),
    Tool(
        "web_search",
        "Search the web, and get a summary with its sources. Put nothing private in the query.",
        HOST_TOOLS["web_search"],
        "web",
        for_coding_agents=False,
        works_on="search",
    ),
)


def allowed_tools(role: Role, permissions: Collection[str], runner_kind: str, has_projects: bool) -> tuple[Tool, ...]:
    """Returns the tools that an agent may call, which the server enforces. Not all of them are offered."""
    return _allowed_tools(role, frozenset(permissions), runner_kind, has_projects)


def tools_for(
    role: Role,
    permissions: Collection[str] = (),
    runner_kind: str = "model",
    has_projects: bool = False,
    here: Circumstances | None = None,
) -> tuple[Tool, ...]:
    """Returns the tools to offer an agent: those that it may call, less those that can do nothing in its channel."""
    here = here or Circumstances(has_tasks="tasks.create" in permissions)
    return _tools_for(role, frozenset(permissions), runner_kind, has_projects, here)


@cache
def _allowed_tools(role: Role, permissions: frozenset[str], runner_kind: str, has_projects: bool) -> tuple[Tool, ...]:
    return tuple(
        tool
        for tool in TOOLS
        if role in tool.roles
        and (tool.needs is None or tool.needs in permissions or (tool.projects == "or" and has_projects))
        and (tool.projects != "and" or has_projects)
        and (tool.for_coding_agents or runner_kind != "acp")
        # Checks run the repository's code, which an agent that only reads has no need to do.
        and (tool.works_on != "checks" or "publish" in permissions or can_write(runner_kind, permissions))
    )


@cache
def _tools_for(
    role: Role, permissions: frozenset[str], runner_kind: str, has_projects: bool, here: Circumstances
) -> tuple[Tool, ...]:
    is_there: dict[Subject | None, bool] = {
        None: True,
        "crew": here.has_crew,
        "tasks": here.has_tasks,
        "projects": has_projects,
        "workspace": here.has_sandbox,
        "forge": here.has_forge,
        "channels": here.reads_channels,
        "skills": here.has_skills,
        "search": here.has_search,
        "checks": here.has_checks and here.has_sandbox,
    }
    allowed = _allowed_tools(role, permissions, runner_kind, has_projects)
    has_files = here.has_sandbox and uses_workspace(runner_kind, permissions, has_projects=has_projects)
    # A peer can read only the front lane.
    omitted = {"read_transcript": "lane" if role == "peer" else "", "attach_file": "" if has_files else "path"}
    omitted["publish"] = "" if here.has_checks else "reason"
    return tuple(
        replace(tool, omits=omitted[tool.name]) if omitted.get(tool.name) else tool
        for tool in allowed
        if is_there[tool.works_on]
    )
