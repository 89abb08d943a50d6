"""A connection can be lost between a commit and its answer."""

import asyncio
from concurrent.futures import Future

import pytest

from orchestra.actions.channels.messages import post_message
from orchestra.live.notifier import orders_for
from support.action_harness import ADA, CHANNEL, HOST


@pytest.mark.anyio
async def test_a_host_is_ordered_although_the_answer_to_the_commit_was_lost(harness, monkeypatch):
    actions = harness.open("a").actions
    write = actions.database.write

    def write_and_lose_the_answer(change):
        write(change).result()
        (lost := Future()).set_exception(ConnectionError())
        return lost

    monkeypatch.setattr(actions.database, "write", write_and_lose_the_answer)
    with actions.notifier.listen(orders_for(HOST)) as listener:
        with pytest.raises(ConnectionError):
            await actions.do(post_message, ADA, CHANNEL, "@a go")
        notifications = await asyncio.wait_for(listener.wait(), 60)
    assert [notification.detail for notification in notifications] == [harness.turn("a").generation_id]
