"""Runs the tools that name a project."""

from orchestra.core.projects.crew_comments import CrewComment
from orchestra.core.projects.remotes import branch_of
from orchestra.core.text.sizes import one_line
from orchestra.git.errors import GitFailed
from orchestra.git.forges.addresses import compare_link, has_api
from orchestra.host.concurrency import preload
from orchestra.host.projects import clone, fetch
from orchestra.host.projects.checkout import entered
from orchestra.host.projects.checks import Checker
from orchestra.host.projects.diff import read_diff
from orchestra.host.projects.publish import PublishCall
from orchestra.host.runners.interface import TurnContext
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.history import ToolCall
from orchestra.protocol.host_tools import (
    CommentArguments,
    DiffArguments,
    FetchArguments,
    ProjectArguments,
    PublishArguments,
    PullRequestArguments,
    RunChecksArguments,
)
from orchestra.protocol.remotes import ProjectOrder


class ProjectTools:
    def __init__(self, checker: Checker) -> None:
        self._projects = {project.name: project for project in checker.order.projects}
        self._sandbox = checker.sandbox
        self._places = checker.places
        self._checker, self._masker = checker, checker.secrets.masker
        self._branch = branch_of(checker.places.channel)

    async def run(self, call: ToolCall, arguments: ProjectArguments, turn: TurnContext, folders: dict[str, str]) -> str:
        """`folders` has the folder in which the agent works on each project."""
        if (project := self._projects.get(arguments.project)) is None:
            names = ", ".join(self._projects) or "none"
            raise ToolFailed(f"There is no project {arguments.project[:70]!r} here. This channel has: {names}.")
        if has_api(project.remote):
            await preload("orchestra.host.projects.pull_request_comment")
        if isinstance(arguments, PullRequestArguments | CommentArguments):
            return await self._pull_request(project, arguments, turn, call.id[:300])
        if not clone.is_cloned(self._places, project.name):
            raise ToolFailed(f"{project.name}/ is no longer a checkout. It is cloned again before your next turn.")
        try:
            if isinstance(arguments, PublishArguments):
                return await self._publish(project, arguments, turn, call.id[:300])
            if isinstance(arguments, RunChecksArguments):
                return await self._checker.run_tool(project, on_base=arguments.on_base)
            where, folder = (self._sandbox, self._places, project), folders[project.name]
            if isinstance(arguments, DiffArguments):
                async with entered(self._sandbox, self._places.workspace, folder) as checkout:
                    return await read_diff(checkout, self._places.channel, project, arguments, self._masker)
            ref = arguments.ref if isinstance(arguments, FetchArguments) else ""
            return (ref and await fetch.fetch_ref(*where, ref)) or await fetch.fetch_base(*where, folder)
        except GitFailed as failure:
            raise ToolFailed(f"{call.name} failed: {failure}") from None
        except OSError as error:
            raise ToolFailed(f"{call.name} failed on the host: {error.strerror}") from None

    async def _publish(self, project: ProjectOrder, asked: PublishArguments, turn: TurnContext, call_id: str) -> str:
        for name in ("title", "body", "reason"):
            if await self._checker.secrets.are_in(getattr(asked, name)):
                raise ToolFailed(f"Nothing was pushed: the {name} holds a secret. Leave that out.")
        # Mask here too, so that the forge gets the same text that the human approves.
        title, body, reason = map(self._masker.whole, (asked.title, asked.body, asked.reason))
        words = (one_line(title, 256), body if body.strip() else "", reason.strip())
        publication = PublishCall(self._sandbox, self._places, project, turn, *words, self._checker)
        return await publication.run(call_id)

    async def _pull_request(
        self, project: ProjectOrder, asked: PullRequestArguments | CommentArguments, turn: TurnContext, call_id: str
    ) -> str:
        if has_api(project.remote):
            from orchestra.host.projects import pull_request, pull_request_comment

            if isinstance(asked, PullRequestArguments):
                return await pull_request.read(project.remote, self._branch, asked.check, self._masker.whole)
            if await self._checker.secrets.are_in(asked.body):
                raise ToolFailed("Nothing was posted: the body holds a secret. Leave that out.")
            body, wake = self._masker.whole(asked.body), turn.wake
            new = CrewComment(body=body, reply_to=asked.reply_to, turn=wake.turn, attempt=wake.attempt)
            return await pull_request_comment.post(self._places, project, new, turn, call_id)
        if link := compare_link(project.remote, self._branch):
            raise ToolFailed(f"{project.name} has no token for its forge's API. A human can look at {link}")
        raise ToolFailed(f"{project.name} has no forge set, so it has no pull request.")
