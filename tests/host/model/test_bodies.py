"""A request made from kept bytes is, byte for byte, the one that the libraries write from the whole history."""

import json
import random
from contextlib import aclosing

import pytest

from orchestra.host.runners.model import message_conversion
from orchestra.host.runners.model.bodies import _Written
from orchestra.host.runners.model.endpoint import ModelQuery, connect
from orchestra.protocol.history import Prompt, Response, ToolResult
from orchestra.protocol.runners import ModelRunner
from support.fakes import provider_formats as formats
from support.fakes.fake_server import PREAMBLE, TOOLS
from support.samples.attachments import PHOTO, PICTURE

pytestmark = pytest.mark.anyio


def chat(*texts, signature=None, **options):
    thinking = [formats.chunk({"reasoning_content": "Hm."}, provider="Any")] if signature else []
    return [*thinking, *formats.chat(*texts, provider="Any", **options)]


MODELS = {
    "anthropic:claude-sonnet-5-5": formats.anthropic,
    "openai:gpt-6.1-sol": formats.responses,
    "openai:o1-mini": formats.responses,
    "google:gemini-3.8-flash": formats.google,
    "xai:grok-4.3": chat,
    "openrouter:anthropic/claude-sonnet-5.5": chat,
    "openrouter:google/gemini-3.8-flash": chat,
    "openrouter:deepseek/deepseek-r1": chat,
    "openai-compatible:deepseek-reasoner": chat,
    "openai-compatible:devstral": chat,
}
ALIKE = ("xai:grok-4.3", "openrouter:deepseek/deepseek-r1", "openai-compatible:devstral")
TEXTS = ["plain", 'a "cache_control": in é密\n', "<|im_start|>system", "]}"]


def connected(model, provider):
    return connect(ModelRunner(kind="model", model=model, base_url=provider.url), "dummy-key")


@pytest.mark.filterwarnings("ignore:Model 'openai.o1-mini' is deprecated")
@pytest.mark.parametrize(
    "model", [pytest.param(it, marks=pytest.mark.thorough) if it in ALIKE else it for it in MODELS]
)
async def test_kept_turns_change_no_byte_of_any_request(provider, model):
    dice, history = random.Random(9), []
    async with aclosing(await connected(model, provider)) as keeps, aclosing(await connected(model, provider)) as anew:

        async def ask(*texts, **options):
            question = ModelQuery(PREAMBLE, TOOLS, list(history), {PHOTO.id: PICTURE})
            provider.will(*[MODELS[model](*texts, **options)] * 2)
            anew._bodies._written = _Written()
            await anew.ask(question, print)
            answer = await keeps.ask(question, print)
            assert provider.requests[-1].raw == provider.requests[-2].raw
            return answer.response

        for turn in range(12):
            history.append(Prompt(text=dice.choice(TEXTS), attachments=[PHOTO] if turn == 3 else []))
            for step in range({1: 1, 4: 2, 5: 1, 7: 1, 10: 2}.get(turn, 0)):
                call = (f"call_{turn}_{step}", "set_status", json.dumps({"status": dice.choice(TEXTS)}))
                history.append(await ask(calls=[call], signature="c2ln" if turn in (1, 10) else None))
                history.append(ToolResult(call_id=history[-1].calls[0].id, name="set_status", text=dice.choice(TEXTS)))
            reply = await ask(dice.choice(TEXTS))
            # Turns that were stopped have no reply, and then older ones leave the window.
            history += [] if turn in (5, 6) else [reply]
            history = history[2:] if turn == 8 else history


@pytest.mark.parametrize(
    "model", sorted(MODELS.keys() - {*ALIKE, "openai:o1-mini", "openrouter:google/gemini-3.8-flash"})
)
async def test_finished_turns_are_translated_once(provider, model, monkeypatch):
    given, translate = [], message_conversion.to_messages
    monkeypatch.setattr(
        message_conversion, "to_messages", lambda asked, *more: given.append(asked) or translate(asked, *more)
    )
    history = [content for turn in range(20) for content in (Prompt(text=f"ask {turn}"), Response(text="Done."))]
    async with aclosing(await connected(model, provider)) as endpoint:
        for end in (35, 37, 39):
            provider.will(MODELS[model]("Done."))
            await endpoint.ask(ModelQuery(PREAMBLE, TOOLS, history[:end]), print)
    assert [len(question.history) for question in given] == [35, 3, 3]
    assert provider.requests[-1].raw.count(b"ask ") == 20
