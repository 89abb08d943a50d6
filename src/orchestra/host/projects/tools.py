"""Runs the tools that name a project."""

from orchestra.core.projects.remotes import branch_of
from orchestra.core.secrets.secret_search import SecretSearch
from orchestra.core.text.sizes import one_line
from orchestra.git.errors import GitFailed
from orchestra.git.github.addresses import compare_link, has_api
from orchestra.host.concurrency import preload
from orchestra.host.projects import clone
from orchestra.host.projects.checks import Checker
from orchestra.host.projects.paths import lock_on
from orchestra.host.projects.publish import PublishCall
from orchestra.host.runners.interface import TurnContext
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.history import ToolCall
from orchestra.protocol.host_tools import ProjectArguments, PublishArguments, RunChecksArguments
from orchestra.protocol.remotes import ProjectOrder


class ProjectTools:
    def __init__(self, checker: Checker) -> None:
        self._projects = {project.name: project for project in checker.order.projects}
        self._sandbox = checker.sandbox
        self._places = checker.places
        self._checker = checker
        self._branch = branch_of(checker.places.channel)

    async def run(self, call: ToolCall, arguments: ProjectArguments, turn: TurnContext) -> str:
        if (project := self._projects.get(arguments.project)) is None:
            names = ", ".join(self._projects) or "none"
            raise ToolFailed(f"There is no project {arguments.project[:70]!r} here. This channel has: {names}.")
        if has_api(project.remote):
            await preload("orchestra.host.projects.pull_request")
        if call.name == "pull_request":
            return await self._pull_request(project)
        if not clone.is_cloned(self._places, project.name):
            raise ToolFailed(f"{project.name}/ is no longer a checkout. It is cloned again before your next turn.")
        try:
            if isinstance(arguments, PublishArguments):
                return await self._publish(project, arguments, turn, call.id[:300])
            if isinstance(arguments, RunChecksArguments):
                return await self._checker.run_tool(project, on_base=arguments.on_base)
            return await self._fetch(project)
        except GitFailed as failure:
            raise ToolFailed(f"{call.name} failed: {failure}") from None
        except OSError as error:
            raise ToolFailed(f"{call.name} failed on the host: {error.strerror}") from None

    async def _publish(self, project: ProjectOrder, asked: PublishArguments, turn: TurnContext, call_id: str) -> str:
        search = SecretSearch(await self._checker.secrets.on_host())
        for name in ("title", "body", "reason"):
            if search.found_in([getattr(asked, name).encode(errors="replace")]):
                raise ToolFailed(f"Nothing was pushed: the {name} holds a secret. Leave that out.")
        # Mask here too, so that the forge gets the same text that the human approves.
        title, body, reason = map(self._checker.secrets.masker.whole, (asked.title, asked.body, asked.reason))
        words = (one_line(title, 256), body if body.strip() else "", reason.strip())
        publication = PublishCall(self._sandbox, self._places, project, turn, *words, self._checker)
        return await publication.run(call_id)

    async def _fetch(self, project: ProjectOrder) -> str:
        async with lock_on(self._places.workspace / project.name):
            fetched = await clone.refresh(self._sandbox, self._places, project)
            has_moved = await clone.catch_up(self._sandbox, self._places, project.name, fetched.base)
        ours = f"is at {fetched.branch[:8]}" if fetched.branch else "does not exist"
        then = (
            f"{project.name}/ had no work of its own, and now holds that base."
            if has_moved
            else "No other branch and no file has changed."
        )
        return f"origin/{project.remote.base} is at {fetched.base[:8]}, and origin/{self._branch} {ours}. {then}"

    async def _pull_request(self, project: ProjectOrder) -> str:
        if has_api(project.remote):
            from orchestra.host.projects import pull_request

            return await pull_request.read(project.remote, self._branch)
        if link := compare_link(project.remote, self._branch):
            raise ToolFailed(f"{project.name} has no token for GitHub's API. A human can look at {link}")
        raise ToolFailed(f"{project.name} is not on GitHub, so it has no pull request.")
