"""The rules that every action runs under: the order of locks, and the rollback of a refused tool call."""

import pytest

from orchestra.actions.channels.channel_lock import lock_channel
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.tools import registry
from orchestra.core.errors import Conflict
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import Channel, EventRow, Message, Todo
from support.action_harness import ADA

pytestmark = pytest.mark.anyio


@pytest.fixture
def channel_ids(harness):
    harness.open("a")
    harness.do(create_channel, ADA, ChannelSpec(name="other", agents=[]))
    return [channel.id for channel in harness.rows(Channel)]


async def test_the_directory_cannot_be_locked_after_a_channel(harness, channel_ids):
    def action(ctx):
        with lock_channel(ctx, channel_ids[0]):
            ctx.lock_directory()

    with pytest.raises(AssertionError, match="before any channel"):
        await harness.actions.do(action)


async def test_only_the_holder_of_the_directory_may_lock_several_channels(harness, channel_ids):
    def action(ctx, *, with_directory):
        if with_directory:
            ctx.lock_directory()
        return [ctx.lock_channel_row(each).id for each in channel_ids]

    assert await harness.actions.do(action, with_directory=True) == channel_ids
    with pytest.raises(AssertionError, match="before several channels"):
        await harness.actions.do(action, with_directory=False)


def test_a_tool_that_refuses_after_it_has_written_leaves_only_its_error(harness, monkeypatch):
    add_todo = registry._HANDLERS["todo_add"]

    def writes_and_refuses(locked, turn, arguments):
        add_todo(locked, turn, arguments)
        locked.note("Half done.")
        raise Conflict("it is too late")

    harness.open("a").say("go")
    messages, events = harness.rows(Message), len(harness.rows(EventRow))
    monkeypatch.setitem(registry._HANDLERS, "todo_add", writes_and_refuses)
    result = harness.call("a", "todo_add", text="An item")
    assert (result.is_error, result.text) == (True, "Error: it is too late")
    assert (harness.rows(Todo), harness.rows(Message)) == ([], messages)
    assert [each.kind for each in harness.rows(EventRow)[events:]] == ["agent.tool_called"]
    harness.reply("a", "Gave up.")
    assert harness.replies() == ["Gave up."]
