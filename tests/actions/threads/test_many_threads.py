"""What runs for each page or on a timer costs the same however many threads are idle.

The cost is the number of steps of SQLite's virtual machine, which grows with the rows read and never with the load.
"""

import pytest

from orchestra.actions import projects
from orchestra.actions.agents.deletion import delete_agent
from orchestra.actions.channels import close, messages
from orchestra.actions.context import ActionContext
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.turns import stop
from orchestra.orchestrator.loops import deadlines
from orchestra.queries.access import channel_access
from orchestra.queries.channels.channel_state import channel_state_of
from orchestra.queries.channels.sidebar import sidebar_of
from orchestra.queries.channels.timeline import open_at
from orchestra.queries.inbox.items import inbox_of
from orchestra.queries.streams.audience import reader_groups_of
from orchestra.queries.threads.board import channel_board, own_board
from orchestra.queries.threads.listing import threads_of
from orchestra.queries.threads.summaries import summaries_of
from orchestra.queries.turns.fallbacks import outage_failures
from orchestra.schemas.board import BoardQuery
from orchestra.schemas.projects import ProjectSpec
from orchestra.store.tables import Channel, Checkout, Project, Turn, Workspace
from support.action_harness import ADA, BOB, CHANNEL, HOST

pytestmark = pytest.mark.parametrize("new_settings", ["sqlite"], indirect=True)


def add_threads(ctx, count):
    ctx.lock_directory()
    for number in range(count):
        thread = messages.post_message(ctx, BOB, CHANNEL, f"Request {number}", in_new_thread=True)[0].thread
        messages.post_message(ctx, ADA, thread, "A reply")
        messages.mark_read(ctx, BOB, thread, 1000)
    for reader in (ADA, BOB):
        messages.mark_read(ctx, reader, CHANNEL, 10**6)


def cost(harness, query, by):
    """Returns the steps and the statements."""
    steps, statements = [], []

    def measured(db):
        driver = db.connection.connection.driver_connection
        query(db, access := channel_access(db, by, CHANNEL))
        driver.set_progress_handler(lambda: steps.append(1), 1)
        driver.set_trace_callback(statements.append)
        try:
            query(db, access)
        finally:
            driver.set_progress_handler(None, 1)
            driver.set_trace_callback(None)

    harness.actions.database.read_now(measured)
    return len(steps), len(statements)


def test_idle_threads_add_nothing_to_a_page_or_a_timer(harness):
    now = harness.now
    queries = {
        "sidebar": lambda db, at: sidebar_of(db, at.caller),
        "inbox": lambda db, at: (inbox_of(db, at.caller), outage_failures(db, at.caller, now)),
        "state": lambda db, at: channel_state_of(db, at, harness.actions.drafts, now, ()),
        "timeline": lambda db, at: open_at(db, at, None),
        "audience": lambda db, at: reader_groups_of(db, at.channel.id, []),
        "board": lambda db, at: channel_board(db, at, BoardQuery()),
        "own board": lambda db, at: own_board(db, at.caller, BoardQuery()),
        "unread board": lambda db, at: own_board(db, at.caller, BoardQuery(unread=True)),
        "unread in the channel": lambda db, at: channel_board(db, at, BoardQuery(unread=True)),
        "deadlines": lambda db, _: deadlines._look(db, now, now),
    }

    def costs():
        return {(name, by.handle): cost(harness, query, by) for name, query in queries.items() for by in (ADA, BOB)}

    harness.open("a", mention_only=True)
    harness.thread("@a unread", by=BOB).reply("a", "@you @ada which?")
    harness.thread("@a waiting", by=BOB).call("a", "ask_human", question="Which?")
    harness.do(add_threads, 60)
    few = costs()
    harness.do(add_threads, 100)
    # Reading one more row takes at least three steps.
    assert {key: (few[key], many) for key, many in costs().items() if many[0] > few[key][0] + 100} == {}


def add_finished_threads(ctx, count):
    """Each has had a turn and a workspace, which has been freed."""
    for _ in range(count):
        thread = messages.post_message(ctx, BOB, CHANNEL, "@a go", in_new_thread=True)[0].thread
        close.close_channel(ctx, BOB, thread, "finished", "")
        close.reopen_channel(ctx, BOB, thread)
        turn = ctx.db.one(Turn, channel_id=ctx.db.one(Channel, name=thread).id)
        ctx.db.insert(Checkout, channel_id=turn.channel_id, project="app", state="ready", turn_id=turn.id)
    ctx.db.delete(Workspace, host=HOST)


SPEC = ProjectSpec(name="app", source="/srv/app.git", base="main")
MOVED = SPEC.model_copy(update={"source": "/srv/new.git"})
CHANGES = {
    "stop": lambda ctx: stop.stop(ctx, ADA, CHANNEL),
    "close": lambda ctx: close.close_channel(ctx, ADA, CHANNEL, "finished", ""),
    "delete the channel": lambda ctx: delete_channel(ctx, ADA, CHANNEL),
    "delete an agent": lambda ctx: delete_agent(ctx, ADA, "a"),
    "move a project": lambda ctx: projects.save_project(ctx, ADA, MOVED, ctx.db.one(Project, name="app")),
}


def test_a_change_that_reaches_every_thread_locks_no_idle_one_by_itself(harness, monkeypatch):
    """Each visit takes several statements, and every other write waits for them all."""
    harness.do(projects.save_project, ADA, SPEC, None)
    harness.open("a", projects=["app"]).do(add_finished_threads, 3)
    visited, lock = set(), ActionContext.lock_channel_row
    monkeypatch.setattr(
        ActionContext, "lock_channel_row", lambda ctx, id: visited.add((row := lock(ctx, id)).name) or row
    )

    def undone(ctx, change):
        change(ctx)
        raise InterruptedError

    for name, change in CHANGES.items():
        with pytest.raises(InterruptedError):
            harness.do(undone, change)
        assert visited == {CHANNEL}, name


def test_a_page_of_summaries_takes_as_many_queries_as_one(harness):
    harness.open().do(add_threads, 10)
    threads = harness.read(lambda db, at: threads_of(db, at.channel.id))
    one, ten = (cost(harness, lambda db, at, n=n: summaries_of(db, at, threads[:n]), BOB)[1] for n in (1, 10))
    assert one == ten == 5
