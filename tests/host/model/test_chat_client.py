"""The OpenAI client that Chat Completions are sent through."""

import cProfile
import pstats

import httpx2
import pytest
from openai import AsyncOpenAI

from orchestra.host.runners.model.providers.chat import sdk_client

pytestmark = pytest.mark.anyio

URL = "http://127.0.0.1/v1"
STEP = [
    {"role": "user", "content": [{"type": "text", "text": "Ça va?", "cache_control": {"type": "ephemeral"}}]},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "Done."},
]


@pytest.fixture
def bodies():
    return []


@pytest.fixture
async def http(bodies):
    def answer(request):
        bodies.append(request.content)
        return httpx2.Response(200, json={})

    async with httpx2.AsyncClient(transport=httpx2.MockTransport(answer)) as http:
        yield http


@pytest.mark.parametrize("extra_body", [None, {"top_k": 4}])
async def test_a_request_has_the_bytes_that_the_sdk_itself_would_send(http, bodies, extra_body):
    for client in (AsyncOpenAI(api_key="dummy", base_url=URL, http_client=http), sdk_client(URL, http)):
        await client.chat.completions.create(model="m", messages=STEP, temperature=0, extra_body=extra_body)
    stock, ours = bodies
    assert ours == stock


async def test_a_long_history_takes_a_fraction_of_the_calls_that_the_sdk_itself_would_make(http):
    calls = []
    for client in (AsyncOpenAI(api_key="dummy", base_url=URL, http_client=http), sdk_client(URL, http)):
        await client.chat.completions.create(model="m", messages=STEP)
        with cProfile.Profile() as profile:
            await client.chat.completions.create(model="m", messages=STEP * 100)
        calls.append(pstats.Stats(profile).total_calls)
    stock, ours = calls
    assert ours < stock / 5
