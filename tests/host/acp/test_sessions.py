import json
import shutil

import pytest

from orchestra.protocol.history import Prompt
from support.agent_session import require_sandbox
from support.coding_link import CodingLink
from support.fakes.fake_agent import do
from support.fakes.fake_server import PREAMBLE

pytestmark = pytest.mark.anyio


async def test_a_session_outlives_its_generation_and_its_host(server, tmp_path):
    require_sandbox()
    coder = CodingLink(server, tmp_path / "data")
    for _ in range(2):
        async with coder.hosted():
            await coder.start(preset="claude")
            told = await coder.session()
    assert (coder.events, coder.notes, told["mode"]) == (["new", "close", "load", "close"], [], "default")
    assert told["prompts"][1] == do(["tell"])


async def test_the_preamble_is_a_system_prompt_or_else_opens_the_first_prompt(coder):
    await coder.start("--system-prompt")
    told = await coder.session()
    assert (told["opened"]["systemPrompt"]["content"][0]["text"], told["prompts"]) == (PREAMBLE, [do(["tell"])])
    await coder.start(channel="other")
    await coder.session()
    assert [PREAMBLE in prompt for prompt in (await coder.session())["prompts"]] == [True, False]


async def test_a_new_roster_keeps_the_session_which_hears_once_of_what_changed(coder):
    await coder.start("--system-prompt", preamble="Rules.\n\nHere: ada.\n\nPersona.\n\nBob owns it.")
    await coder.session()
    await coder.start("--system-prompt", preamble="Rules.\n\nHere: ada, cy.\n\nPersona.")
    await coder.session()
    _, second, third = (await coder.session())["prompts"]
    assert "now read:\n\nHere: ada, cy.\n\nThese parts of your instructions no longer hold:\n\nBob owns it." in second
    assert ("Rules." in second, third, coder.notes) == (False, do(["tell"]), [])


@pytest.mark.parametrize("why", ["another key", "its files are gone", "it cannot load"])
async def test_a_session_that_cannot_be_kept_is_seeded_and_the_channel_is_told_once(coder, why):
    await coder.start()
    await coder.reply(["shell", "echo $((6 * 7))"], saying="What is six times seven?")
    if why == "its files are gone":
        shutil.rmtree(coder.data / "coding-agents/coder/home/.claude")
    await coder.start(*["--no-load"] * (why == "it cannot load"), key="new" if why == "another key" else "key")
    await coder.session()
    seed, second = (await coder.session())["prompts"]
    assert all(text in seed for text in (PREAMBLE, "six times seven", ">\n42\n</you"))
    assert second == do(["tell"])
    assert ["new one" in note for note in coder.notes] == [True]


async def test_a_session_that_is_ahead_of_the_history_is_not_loaded(server, tmp_path):
    require_sandbox()
    for _ in range(2):
        async with CodingLink(server, tmp_path / "data").hosted() as coder:
            server.heard.clear()
            await coder.start()
            assert len((await coder.session())["prompts"]) == 1


async def test_a_replay_has_the_request_itself(coder):
    await coder.start()
    await coder.take(["die_once"], ["tell"], saying="Fix the build.")
    await coder.start()
    await coder.wake("You were restarted.", replay=True)
    replay = json.loads((await coder.outcome()).response.text)["prompts"][-1]
    assert replay.index("Fix the build.") < replay.index("You were restarted.")


async def test_a_session_hears_of_the_turns_that_it_missed_and_of_no_others(coder):
    await coder.start()
    await coder.reply(["shell", "echo $((6 * 7))"], saying="Heard.")
    coder.turn += 1
    coder.remember(Prompt(text="Missed."))
    prompt = (await coder.session())["prompts"][-1]
    assert [text in prompt for text in ("Missed.", "Heard.", "\n42\n")] == [True, False, False]


async def test_a_seed_is_bounded_and_keeps_the_newest_turns(coder):
    for coder.turn in range(1, 40):
        coder.remember(Prompt(text=f"Turn {coder.turn}. " + "word " * 1000))
    await coder.start()
    [seed] = (await coder.session())["prompts"]
    assert [text in seed for text in ("Turn 39.", "Turn 1.", "left out")] == [True, False, True]


async def test_channels_share_the_sign_in_and_no_conversation_and_agents_share_neither(coder):
    look = ["shell", "grep -rhos 'secret-[a-z]*' ~ /run | sort -u"]
    await coder.start(preset="claude", preamble="secret-preamble")
    assert "secret-talk" in await coder.reply(["shell", "echo secret-login > ~/signed-in"], look, saying="secret-talk")
    await coder.start(preset="claude", channel="other")
    assert (await coder.reply(look)).split() == ["secret-", "secret-login"]
    await coder.start(preset="claude", channel="other", agent="second")
    assert "secret-login" not in await coder.reply(look)


@pytest.mark.parametrize("preset", ["gemini", "opencode"])
async def test_a_preamble_file_belongs_to_one_channel(coder, preset):
    look = ["shell", "grep -rhos 'of-[a-z][a-z]*' ~ /run/coding-agent | sort -u"]
    for channel in ("dev", "other"):
        await coder.start(preset=preset, channel=channel, preamble=f"of-{channel}")
        assert await coder.reply(["shell", "rm -r ~/.claude"], look) == f"of-{channel}"


async def test_a_link_in_the_home_is_not_followed_on_the_host(coder, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    await coder.start()
    await coder.reply(["shell", f"ln -s {outside} ~/.codex"])
    await coder.start(preset="codex")
    assert "must be a plain folder" in (await coder.take()).cause
    assert list(outside.iterdir()) == []
