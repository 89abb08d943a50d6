"""What becomes of a channel's workspace and checkouts."""

from orchestra.actions.channels.channel_lock import entered, locked
from orchestra.actions.channels.locked_channel import Room
from orchestra.actions.context import Act
from orchestra.actions.hosts.host_selection import needs_workspace
from orchestra.actions.turns.generations import retire
from orchestra.actions.turns.host_reports import reported_turn
from orchestra.core.errors import Conflict, Invalid
from orchestra.core.people.permissions import Caller, require_admin, require_manager
from orchestra.core.projects.remotes import branch_of
from orchestra.core.text.sizes import one_line
from orchestra.protocol.projects import PublishedReport, SetupReport
from orchestra.protocol.turns import Ack
from orchestra.store.tables.directory import Host
from orchestra.store.tables.projects import Checkout, Workspace
from orchestra.store.tables.turns import Turn

_OUTPUT_CHARS = 8_000
_LEFT_LINES = 50


def report_setup(act: Act, host: str, report: SetupReport) -> Ack:
    with reported_turn(act, host, report) as reported:
        if reported and not reported.is_repeat and report.project in reported.room.channel.projects:
            room, turn = reported.room, reported.turn
            old = _checkout(room, turn, report.project)
            room.db.update(old, state=report.state, turn_id=turn.id, output=report.output[-_OUTPUT_CHARS:])
            room.emit("project.setup", project=report.project, state=report.state, agent=turn.agent, turn_id=turn.id)
            # A clone that fails takes its turn with it, and that has a note of its own.
            if report.state == "failed" and old.state != "cloning" and (old.state, old.turn_id) != ("failed", turn.id):
                last_line = one_line(report.output.strip().rpartition("\n")[2], 300)
                room.note(f"Setting up {report.project} failed: {last_line}", turn_id=turn.id)
        return Ack(go_on=bool(reported and reported.go_on))


def report_published(act: Act, host: str, report: PublishedReport) -> Ack:
    with reported_turn(act, host, report) as reported:
        if reported and not reported.is_repeat and report.project in reported.room.channel.projects:
            room, turn = reported.room, reported.turn
            old = _checkout(room, turn, report.project)
            link = report.pull_request or old.pull_request
            if (report.commit, link) == (old.published, old.pull_request):
                return Ack(go_on=reported.go_on)
            room.db.update(old, published=report.commit, pull_request=link)
            fields = {"project": report.project, "commit": report.commit, "pull_request": link}
            room.emit("project.published", lane="front", backstage=None, agent=turn.agent, turn_id=turn.id, **fields)
            pushed = f"@{turn.agent} pushed {report.commit[:8]} to {branch_of(room.channel.name)} of {report.project}."
            room.note(f"{pushed} Pull request: {link}" if link else pushed, turn_id=turn.id)
        return Ack(go_on=bool(reported and reported.go_on))


def move_workspace(act: Act, caller: Caller, channel: str, host_id: str | None) -> None:
    """No file moves. The new host clones each project again, from what the channel has published."""
    with entered(act, caller, channel) as room:
        require_admin(caller, "move a workspace")
        workspace = _workspace(room)
        users = [agent for agent in room.agents.values() if needs_workspace(room, agent)]
        if room.channel.status != "open" or not users:
            raise Conflict("no agent here needs the workspace now")
        others = [host for host in room.db.find(Host, name=users[0].host, connected=True) if host.key != workspace.host]
        if (host := next((host for host in others if host_id in (None, host.key.partition("/")[2])), None)) is None:
            which = f"with the id {host_id!r} " if host_id else ""
            raise Invalid(f"no other host named {users[0].host!r} {which}is online, so there is nowhere to move it")
        room.db.update(workspace, host=host.key, state="in_use", left=[])
        for agent in users:
            room.stirred[agent.handle] = None
            if generation := room.live_generation(agent.handle):
                retire(room, generation, "the workspace was moved")
        room.emit("workspace.placed", host=host.name, by=caller.handle)
        room.note(
            f"@{caller.handle} moved the workspace to '{host.name}'. What was not published stays on the old host."
        )


def discard_workspace(act: Act, caller: Caller, channel: str) -> None:
    with entered(act, caller, channel) as room:
        require_manager(caller, room.channel.owner, "discard the workspace")
        if room.channel.status == "open":
            raise Conflict("close the channel first")
        room.db.update(_workspace(room), state="discarding")
        room.emit("workspace.discarding", by=caller.handle)


def workspace_released(act: Act, channel_id: int, host: str, left: list[str]) -> None:
    """The channel may have been reopened while its host looked."""
    with locked(act, channel_id) as room:
        workspace = room.db.first(Workspace, channel_id=channel_id, host=host)
        if workspace is None or workspace.state == "in_use":
            return
        if not left:
            room.db.delete(Workspace, channel_id=channel_id)
            room.emit("workspace.freed")
        elif workspace.state == "releasing":
            room.db.update(workspace, state="kept", left=[one_line(line) for line in left[:_LEFT_LINES]])
            room.emit("workspace.kept")
            room.note("The workspace is kept, because it holds work that was not published.")


def _workspace(room: Room) -> Workspace:
    if workspace := room.db.first(Workspace, channel_id=room.id):
        return workspace
    raise Conflict("this channel has no workspace")


def _checkout(room: Room, turn: Turn, project: str) -> Checkout:
    key = {"channel_id": room.id, "project": project}
    return room.db.first(Checkout, **key) or room.db.insert(Checkout, **key, state="cloning", turn_id=turn.id)
