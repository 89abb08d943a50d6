"""A coding agent on a host whose disk is full."""

import errno
import os

import pytest

from orchestra.host.runners.acp import homes, sessions, setup
from support.fakes.fake_agent import do

pytestmark = pytest.mark.anyio


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


async def test_finished_work_is_not_run_again_because_its_session_cannot_be_noted(coder, monkeypatch):
    for module in (homes, sessions):
        monkeypatch.setattr(module, "write_whole", no_space)
    await coder.start()
    assert await coder.reply(["say", "Done."]) == "Done."
    assert (await coder.session())["prompts"][1:] == [do(["tell"])]


async def test_a_start_that_cannot_write_fails_the_turn_once_and_says_why(coder, monkeypatch):
    monkeypatch.setattr(setup.Setup, "keep_apart", no_space)
    await coder.start()
    ending = await coder.take(["say", "Done."])
    assert (ending.outcome, ending.cause) == (
        "failed",
        "its host cannot write to its data folder: No space left on device",
    )
