import asyncio

import pytest

from orchestra.host.proxy.approval_waits import ApprovalWaits, Clearance

pytestmark = pytest.mark.anyio


async def test_a_time_limit_stands_still_while_a_card_waits_and_then_runs_on():
    waits, was_approved = ApprovalWaits(), False
    waits.track("a.example", card := asyncio.create_task(asyncio.sleep(0.05, Clearance(was_asked=True))), lambda: True)
    with pytest.raises(TimeoutError):
        async with waits.timeout(0.001):
            was_approved = not (await asyncio.shield(card)).refusal
            await asyncio.Event().wait()
    assert was_approved and await waits.missed() == []
