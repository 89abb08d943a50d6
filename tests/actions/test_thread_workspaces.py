"""Threads' workspaces: where they are, when they are freed, and what a change of their project does."""

import pytest

from orchestra.actions import projects
from orchestra.actions.channels import close, workspaces
from orchestra.actions.hosts import connections, move_crew
from orchestra.actions.turns import deadlines
from orchestra.core.errors import Conflict
from orchestra.core.projects.workspaces import IDLE_THREAD_SECONDS
from orchestra.protocol.projects import PublishedReport
from orchestra.queries.directory import hosts
from orchestra.queries.idle_workspaces import idle_thread_ids
from orchestra.queries.projects import workspace_view
from orchestra.schemas.projects import ProjectSpec
from orchestra.store.tables import Agent, Channel, Checkout, Generation, Project, Workspace
from support.action_harness import ADA, BOB, HOST

SPEC = ProjectSpec(name="app", source="/srv/app.git", base="main")


@pytest.fixture
def thread(harness):
    harness.do(projects.save_project, ADA, SPEC, None)
    harness.agent("a", permissions=["shell"])
    return harness.open("a", made="a", projects=["app"]).thread("@a go")


def id_of(thread):
    return thread.rows(Channel, name=thread.channel)[0].id


def after_a_day(harness):
    """Lets a day pass, and does what the server's loops do. Returns the threads that they find idle."""
    harness.wait(IDLE_THREAD_SECONDS)
    now = harness.actions.clock()
    for generation in harness.rows(Generation, retired_at=None):
        harness.do(deadlines.retire_idle, generation.channel_id, generation.id, now)
    for thread_id in (idle := harness.actions.database.read_now(idle_thread_ids, now)):
        harness.do(workspaces.release_idle_workspace, thread_id)
    return idle


def released(thread, *left):
    thread.do(workspaces.workspace_released, id_of(thread), HOST, list(left))
    return thread.read(workspace_view).state


def test_only_an_idle_threads_workspace_is_freed_and_its_agent_is_told_when_it_is_back(harness, thread):
    harness.say("@a work here too")
    harness.inside("room").finish()
    assert after_a_day(harness) == []
    thread.finish()
    assert after_a_day(harness) == [id_of(thread)] and released(thread) is None
    thread.say("@a more")
    assert thread.read(workspace_view).state == "in_use"
    assert f"from orchestra/{thread.channel} if that was published" in thread.history("a")


def test_an_idle_workspace_with_work_is_kept_quietly_and_examined_once_for_each_use(harness, thread):
    thread.finish()
    after_a_day(harness)
    assert (released(thread, "app/ has a stash"), thread.notes, after_a_day(harness)) == ("in_use", [], [])
    thread.say("@a more")
    thread.finish()
    assert after_a_day(harness) == [id_of(thread)] and "workspace was deleted" not in thread.history("a")


def test_a_message_takes_back_a_workspace_that_is_about_to_be_freed(harness, thread):
    thread.finish()
    after_a_day(harness)
    thread.say("@a more")
    assert (thread.working, released(thread)) == (["a"], "in_use")


def test_a_reopened_threads_workspace_is_freed_when_it_is_idle_again(harness, thread):
    thread.finish()
    harness.do(close.close_channel, BOB, thread.channel, "finished", "")
    harness.do(close.reopen_channel, BOB, thread.channel)
    assert after_a_day(harness) == [id_of(thread)]


def test_threads_spread_over_a_pool_and_hosts_list_their_workspaces(harness, thread):
    harness.do(connections.host_arrived, "local", "two", "boot", ())
    names = [thread.channel, *(harness.thread("@a go").channel for _ in range(2))]
    held = [host.workspaces for host in harness.actions.database.read_now(hosts)]
    assert all(held) and sorted(name for each in held for name in each) == sorted(names)


def test_a_crew_moves_with_its_open_threads(harness, thread):
    resolved, other = harness.thread("@a go"), harness.thread("@a go")
    harness.do(close.close_channel, BOB, resolved.channel, "finished", "")
    harness.do(connections.host_arrived, "box", "one", "boot", ())

    def move(ctx):
        ctx.lock_directory()
        agent = ctx.db.update(ctx.db.one(Agent, handle="a"), host="box")
        return move_crew.move_crew(ctx, ADA, move_crew.crew_of(ctx.db, agent), "box")

    [consequence] = harness.do(move)
    assert "each open thread of #room" in consequence.text
    assert [each.host for each in harness.rows(Workspace)] == ["box/one", HOST, "box/one"]
    assert [each.host for each in harness.rows(Generation, retired_at=None)] == ["box/one"] * 2
    assert thread.working == other.working == ["a"]


def test_closing_a_channel_leaves_an_idle_thread_as_it_leaves_an_active_one(harness, thread):
    def asks_after_publishing(each):
        report = PublishedReport(**each.about(each.turn("a")), project="app", commit="a" * 40, pull_request=None)
        each.do(workspaces.report_published, HOST, report)
        each.reply("a", "@you shall I go on?")

    asks_after_publishing(thread)
    thread.restart("a")
    asks_after_publishing(active := harness.thread("@a go"))
    assert [each.channel_id for each in harness.rows(Generation, retired_at=None)] == [id_of(active)]
    harness.do(close.close_channel, ADA, "room", "canceled", "")
    for each in (thread, active):
        [row], [event] = harness.rows(Channel, name=each.channel), each.events("channel.closed")
        assert (row.status, row.unanswered, event["by"], event["status"]) == ("canceled", None, "ada", "canceled")
    assert [each.state for each in harness.rows(Workspace)] == ["releasing"] * 2
    assert [each.merge for each in harness.rows(Checkout)] == ["paused"] * 2
    harness.do(close.reopen_channel, ADA, "room")
    assert thread.say("Yes.").woke == ["a"]
    assert [each.merge for each in harness.rows(Checkout)] == ["reopened", "paused"]


def test_a_changed_project_restarts_threads_and_is_deleted_only_after_their_workspaces(harness, thread):
    harness.do(projects.save_project, ADA, SPEC.model_copy(update={"source": "/srv/new.git"}), *harness.rows(Project))
    assert thread.turn("a").attempt == 2 and "address has changed" in thread.notes[0]
    harness.do(close.close_channel, ADA, "room", "finished", "")
    with pytest.raises(Conflict, match=f"in use in #{thread.channel}"):
        harness.do(projects.delete_project, ADA, "app")
    released(thread)
    harness.do(projects.delete_project, ADA, "app")
    assert [channel.projects for channel in harness.rows(Channel)] == [[], []]
