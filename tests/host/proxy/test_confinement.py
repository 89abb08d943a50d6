"""What a program can and cannot reach. Every server here is the test's own, on loopback."""

import asyncio
import os
import shlex
import socket
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from orchestra.host.proxy import outbound, workspace_network
from orchestra.protocol.network import CHECK_HOST, VISIT
from orchestra.protocol.tool_calls import ASK
from support.fakes.fake_server import until
from support.fakes.internet import PAGE, WebServer
from support.fakes.job_orders import GATE

pytestmark = pytest.mark.anyio

VIA_PROXY = 'curl -sS --noproxy ""'


def python(code):
    return f"python3 -c {shlex.quote(code)}"


def visits(server):
    return [(each.host, each.port, each.refusal) for each in server.all(VISIT)]


async def test_a_sandbox_has_no_interface_but_loopback_and_no_route(agent):
    assert (await agent.output("tail -n +3 /proc/net/dev | cut -d: -f1; tail -n +2 /proc/net/route")).split() == ["lo"]


async def test_the_hosts_loopback_is_out_of_reach_and_the_agent_is_told_why(agent, web):
    direct = await agent.shell(f"curl -sS {web.url}")
    assert direct.is_error and "unless your `network` lists it as localhost:PORT" in direct.text
    for host in ("127.0.0.1", "localhost", "0.0.0.0", "[::ffff:127.0.0.1]", "app.localhost"):
        for tunnel in ("", "--proxytunnel"):
            result = await agent.shell(f"{VIA_PROXY} {tunnel} 'http://{host}:{web.port}/'")
            assert "it is the host's loopback, and the network list of @coder does not list" in result.text
    assert web.requests == []


async def test_an_address_in_disguise_is_judged_as_what_it_resolves_to(agent, web):
    for host in ("2130706433", "0x7f.1", "127.1"):
        request = rf"CONNECT {host}:{web.port} HTTP/1.1\r\nHost: x\r\n\r\n"
        result = await agent.shell(f"exec 3<>/dev/tcp/127.0.0.1/61080; printf '{request}' >&3; head -1 <&3")
        assert "403 Orchestra refused the connection" in result.text and "the host's loopback" in result.text


async def test_a_public_name_that_resolves_to_loopback_is_refused_and_recorded(agent, server, web, names):
    names["rebound.example"] = ["127.0.0.1"]
    result = await agent.shell(f"curl -sS http://rebound.example:{web.port}/ http://rebound.example:{web.port}/")
    rule = f"it is the host's loopback, and the network list of @coder does not list rebound.example:{web.port}"
    assert f"Orchestra refused the connection to rebound.example:{web.port}: {rule}." in result.text
    assert visits(server) == [("rebound.example", web.port, rule)] and web.requests == []
    assert rule in await agent.output("cat $ORCHESTRA_CONTEXT/network.log")


async def test_the_proxy_connects_to_the_address_that_it_judged(new_agent, web, names):
    with closing(WebServer()) as other:
        names["wiki.example"] = ["127.0.0.2", "127.0.0.1"]
        agent = await new_agent(network=[web.address])
        assert await agent.output(f"curl -sS http://wiki.example:{web.port}/") == PAGE
        assert "refused" in (await agent.shell(f"curl -sS http://wiki.example:{other.port}/")).text
    assert other.requests == [] and web.requests[0][1]["Host"] == f"wiki.example:{web.port}"


@pytest.mark.parametrize("entry", ["127.0.0.1:{port}", "localhost:{port}", "localhost", "127.0.0.0/8"])
async def test_a_listed_loopback_port_works_for_plain_tcp_and_through_the_proxy(
    new_agent, server, web, entry, monkeypatch
):
    # The machine's other ports are not the test's to forward.
    listening = [each for each in psutil.Process().net_connections("tcp") if each.laddr.port == web.port]
    monkeypatch.setattr(outbound.psutil, "net_connections", lambda _: listening)
    agent = await new_agent(network=[entry.format(port=web.port)])
    for client in ("curl -sS", VIA_PROXY, f"{VIA_PROXY} --proxytunnel"):
        for host in ("127.0.0.1", "localhost"):
            assert await agent.output(f"{client} http://{host}:{web.port}/") == PAGE
    assert {visit[1:] for visit in visits(server)} == {(web.port, "")}


async def test_a_listed_name_works_for_plain_tcp(new_agent, web, names):
    names["db.example"] = ["127.0.0.1"]
    agent = await new_agent(network=[f"db.example:{web.port}"])
    assert await agent.output(f"curl -sS --noproxy '*' http://db.example:{web.port}/") == PAGE


async def test_a_listed_address_is_a_local_one_inside(new_agent, online, web):
    """The upstream proxy takes the connection, so nothing is sent to the address."""
    online.tunnels_to = web.port
    agent = await new_agent(network=["93.184.215.14:5432"])
    assert await agent.output("curl -sS --noproxy '*' http://93.184.215.14:5432/") == PAGE
    assert online.hosts == ["93.184.215.14:5432"]


async def test_what_a_program_wrote_just_before_it_ended_is_delivered(new_agent):
    received = asyncio.get_running_loop().create_future()

    async def take(reader, writer):
        received.set_result(await reader.read())
        writer.close()

    async with await asyncio.start_server(take, "127.0.0.1", 0) as listener:
        port = listener.sockets[0].getsockname()[1]
        agent = await new_agent(network=[f"localhost:{port}"])
        await agent.output(f"echo last words > /dev/tcp/127.0.0.1/{port}")
        await until(received.done)
    assert received.result() == b"last words\n"


async def test_a_listed_port_that_is_closed_is_explained(new_agent):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        agent = await new_agent(network=[address])
        assert f"could not connect to {address}: Connection refused" in (await agent.shell(f"curl {address}")).text


async def test_programs_of_one_workspace_reach_each_other_and_not_another_workspaces(new_agent, jobs):
    await new_agent(network=[])
    neighbour, stranger = await new_agent(agent="tester"), await new_agent(channel="other")
    key = await jobs.start("echo served > page; exec python3 -um http.server 8000 --bind 127.0.0.1")
    await jobs.printed(key, "Serving")
    assert await neighbour.output("curl -sS http://localhost:8000/page") == "served"
    assert (await stranger.shell("curl -sS http://localhost:8000/page")).is_error


@pytest.mark.parametrize("hides", ["", "import ctypes; ctypes.CDLL(None).prctl(4, 0)"], ids=["plain", "undumpable"])
async def test_an_agent_cannot_use_what_another_of_its_workspace_may_reach(new_agent, jobs, web, hides):
    trusted, other = await new_agent(network=[web.address]), await new_agent(agent="intern")
    await jobs.printed(await jobs.start("echo up; sleep 600"), "up")
    fetch = python(f"{hides}\nimport urllib.request as u; print(u.urlopen('{web.url}').read().decode())")
    assert "that port is forwarded for another program" in (await other.shell(fetch)).text
    assert "@intern does not list" in (await other.shell(f"{VIA_PROXY} {web.url}")).text
    await other.shell(rf"printf 'GET / HTTP/1.0\r\n\r\n' > /dev/tcp/127.0.0.1/{web.port}")
    await other.shell(rf"printf 'GET {web.url}/ HTTP/1.0\r\n\r\n' > /dev/tcp/127.0.0.1/61080")
    assert await trusted.output(fetch) == PAGE
    assert len(web.requests) == 1


async def test_a_port_that_a_program_has_taken_is_not_forwarded(new_agent, jobs, web):
    await new_agent()
    await jobs.printed(await jobs.start(f"python3 -um http.server {web.port} --bind 127.0.0.1"), "Serving")
    late = await new_agent(agent="late", network=[web.address])
    assert f"{web.address} is not forwarded, because another program" in (await late.shell("true")).text


async def test_a_job_keeps_its_network_after_its_generation_and_reports_refusals(new_agent, server, jobs, web):
    agent = await new_agent(network=[web.address])
    later = f"echo up; until [ -e go ]; do sleep 0.02; done; curl -sS {web.url}; curl -sS http://a.invalid/"
    await jobs.printed(key := await jobs.start(later), "up")
    await agent.finish()
    await server.retire()
    (agent.resources.workspace / "go").touch()
    end = await jobs.end(key)
    assert PAGE in end.stdout.text and "can approve it only during a turn" in end.notices[0]


async def test_a_client_that_ignores_the_proxy_gets_an_explanation(agent):
    """The sandbox has no route, so the kernel refuses this without sending anything."""
    result = await agent.shell(python("import socket; socket.create_connection(('192.0.2.1', 80))"))
    assert "Network is unreachable" in result.text and "bypassed the proxy" in result.text


async def test_the_tools_are_reachable_with_an_empty_list(new_agent):
    agent = await new_agent(network=[])
    assert await agent.output("orchestra agent set_status --status busy") == "ran set_status"


async def test_an_idle_network_is_closed_and_made_again(agent, jobs, monkeypatch):
    def is_held():
        return any(os.path.realpath(each).endswith(made) for each in Path("/proc/self/fd").iterdir())

    monkeypatch.setattr(workspace_network, "IDLE_S", 0.01)
    await jobs.printed(key := await jobs.start("echo up; sleep 600"), "up")
    made = await agent.output("readlink /proc/self/ns/net")
    assert is_held()
    await jobs.kill(key)
    await until(lambda: not is_held())
    assert await agent.output("orchestra agent set_status --status busy") == "ran set_status"


async def test_a_slow_server_gets_all_that_a_program_wrote_before_it_ended(new_agent):
    has_ended, received = asyncio.Event(), asyncio.get_running_loop().create_future()

    async def take(reader, writer):
        await has_ended.wait()
        received.set_result(len(await reader.read()))
        writer.close()

    async with await asyncio.start_server(take, "127.0.0.1", 0) as listener:
        port = listener.sockets[0].getsockname()[1]
        agent = await new_agent(network=[f"localhost:{port}"])
        await agent.output(f"head -c 1000000 /dev/zero > /dev/tcp/127.0.0.1/{port}")
        has_ended.set()
        await until(received.done)
    assert received.result() == 1_000_000


async def test_closed_connections_make_room_and_open_ones_meet_a_limit(new_agent, web, monkeypatch):
    monkeypatch.setattr(workspace_network, "CONNECTIONS_PER_PROGRAM", 3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        agent = await new_agent(network=[f"localhost:{port}", web.address])
        fetch = f"curl -sS {web.url}"
        closed = await agent.shell(f"for n in 1 2 3 4 5; do : > /dev/tcp/127.0.0.1/{port}; done; {fetch}")
        held = await agent.shell("".join(f"exec {n}<>/dev/tcp/127.0.0.1/{port}; " for n in (3, 4, 5)) + fetch)
    assert PAGE in closed.text
    assert PAGE not in held.text and "a program may have 3 open" in held.text


async def test_a_client_that_tries_ipv6_first_gets_no_notice(new_agent, web):
    agent = await new_agent(network=[web.address])
    result = await agent.shell(f"curl -s 'http://[::1]:{web.port}/'; curl -sS {web.url}; false")
    assert PAGE in result.text and "nothing listening" not in result.text


async def test_a_job_and_a_command_share_a_card_and_the_job_keeps_its_host(new_agent, server, jobs, online):
    agent, fetch = await new_agent(network=["other.invalid"]), "curl -sS http://a.invalid/"
    await jobs.printed(key := await jobs.start(f"{fetch}; {GATE}; {fetch}"), PAGE)
    assert await agent.output(fetch) == PAGE and len(server.all(ASK)) == 1
    await agent.finish()
    (agent.resources.workspace / "go").touch()
    assert (await jobs.end(key)).stdout.text == PAGE * 2


async def test_a_job_reaches_a_host_that_was_used_without_asking_the_server(agent, server, jobs, online):
    await agent.output(fetch := "curl -sS http://a.invalid/")
    await agent.finish()
    assert (await jobs.end(await jobs.start(fetch))).stdout.text == PAGE and len(server.all(CHECK_HOST)) == 1
