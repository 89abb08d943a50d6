"""The official reference server, over both transports and across a restart."""

import asyncio
import json
from contextlib import closing

import psutil
import pytest

from orchestra.protocol import tool_calls
from support.fakes import everything
from support.fakes.fake_server import until
from support.samples.images import opened

pytestmark = pytest.mark.anyio


async def use_it(agent):
    assert "The MCP server all wrote this" in agent.resources.instructions[0]
    # It adds this tool after the handshake, and reports that with `list_changed`.
    await until(lambda: agent.resources.mcp_tool("all__simulate-research-query"))
    assert "is 42" in (await agent.call("all__get-sum", a=40, b=2)).text
    assert "temperature" in json.loads((await agent.call("all__get-structured-content", location="Chicago")).text)
    [picture] = (await agent.resources.call("all__get-tiny-image", "{}")).images
    assert opened(picture).format == "PNG"


async def test_it_works_over_stdio_and_again_after_it_is_killed(new_agent, server):
    # Its sandbox has no network.
    agent = await new_agent(mcp_servers={"all": {"command": [*everything.command(), "stdio"]}}, network=[])
    await use_it(agent)
    [program] = [it for it in psutil.Process().children(True) if it.cmdline()[1:] == [everything.command()[1], "stdio"]]
    call = asyncio.create_task(agent.call("all__trigger-long-running-operation", duration=600, steps=1))
    await agent.call("all__echo", message="That call has been sent.")
    program.kill()
    assert "may or may not have run" in (await call).text
    await use_it(agent)
    assert server.all(tool_calls.NOTE) == []


async def test_it_works_over_http_and_again_after_a_restart(new_agent, server):
    with closing(everything.EverythingOverHttp()) as remote:
        agent = await new_agent(mcp_servers={"all": {"url": remote.url}})
        await use_it(agent)
        remote.restart()
        await use_it(agent)
        assert (remote.addresses(), server.all(tool_calls.NOTE)) == ({"127.0.0.1"}, [])
