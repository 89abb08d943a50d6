import asyncio
import json
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from orchestra.host.tools.agent_command import Failure, parse
from orchestra.protocol import tool_calls, turns
from orchestra.protocol.history import ToolResult
from support.agent_session import Sleeper
from support.fakes.fake_server import until

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def official_client(agent, mode="auto"):
    url, headers = agent.resources.endpoint()
    async with (
        httpx2.AsyncClient(headers=headers, timeout=45) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_lists_and_calls_the_tools(agent, server, mode):
    async with official_client(agent, mode) as client:
        assert client.server_info.name == "orchestra"
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["set_status", "read_transcript"]
        assert all(tool.meta["anthropic/alwaysLoad"] for tool in tools)
        result = await client.call_tool("set_status", {"status": "né"})
        assert (result.content[0].text, result.is_error) == ("ran set_status", False)
        unlisted = await client.call_tool("shell", {"command": "exit 3"})
        assert unlisted.is_error and "Exit code 3" in unlisted.content[0].text
    assert [(report.call.name, report.call.arguments) for report in server.all(turns.CALL)] == [
        ("set_status", '{"status": "né"}'),
        ("shell", '{"command": "exit 3"}'),
    ]


async def test_a_token_speaks_for_its_own_generation_and_dies_with_it(new_agent, server):
    first, second = await new_agent(), await new_agent(agent="reviewer")
    async with official_client(second) as client:
        await client.call_tool("set_status")
    assert [report.generation for report in server.all(turns.CALL)] == [second.generation]
    url, headers = first.resources.endpoint()
    await new_agent()
    async with httpx2.AsyncClient() as http:
        for given in (headers, {}, {"Authorization": "Bearer guess"}):
            assert (await http.post(url, headers=given, json={})).status_code == 401


async def test_between_turns_a_call_is_a_tool_error(agent, server):
    await agent.finish()
    async with official_client(agent) as client:
        result = await client.call_tool("set_status")
    assert result.is_error and "only during a turn" in result.content[0].text and server.all(turns.CALL) == []


async def test_a_client_that_hangs_up_ends_its_command(agent, server):
    url, headers = agent.resources.endpoint()
    params = {"name": "shell", "arguments": {"command": str(sleeper := Sleeper())}}
    async with httpx2.AsyncClient(headers=headers, timeout=45) as http:
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        request = asyncio.create_task(http.post(url, json=body))
        await until(sleeper.living)
        request.cancel()
        await asyncio.wait([request])
    assert (await server.nth(tool_calls.RESULT)).result.is_error and sleeper.living() == []


async def test_no_file_holds_a_token(agent, tmp_path):
    await agent.output("orchestra agent")
    token = agent.resources.endpoint()[1]["Authorization"].split()[1].encode()
    assert [path for path in tmp_path.rglob("*") if path.is_file() and token in path.read_bytes()] == []


async def test_orchestra_agent_lists_describes_and_calls_tools_from_the_shell(agent, server):
    assert "set_status: The tool set_status." in await agent.output("orchestra agent")
    assert "--status string" in await agent.output("orchestra agent set_status --help")
    for form in (
        "set_status --status 42",
        """set_status '{"status": "42"}'""",
        """set_status - <<< '{"status": "42"}'""",
    ):
        assert await agent.output(f"orchestra agent {form}") == "ran set_status"
        assert json.loads(server.all(turns.CALL)[-1].call.arguments) == {"status": "42"}


async def test_orchestra_agent_exits_with_1_on_a_tool_error(agent, server):
    async def refuse(report):
        if report.call.name == "dispatch":
            result = ToolResult(call_id=report.call.id, name="dispatch", text="Not yours.", is_error=True)
            return turns.CallAnswer(go_on=True, result=result)
        return None

    server.answers[turns.CALL.name] = refuse
    assert (await agent.shell("orchestra agent dispatch --agents a")).text == "Exit code 1.\nstderr:\nNot yours."


SCHEMA = {
    "properties": {
        "text": {"type": "string"},
        "timeout_s": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "all": {"type": "boolean"},
        "agents": {"type": "array", "items": {"type": "string"}},
    }
}


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        (["--text", "--all", "--all"], {"text": "--all", "all": True}),
        (["--text=a=[1]", "--all", "false"], {"text": "a=[1]", "all": False}),
        (["--timeout-s", "1.5"], {"timeout_s": 1.5}),
        (["--timeout_s", "soon"], {"timeout_s": "soon"}),
        (["--agents", "a", "--agents", "7"], {"agents": ["a", "7"]}),
        (["--agents", '["a", "b"]'], {"agents": ["a", "b"]}),
    ],
)
def test_flags_take_their_types_from_the_schema(words, arguments):
    assert parse(words, SCHEMA) == arguments


@pytest.mark.parametrize("words", [["--text"], ["--text", "a", "b"], ["--text", "a", "--text", "b"], ["{"], ["[]"]])
def test_words_that_would_be_lost_are_refused(words):
    with pytest.raises(Failure):
        parse(words, SCHEMA)
