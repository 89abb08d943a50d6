"""The proxy as real clients use it, and its upstream proxy."""

import base64
import io
import json
import shutil
import tarfile
import zipfile
from ipaddress import ip_address
from pathlib import Path

import pip
import pytest
from websockets.asyncio.server import serve

from orchestra.core.network.rules import Destination
from orchestra.host.proxy.outbound import proxy_settings, upstream_for
from orchestra.host.sandbox.program_files import PYTHON
from support.fakes.git_server import TOKEN
from support.fakes.internet import PAGE, Tls

pytestmark = pytest.mark.anyio

NODE = shutil.which("node")


@pytest.fixture
def tls(tmp_path, monkeypatch):
    (folder := tmp_path / "tls").mkdir()
    tls = Tls(folder, "packages.invalid")
    for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(name, str(tls.path))
    return tls


@pytest.fixture
def registry(online, tls, web):
    """What https://packages.invalid leads to."""
    online.tunnels_to = tls.secure(web).port
    return web


async def raw(agent, request):
    """Sends bytes to the proxy, and returns all that it answers."""
    agent.resources.workspace.mkdir(parents=True, exist_ok=True)
    (agent.resources.workspace / "request").write_bytes(request)
    return await agent.output("exec 3<>/dev/tcp/127.0.0.1/61080; cat request >&3; cat <&3")


async def test_curl_fetches_over_tls(agent, registry, online):
    assert await agent.output("curl -sS https://packages.invalid/") == PAGE
    assert online.hosts == ["packages.invalid:443"]


async def test_pip_installs_a_package(agent, registry):
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as files:
        files.writestr("tiny.py", "")
        files.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        files.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr("tiny-1.dist-info/RECORD", "")
    registry.files["/simple/tiny/"] = ("text/html", b'<a href="/tiny-1-py3-none-any.whl">tiny</a>')
    registry.files["/tiny-1-py3-none-any.whl"] = ("application/zip", wheel.getvalue())
    shutil.copytree(Path(pip.__file__).parent, agent.resources.workspace / "pip")
    options = "--disable-pip-version-check --index-url https://packages.invalid/simple --target got"
    result = await agent.shell(f"{PYTHON} -m pip install {options} tiny && ls got")
    assert "tiny.py" in result.text, result.text


@pytest.mark.skipif(not NODE, reason="Node.js is not installed")
async def test_npm_installs_a_package(agent, registry, tls, monkeypatch):
    manifest = json.dumps({"name": "tiny", "version": "1.0.0"}).encode()
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as files:
        (entry := tarfile.TarInfo("package/package.json")).size = len(manifest)
        files.addfile(entry, io.BytesIO(manifest))
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": "https://packages.invalid/tiny.tgz"}}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    registry.files["/tiny"] = ("application/json", json.dumps(listing).encode())
    registry.files["/tiny.tgz"] = ("application/gzip", packed.getvalue())
    monkeypatch.setenv("PATH", str(Path(NODE).parent))
    options = ["--registry=https://packages.invalid", "--no-audit", "--no-update-notifier", f"--cafile={tls.path}"]
    process = await agent.resources.spawn(["npm", "install", "tiny", *options], home=agent.resources.data / "home")
    code, said = await process.wait(), await process.stderr.read()
    await process.end()
    assert code == 0 and (agent.resources.workspace / "node_modules/tiny/package.json").exists(), said


@pytest.mark.parametrize("scheme", ["https", "http"])
async def test_git_clones_and_pushes(new_agent, online, tls, git_server, origin, names, monkeypatch, scheme):
    names["packages.invalid"] = [] if scheme == "https" else ["127.0.0.1"]
    online.tunnels_to = (tls.secure(git_server) if scheme == "https" else git_server).server_port
    address = "packages.invalid" if scheme == "https" else f"packages.invalid:{git_server.server_port}"
    agent = await new_agent(network=[address])
    git = f"git -c http.sslCAInfo={tls.path} -c user.name=a -c user.email=a@example.invalid"
    change = (
        f"head -c 3000000 /dev/urandom > big && git add big && {git} commit -qm Big && {git} push -q origin HEAD:new"
    )
    await agent.output(f"{git} clone -q {scheme}://ada:{TOKEN}@{address}/acme/app.git && cd app && {change}")
    assert "new" in origin.tips


@pytest.mark.parametrize("how", ["", "-H 'Transfer-Encoding: chunked'", "-H 'Expect: 100-continue'", "--proxytunnel"])
async def test_a_large_body_passes_whole_both_ways(new_agent, web, how):
    agent = await new_agent(network=[web.address])
    echo = f"curl -sS --noproxy '' {how} --data-binary @body {web.url}"
    assert await agent.output(f"head -c 5000000 /dev/urandom > body; {echo} | cmp - body && echo same") == "same"


async def test_each_request_on_one_connection_is_judged(new_agent, online, web):
    agent = await new_agent(network=["a.invalid"])
    first = b"GET http://a.invalid?q=1 HTTP/1.1\r\nHost: elsewhere.invalid\r\nProxy-Authorization: mine\r\n\r\n"
    answers = await raw(agent, first + f"GET {web.url}/ HTTP/1.1\r\nHost: a.invalid\r\n\r\n".encode())
    assert answers.startswith("HTTP/1.1 200") and f"{PAGE}HTTP/1.1 403 Orchestra refused" in answers
    [(line, headers)] = online.requests
    assert (line, headers["Host"], headers["Proxy-Authorization"]) == (
        "GET http://a.invalid/?q=1 HTTP/1.1",
        "a.invalid",
        None,
    )
    assert web.requests == []


async def test_a_body_with_two_lengths_is_passed_on_with_one(agent, online):
    head = b"POST http://a.invalid/ HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: 1\r\n"
    assert (await raw(agent, head + b"Transfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\n\r\n")).endswith("body")
    assert online.requests[0][1]["Content-Length"] is None


@pytest.mark.parametrize(
    "line",
    [
        "GET / HTTP/1.1",
        "GET ftp://a.invalid/ HTTP/1.1",
        "GET http://[/ HTTP/1.1",
        "CONNECT a.invalid HTTP/1.1",
        "CONNECT a.invalid:99999 HTTP/1.1",
        "CONNECT [fe80::1%lo]:80 HTTP/1.1",
        "\x05\x01\x00",
    ],
)
async def test_a_bad_request_gets_an_explanation(agent, online, line):
    assert (await raw(agent, f"{line}\r\nHost: a\r\n\r\n".encode())).startswith("HTTP/1.1 400 Orchestra's proxy takes")
    assert online.requests == []


async def test_the_upstream_proxys_password_goes_to_it_and_stays_out_of_the_sandbox(
    new_agent, internet, web, monkeypatch
):
    for name, value in internet.variables("ada:p%40ssword-of-the-proxy@").items():
        monkeypatch.setenv(name.upper(), value)
    internet.tunnels_to, agent = web.port, await new_agent()
    assert await agent.output("curl -sS http://a.invalid/; curl -sS --proxytunnel http://b.invalid/") == PAGE * 2
    sent = {headers["Proxy-Authorization"] for _, headers in internet.requests}
    assert sent == {f"Basic {base64.b64encode(b'ada:p@ssword-of-the-proxy').decode()}"}
    assert web.requests[0][1]["Proxy-Authorization"] is None
    assert (await agent.shell("env | grep -c ssword-of")).text.endswith("\n0")


async def test_what_cannot_be_reached_is_explained(agent, online, monkeypatch):
    assert "own proxy answered 403" in (await agent.shell("curl -sSv https://a.invalid/")).text
    monkeypatch.setenv("http_proxy", "socks5://127.0.0.1")
    assert "not an http:// or https:// address" in await agent.output("curl -sS http://a.invalid/")
    monkeypatch.delenv("http_proxy")
    assert "its name was not found" in await agent.output("curl -sS http://a.invalid/")


async def test_an_upstream_proxy_is_not_given_a_name_that_also_leads_to_a_refused_address(agent, online, names):
    names["both.invalid"] = ["93.184.215.14", "10.0.0.1"]
    assert "also leads to an address that is not allowed" in await agent.output("curl -sS http://both.invalid/")
    assert online.requests == []


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [
        ("", False),
        ("*", True),
        ("a, .Example.com", True),
        ("ample.com", False),
        ("10.0.0.0/8", True),
        ("example.com:80", False),
        ("[", False),
    ],
)
def test_no_proxy_is_honoured(no_proxy, is_direct):
    settings = proxy_settings({"HTTPS_PROXY": "proxy.invalid:3128", "NO_PROXY": no_proxy})
    upstream = upstream_for(settings, "https", Destination("wiki.example.com", 443), [ip_address("10.0.0.1")])
    assert (upstream is None) == is_direct


async def test_a_client_that_sends_a_large_body_still_gets_its_refusal(new_agent):
    agent = await new_agent(network=[])
    result = await agent.shell(
        "python3 -c \"import urllib.request as u; u.urlopen('http://a.invalid', bytes(30 << 20))\""
    )
    assert "HTTP Error 403: Orchestra refused" in result.text


async def test_a_websocket_opens_without_a_tunnel(new_agent):
    async def greet(socket):
        await socket.send("hello")
        socket.transport.close()

    async with serve(greet, "127.0.0.1", 0) as listener:
        address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        agent = await new_agent(network=[address])
        headers = (
            "Connection: Upgrade|Upgrade: websocket|Sec-WebSocket-Version: 13|Sec-WebSocket-Key: " + "A" * 22 + "=="
        )
        answer = await raw(agent, f"GET http://{address}/ HTTP/1.1|Host: a|{headers}||".replace("|", "\r\n").encode())
    assert answer.startswith("HTTP/1.1 101") and "hello" in answer
