"""The `pull_request_comment` tool. Import it only on first use, because it loads an HTTP client."""

from orchestra.core.projects.crew_comments import CrewComment
from orchestra.core.projects.remotes import branch_of
from orchestra.core.text.sizes import one_line
from orchestra.git.forges.client import ForgeFailed
from orchestra.git.forges.connection import connect
from orchestra.git.forges.interface import Comment, Forge, PullRequest
from orchestra.host.projects.paths import ChannelPaths, lock_on
from orchestra.host.projects.pull_request import required
from orchestra.host.runners.interface import TurnContext
from orchestra.host.tools.results import ToolFailed
from orchestra.protocol.remotes import ProjectOrder
from orchestra.protocol.tool_calls import Permission

_TOOL = "pull_request_comment"


class _AlreadyPosted(Exception):
    pass


async def post(places: ChannelPaths, project: ProjectOrder, new: CrewComment, turn: TurnContext, call_id: str) -> str:
    """Posts a comment once it is approved. The result quotes nothing that others wrote."""
    try:
        async with connect(project.remote) as forge:
            pull = await required(forge, branch_of(places.channel))
            to = await _place(forge, pull, new)
        decision = await turn.ask(call_id, _request(project.name, pull, to, new.body))
        if not decision.accepted:
            raise ToolFailed(f"Nothing was posted. {decision.text}".strip())
        # Look again, since another call may have posted it while the card waited.
        async with lock_on(places.records / f"{project.name}.comments"), connect(project.remote) as forge:
            await forge.reply(pull.number, await _place(forge, pull, new), new.marked)
    except _AlreadyPosted:
        return "Not posted again: it has these words already, or your answer from before this turn was restarted."
    except ForgeFailed as failure:
        raise ToolFailed(f"The comment failed: {failure}. The same call again will not post it twice.") from None
    return f"Posted on {pull.url}"


async def _place(forge: Forge, pull: PullRequest, new: CrewComment) -> Comment | None:
    """Returns the comment to answer, after checking that the new one is not there yet."""
    comments = await forge.comments(pull.number)
    if new.is_among(each.body for each in comments.items):
        raise _AlreadyPosted
    if comments.gaps:
        raise ToolFailed(f"Nothing was posted, since it may be there already. {' '.join(comments.gaps)}")
    to = next((each for each in comments.items if each.id == new.reply_to), None)
    if new.reply_to and to is None:
        raise ToolFailed(f"There is no comment {new.reply_to[:70]!r}. `pull_request` shows each id in brackets.")
    return to


def _request(project: str, pull: PullRequest, to: Comment | None, body: str) -> Permission:
    """The agent's words come last, where they cannot pass for the host's. A grant covers one project."""
    head = f"Answer {one_line(to.author or 'a deleted account', 100)} ({to.id})" if to else "Comment"
    action = f"{head} on {pull.url}\n\n{body}"
    return Permission(effect="comment", tool=f"{_TOOL} in {project}", action=action, hints=[_TOOL])
