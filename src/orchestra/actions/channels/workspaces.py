"""Records the state of a channel's checkouts, and moves, discards and frees its workspace."""

from orchestra.actions.channels.channel_lock import lock_channel, lock_channel_as
from orchestra.actions.channels.locked_channel import LockedChannel
from orchestra.actions.context import ActionContext
from orchestra.actions.forges.pull_requests import watch_pull_request
from orchestra.actions.turns.generations import retire_agent
from orchestra.actions.turns.host_reports import reported_turn
from orchestra.actions.turns.wake import InputContent, queue_for_next_turn
from orchestra.core.errors import Conflict, Invalid
from orchestra.core.people.permissions import Caller, require_admin, require_manager
from orchestra.core.projects.remotes import branch_of
from orchestra.core.text.sizes import one_line
from orchestra.core.types import tool_lane_of
from orchestra.protocol.projects import PublishedReport, SetupReport
from orchestra.protocol.turns import Ack
from orchestra.queries.channels.ancestors import is_thread
from orchestra.queries.directory import needs_workspace
from orchestra.queries.idle_workspaces import idle_thread_ids
from orchestra.schemas import events
from orchestra.store.tables import Checkout, Host, RosterEntry, Turn, Workspace

_OUTPUT_CHARS = 8_000
_LEFT_LINES = 50


def report_setup(ctx: ActionContext, host: str, report: SetupReport) -> Ack:
    with reported_turn(ctx, host, report) as reported:
        if reported and not reported.is_repeat and report.project in reported.locked.channel.projects:
            locked, turn = reported.locked, reported.turn
            old = _checkout(locked, turn, report.project)
            locked.db.update(old, state=report.state, turn_id=turn.id, output=report.output[-_OUTPUT_CHARS:])
            event = events.ProjectSetup(project=report.project, state=report.state, agent=turn.agent, turn_id=turn.id)
            locked.emit(event)
            # A failed clone fails its turn, which posts a note of its own.
            if report.state == "failed" and old.state != "cloning" and (old.state, old.turn_id) != ("failed", turn.id):
                last_line = one_line(report.output.strip().rpartition("\n")[2], 300)
                # The output is from the workspace, which in Secretary mode is backstage.
                lane = tool_lane_of(turn.role)
                locked.note(f"Setting up {report.project} failed: {last_line}", lane=lane, turn_id=turn.id)
                if lane == "backstage":
                    locked.note(f"Setting up {report.project} failed. Its output is backstage.", turn_id=turn.id)
        return Ack(go_on=bool(reported and reported.go_on))


def report_published(ctx: ActionContext, host: str, report: PublishedReport) -> Ack:
    with reported_turn(ctx, host, report) as reported:
        if reported and not reported.is_repeat and report.project in reported.locked.channel.projects:
            locked, turn = reported.locked, reported.turn
            old = _checkout(locked, turn, report.project)
            link = report.pull_request or old.pull_request
            if (report.commit, link) == (old.published, old.pull_request):
                return Ack(go_on=reported.go_on)
            checkout = locked.db.update(old, published=report.commit, pull_request=link)
            watch_pull_request(locked, turn, report.project)
            if is_thread(locked.channel):
                is_open = locked.channel.status == "open"
                locked.db.update(
                    checkout, merge="published" if is_open else "paused", merging_pull_request=report.pull_request
                )
            event = events.ProjectPublished(
                project=report.project, commit=report.commit, pull_request=link, agent=turn.agent, turn_id=turn.id
            )
            locked.emit(event)
            branch = branch_of(locked.channel.name)
            pushed = f"@{turn.agent} pushed {report.commit[:8]} to {branch} of {report.project}."
            text = f"{pushed} Pull request: {link}" if link else pushed
            locked.post("system", "system", text, turn_id=turn.id, note="published", link=link)
        return Ack(go_on=bool(reported and reported.go_on))


def move_workspace(ctx: ActionContext, caller: Caller, channel: str, host_id: str | None) -> None:
    """Assigns a channel's workspace to another host.

    No file is copied. The new host clones each project again, from what the channel has published.
    """
    with lock_channel_as(ctx, caller, channel) as locked:
        require_admin(caller, "move a workspace")
        workspace = _workspace(locked)
        users = [agent for agent in locked.agents.values() if needs_workspace(agent, locked.channel)]
        if locked.channel.status != "open" or not users:
            raise Conflict("no agent here needs the workspace now")
        online = locked.db.find(Host, name=users[0].host, connected=True)
        others = [host for host in online if host.key != workspace.host]
        if not (named := [host for host in others if host_id in (None, host.host_id)]):
            which = f"with the id {host_id!r} " if host_id else ""
            raise Invalid(f"no other host named {users[0].host!r} {which}is online, so there is nowhere to move it")
        host = named[locked.id % len(named)]
        locked.db.update(workspace, host=host.key, state="in_use", left=[], used_at=None)
        for agent in users:
            locked.agents_to_start[agent.handle] = None
            retire_agent(locked, agent.handle, "the workspace was moved")
        locked.emit(events.WorkspacePlaced(host=host.name, by=caller.handle))
        locked.note(
            f"@{caller.handle} moved the workspace to '{host.name}'. What was not published stays on the old host."
        )


def discard_workspace(ctx: ActionContext, caller: Caller, channel: str) -> None:
    with lock_channel_as(ctx, caller, channel) as locked:
        require_manager(caller, locked.channel.owner, "discard the workspace")
        if locked.channel.status == "open":
            raise Conflict("resolve the thread first" if is_thread(locked.channel) else "close the channel first")
        locked.db.update(_workspace(locked), state="discarding")
        locked.emit(events.WorkspaceDiscarding(by=caller.handle))


def release_idle_workspace(ctx: ActionContext, thread_id: int) -> None:
    """Has a thread's workspace freed, if the thread is still idle. The thread stays open."""
    with lock_channel(ctx, thread_id) as locked:
        if idle_thread_ids(locked.db, locked.now, only=thread_id):
            locked.db.update(_workspace(locked), state="releasing", used_at=None)


def workspace_released(ctx: ActionContext, channel_id: int, host: str, left: list[str]) -> None:
    """Records that a host has freed a workspace, or has kept it because of the unpublished work in `left`.

    If the channel was reopened or used meanwhile, the workspace keeps its host.
    """
    with lock_channel(ctx, channel_id) as locked:
        workspace = locked.db.first(Workspace, channel_id=channel_id, host=host)
        if workspace and not left and is_thread(locked.channel):
            tell_agents(locked, _freed_notice(locked, workspace), about="your workspace")
        if workspace is None or workspace.state == "in_use":
            return
        if not left:
            locked.db.delete(Workspace, channel_id=channel_id)
            locked.emit(events.WorkspaceFreed())
        elif locked.channel.status == "open":
            # The idle thread is not examined again until it has been used or resolved.
            locked.db.update(workspace, state="in_use")
        elif workspace.state == "releasing":
            locked.db.update(workspace, state="kept", left=[one_line(line) for line in left[:_LEFT_LINES]])
            locked.emit(events.WorkspaceKept())
            locked.note("The workspace is kept, because it holds work that was not published.")


def tell_agents(locked: LockedChannel, text: str, *, about: str) -> None:
    """Gives a notice to the agents that have worked in a thread's workspace, with their next turns."""
    for entry in locked.db.find(RosterEntry, channel_id=locked.id):
        if (agent := locked.agents.get(entry.agent)) and needs_workspace(agent, locked.channel):
            queue_for_next_turn(locked, entry.agent, "notice", InputContent("system", text=text, about=about))


def _freed_notice(locked: LockedChannel, workspace: Workspace) -> str:
    lost = "A human discarded it, with all that was not published" if workspace.state == "discarding" else ""
    text = f"This thread's workspace was deleted and made anew. {lost or 'It held no unpublished work'}."
    if locked.channel.projects:
        text += (
            f" Each project is cloned and set up again: from {branch_of(locked.channel.name)} if that was published"
            " and the remote still has it, and otherwise from the newest base. Look before you rely on earlier changes."
        )
    return f"{text} Whatever you installed or configured yourself is gone."


def _workspace(locked: LockedChannel) -> Workspace:
    if workspace := locked.db.first(Workspace, channel_id=locked.id):
        return workspace
    raise Conflict("this channel has no workspace")


def _checkout(locked: LockedChannel, turn: Turn, project: str) -> Checkout:
    key = {"channel_id": locked.id, "project": project}
    return locked.db.first(Checkout, **key) or locked.db.insert(Checkout, **key, state="cloning", turn_id=turn.id)
