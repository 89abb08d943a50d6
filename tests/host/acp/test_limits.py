import pytest

from orchestra.core.resource_limits import Limits
from orchestra.host.limits import enforcement

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def small_defaults(monkeypatch):
    monkeypatch.setattr(enforcement, "default_limits", lambda _: Limits(100, 30, 100))


async def test_a_coding_agent_is_told_which_limit_ended_its_command(coder):
    await coder.start()
    reply = await coder.reply(["shell", "for i in $(seq 40); do sleep 600 & done; wait"])
    assert "limit of 30 processes" in reply
    assert coder.events == ["new"]


async def test_a_coding_agent_that_a_limit_ends_fails_its_turn_and_says_why(coder):
    await coder.start()
    end = await coder.take(["hold", 200])
    assert end.outcome == "failed" and "memory limit of 100 MB" in end.cause
