"""The agents' tools: what each is called, what it takes, and who is offered it."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema

from orchestra.core.types import Permission, Role
from orchestra.protocol.host_tools import HOST_TOOLS, Arguments, JobArguments
from orchestra.protocol.turns import ToolOffer
from orchestra.schemas import tool_arguments as takes


class _Terse(GenerateJsonSchema):
    """Generates compact JSON schemas for tools, because every model request pays for their tokens.

    It omits titles, which repeat the names, and null types, since leaving a value out means the same.
    """

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> dict[str, Any]:
        return super().default_schema(schema) if schema.get("default") else self.generate_inner(schema["schema"])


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

    @cached_property
    def offer(self) -> ToolOffer:
        parameters = self.arguments.model_json_schema(schema_generator=_Terse)
        del parameters["title"]
        # The argument class's docstring is for developers, so it is not sent to the model.
        parameters.pop("description", None)
        return ToolOffer(name=self.name, description=self.description, parameters=parameters)


def _file_tool(name: str, description: str, projects: Literal["or"] | None = None) -> Tool:
    return Tool(name, description, HOST_TOOLS[name], "shell", for_coding_agents=False, projects=projects)


def _project_tool(name: str, description: str, needs: Permission | None = None) -> Tool:
    return Tool(name, description, HOST_TOOLS[name], needs, projects="and")


TOOLS = (
    Tool(
        "dispatch",
        "Give crew agents a task. Returns at once; each one's report wakes you later.",
        takes.DispatchArguments,
        roles=("secretary",),
    ),
    Tool("read_transcript", "Read or search this channel's messages, newest last.", takes.TranscriptArguments),
    Tool("set_status", "Show a short line beside your name about what you are doing.", takes.StatusArguments),
    Tool(
        "ask_human",
        "Ask the humans something that you cannot go on without, and wait for the answer.",
        takes.QuestionArguments,
        roles=("peer", "secretary"),
    ),
    Tool("people_list", "List this channel's humans and agents."),
    Tool("projects_list", "List this channel's projects."),
    Tool("task_list", "List the tasks that were opened from this channel."),
    Tool("todo_list", "Show the channel's punch list."),
    Tool("todo_add", "Add an item to the punch list.", takes.TodoAddArguments),
    Tool("todo_update", "Tick, untick or reword an item.", takes.TodoUpdateArguments),
    Tool("todo_remove", "Remove an item.", takes.IdArguments),
    Tool("memory_search", "Search your notes from earlier work.", takes.MemorySearchArguments, "memory.read"),
    Tool(
        "memory_save", "Keep a note for later work, also in other channels.", takes.MemorySaveArguments, "memory.write"
    ),
    Tool("memory_delete", "Delete a note that is wrong or out of date.", takes.IdArguments, "memory.write"),
    Tool("task_create", "Open a new channel for a separate piece of work.", takes.TaskCreateArguments, "tasks.create"),
    Tool("task_close", "Close this channel, which ends everyone's work.", takes.TaskCloseArguments, "tasks.close"),
    Tool(
        "shell", "Run a bash command in the workspace, and get its output and exit code.", HOST_TOOLS["shell"], "shell"
    ),
    Tool("job", "List your jobs and monitors, read one's output, or kill one.", JobArguments, "shell"),
    Tool("wait_for_job", "Wait for a job or monitor to end, and get its result.", takes.WaitArguments, "shell"),
    Tool(
        "monitor",
        "Watch a command's lines or a WebSocket's frames in the background, and be told of them.",
        takes.MonitorArguments,
        "shell",
    ),
    _file_tool("read_file", "Read a text file in the workspace.", "or"),
    _file_tool("list_files", "List the files in and below a folder of the workspace.", "or"),
    _file_tool("search_files", "Find the lines that match a pattern, in and below a folder of the workspace.", "or"),
    _file_tool("write_file", "Create or replace a file in the workspace."),
    _file_tool("edit_file", "Replace exact text in a file in the workspace."),
    _project_tool(
        "project_fetch", "Bring a project's origin/ branches up to date. Git itself cannot reach the remote."
    ),
    _project_tool("publish", "Push the channel's branch, and on GitHub open or update its pull request.", "publish"),
    _project_tool("pull_request", "Read the checks, reviews and comments of the channel's pull request."),
)


def tools_for(
    role: Role, permissions: Collection[str] = (), runner_kind: str = "model", has_projects: bool = False
) -> tuple[Tool, ...]:
    return _tools_for(role, frozenset(permissions), runner_kind, has_projects)


@cache
def _tools_for(role: Role, permissions: frozenset[str], runner_kind: str, has_projects: bool) -> tuple[Tool, ...]:
    return tuple(
        tool
        for tool in TOOLS
        if role in tool.roles
        and (tool.needs is None or tool.needs in permissions or (tool.projects == "or" and has_projects))
        and (tool.projects != "and" or has_projects)
        and (tool.for_coding_agents or runner_kind != "acp")
    )
