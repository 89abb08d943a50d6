"""Checks agents' tool calls, and runs the tools that belong to the server."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from orchestra.actions.approvals.approval_requests import seek_answer, seek_approval, unheard_answer
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.tools import attach, channel, jobs, notes, people, skills, tasks
from orchestra.actions.tools.attachment_reading import file_to_read
from orchestra.actions.tools.channel import set_status
from orchestra.actions.tools.dispatch import dispatch, stop_dispatch
from orchestra.actions.tools.other_channels import read_channels
from orchestra.actions.tools.transcript import read_transcript
from orchestra.actions.tools.web_search import require_search_allowed
from orchestra.core import limits, mcp_tools
from orchestra.core.approvals.policy import Action, is_masked, mcp_action, needs_approval
from orchestra.core.erasure.copies import Passage
from orchestra.core.errors import Forbidden, Invalid, Refusal
from orchestra.core.monitors import UntilPattern
from orchestra.core.types import MASK
from orchestra.protocol.history import Attached
from orchestra.protocol.host_tools import (
    HOST_TOOLS,
    AttachArguments,
    AttachmentArguments,
    JobArguments,
    ProjectArguments,
    PublishArguments,
    ReadSkillArguments,
    ShellArguments,
    WebSearchArguments,
)
from orchestra.protocol.turns import CallReport
from orchestra.queries.directory import runner_of
from orchestra.queries.projects import projects_of
from orchestra.queries.turns.abilities import offered_tools
from orchestra.schemas.tool_arguments import MonitorArguments, QuestionArguments, TaskCloseArguments, WaitArguments
from orchestra.schemas.tools import allowed_tools
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import Card, Generation, Host, ToolUse, Turn
from orchestra.text.cards import MASKED_ARGUMENTS_ERROR, MASKED_COMMAND_ERROR, decision_text

# These tools need the directory lock, which must be taken before the channel's.
NEED_THE_DIRECTORY = ("task_create", "task_close", "read_channels")

_HANDLERS: dict[str, Callable[[LockedChannel, Turn, Any], Passage | str]] = {
    handler.__name__: handler
    for handler in (
        *(dispatch, stop_dispatch, read_transcript, set_status, people.people_list, channel.projects_list),
        read_channels,
        *(notes.todo_list, notes.todo_add, notes.todo_update, notes.todo_remove),
        *(notes.memory_search, notes.memory_save, notes.memory_delete, tasks.task_list, tasks.task_create),
        skills.propose_skill,
    )
}


@dataclass(frozen=True)
class FinishedCall:
    text: Passage | str
    is_error: bool = False
    # What is left to do once the result is recorded.
    then: Callable[[], None] | None = None


@dataclass(frozen=True)
class WaitForCard:
    card: int


@dataclass(frozen=True)
class WaitForJob:
    job: int
    seconds: float


@dataclass(frozen=True)
class RunOnHost:
    job_key: str | None = None
    attachment: Attached | None = None


Verdict = FinishedCall | WaitForCard | WaitForJob | RunOnHost


def run_tool(locked: LockedChannel, turn: Turn, use: ToolUse, report: CallReport) -> Verdict:
    """Checks a tool call, and runs it if it is the server's. A refusal undoes its writes and becomes its result.

    A call that waited passes through here again, and so is checked against the agent's current permissions.
    """
    try:
        with locked.savepoint():
            server = mcp_tools.server_of(use.name)
            if server and server in locked.agents[turn.agent].mcp_servers:
                return _check_mcp_call(locked, turn, use, server, report)
            return _run(locked, turn, use)
    except Refusal as refusal:
        return FinishedCall(f"Error: {refusal}", is_error=True)


def _run(locked: LockedChannel, turn: Turn, use: ToolUse) -> Verdict:
    agent = locked.agents[turn.agent]
    kind = runner_of(agent, turn.fallback)["kind"]
    tools = allowed_tools(locked.role(turn.agent), agent.permissions, kind, bool(locked.channel.projects))
    allowed = {tool.name: tool for tool in tools}
    if use.name not in allowed:
        raise Forbidden(f"you have no tool {use.name[:100]!r}. Yours are {_offered_names(locked, turn)}")
    match arguments := validated(allowed[use.name].arguments, _parse(use.arguments)):
        case ShellArguments() | MonitorArguments():
            return _with_approval(locked, turn, use, arguments)
        case AttachmentArguments():
            return RunOnHost(attachment=file_to_read(locked, turn, arguments.id))
        case JobArguments(action="read"):
            return RunOnHost(jobs.journal_of(locked, turn, arguments.id))
        case JobArguments(action="list"):
            return FinishedCall(jobs.list_jobs(locked, turn))
        case JobArguments():
            return FinishedCall(jobs.kill(locked, turn, arguments.id))
        case WaitArguments():
            waited = jobs.wait_for(locked, turn, use, arguments)
            return FinishedCall(waited) if isinstance(waited, str) else WaitForJob(arguments.id, waited)
        case AttachArguments(path=""):
            return FinishedCall(attach.pass_on_file(locked, turn, arguments.attachment))
        case AttachArguments():
            attach.require_workspace(locked, turn, kind)
        case ProjectArguments(project=project) if project not in locked.channel.projects:
            raise Invalid(f"there is no project {project[:70]!r} here. There are: {', '.join(locked.channel.projects)}")
        case PublishArguments():
            _require_no_secret(arguments)
        case QuestionArguments(question=question, options=options):
            if earlier := unheard_answer(locked, turn, question):
                skipped = "This was not asked, since an answer has come. Ask again if you need to."
                return FinishedCall(Passage.joined([skipped, earlier]))
            return _outcome(seek_answer(locked, turn, use.call_id, question, options))
        case ReadSkillArguments():
            text = skills.read_skill(locked, turn, use, arguments)
            return RunOnHost() if text is None else FinishedCall(text)
        case WebSearchArguments():
            require_search_allowed(locked, turn)
        case TaskCloseArguments() as closing:
            return FinishedCall(f"Closed as {closing.status}.", then=lambda: tasks.task_close(locked, turn, closing))
    return RunOnHost() if use.name in HOST_TOOLS else FinishedCall(_HANDLERS[use.name](locked, turn, arguments))


def _require_no_secret(asked: PublishArguments) -> None:
    """Refuses words in which a secret was masked. The host has them unmasked, and would send them to the forge."""
    if field := next((name for name in ("title", "body", "reason") if MASK in getattr(asked, name)), None):
        raise Invalid(f"nothing was pushed: the {field} holds a secret, or {MASK} in place of one. Leave that out")


def _offered_names(locked: LockedChannel, turn: Turn) -> str:
    agent, projects = locked.agents[turn.agent], projects_of(locked.db, locked.channel)
    generation = locked.db.one(Generation, id=turn.generation_id)
    host, has_skills = locked.db.one(Host, key=generation.host), bool(generation.skills)
    roster = locked.agents.values()
    tools = offered_tools(
        locked.db, agent, turn.role, turn.fallback, roster, projects, host, locked.channel, has_skills=has_skills
    )
    return ", ".join([*(tool.name for tool in tools), *(f"those that start with {it}__" for it in agent.mcp_servers)])


def _with_approval(
    locked: LockedChannel, turn: Turn, use: ToolUse, asked: ShellArguments | MonitorArguments
) -> Verdict:
    if isinstance(asked, MonitorArguments) and asked.url:
        action = Action("other", f"monitor {asked.url}", asked.url, [asked.url])
    else:
        action = Action("execute", use.name, asked.command or "")
    if MASK in action.text:
        raise Invalid(MASKED_COMMAND_ERROR)
    if isinstance(asked, MonitorArguments) and asked.until:
        UntilPattern(asked.until)
    if is_a_job := isinstance(asked, MonitorArguments) or asked.background:
        jobs.require_room_for_a_job(locked, turn)
    if (card := seek_approval(locked, turn, use.call_id, action)).state != "accepted":
        return _outcome(card)
    return FinishedCall(jobs.start(locked, turn, asked)) if is_a_job else RunOnHost()


def _check_mcp_call(locked: LockedChannel, turn: Turn, use: ToolUse, server: str, report: CallReport) -> Verdict:
    """Applies the agent's `tools` setting and approval rules to a call of an outside MCP server's tool."""
    agent, tool = locked.agents[turn.agent], report.mcp_tool
    if tool is None or not mcp_tools.is_offered(server, tool.name, agent.mcp_servers[server].get("tools")):
        raise Forbidden(f"you have no tool {use.name[:100]!r}. The MCP server {server} does not offer it to you")
    # The report has the arguments that the host will send. The record has them as the agent wrote them.
    action = mcp_action(mcp_tools.full_name(server, tool.name), mcp_tools.parse_arguments(report.call.arguments))
    if len(action.text) > limits.COMMAND_CHARS:
        raise Invalid(f"nobody can review a call of more than {limits.COMMAND_CHARS:,} characters. Split it up")
    if is_masked(action):
        raise Invalid(MASKED_ARGUMENTS_ERROR)
    if not needs_approval(action, agent.deny, is_read_only=tool.is_read_only):
        return RunOnHost()
    card = seek_approval(locked, turn, use.call_id, action)
    return RunOnHost() if card.state == "accepted" else _outcome(card)


def _outcome(card: Card) -> FinishedCall | WaitForCard:
    if card.state == "pending":
        return WaitForCard(card.id)
    return FinishedCall(decision_text(card), is_error=card.state != "accepted")


def _parse(arguments: str) -> object:
    try:
        return from_json(arguments.strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        raise Invalid(f"the arguments are not valid JSON: {error}") from None
