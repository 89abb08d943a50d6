"""The shipped configuration in a real nginx, with only its addresses and paths changed."""

import asyncio
import random
import re
import shutil
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from orchestra.core import limits
from orchestra.core.people import passwords
from support.installation import TIMEOUT_S, Installation, eventually

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
SHIPPED = Path(__file__).parents[2] / "deploy/nginx.conf"
PASSWORD = "a long password"

pytestmark = pytest.mark.skipif(not (NGINX and shutil.which("openssl")), reason="nginx or openssl is not installed")


@pytest.fixture(scope="module")
def port():
    """Bound without listening, it is given to nobody else, and nginx can still take it."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def configure(folder, port, upstream):
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 1"
        " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out fullchain.pem",
        shell=True,
        cwd=folder,
        check=True,
        capture_output=True,
    )
    site = SHIPPED.read_text()
    for shipped, here in {
        "127.0.0.1:8420": upstream,
        "listen 80": f"listen 127.0.0.2:{port}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/orchestra": folder,
        "/var/log/nginx": folder,
    }.items():
        assert shipped in site
        site = site.replace(shipped, str(here))
    spools = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = f"daemon off; master_process off; pid pid; events {{}} http {{ {spools}\n{site} }}"
    (folder / "nginx.conf").write_text(main)


@pytest.fixture(scope="module")
def site(tmp_path_factory, port):
    folder, public = tmp_path_factory.mktemp("nginx"), f"https://127.0.0.1:{port}"
    with closing(Installation(folder, ORCHESTRA_PUBLIC_URL=public)) as site:
        site.ada, site.public = site.start("--no-host").human("ada", admin=True), public
        configure(folder, port, urlsplit(site.url).netloc)
        nginx = site.spawn("-p", folder, "-c", "nginx.conf", "-e", "stderr", program=[NGINX])
        # It writes this once it listens.
        eventually(lambda: (folder / "pid").exists() or nginx.poll() is not None)
        assert nginx.poll() is None, nginx.communicate()
        site.tls = ssl.create_default_context(cafile=folder / "fullchain.pem")
        yield site
        assert "Traceback" not in site.log


@pytest.fixture
def browser(site):
    with ExitStack() as stack:

        def browser(address="127.0.0.1", **headers):
            transport = httpx2.HTTPTransport(verify=site.tls, local_address=address)
            options = {"base_url": site.public, "headers": headers, "timeout": TIMEOUT_S, "trust_env": False}
            return stack.enter_context(httpx2.Client(transport=transport, **options))

        yield browser


def submit(http, path, **fields):
    return http.post(path, data={"csrf": re.search(r'name="csrf" value="(\w+)"', http.get(path).text)[1]} | fields)


def test_someone_signs_in_from_their_own_address_and_only_their_own_page_gets_a_socket(site, browser):
    link = site.ada.post("/people", handle="bob")["link"]
    site.ada.channel("tabs", [], members=["bob"])
    bob = browser("127.0.0.7", **{"X-Forwarded-For": "192.0.2.1"})
    joined = submit(bob, link, password=PASSWORD)
    assert (joined.status_code, "Secure" in joined.headers["Set-Cookie"]) == (303, True)
    account = bob.get("/account").text
    assert "127.0.0.7" in account and "192.0.2.1" not in account

    page = bob.get("/channels/tabs").text
    position = dict(re.findall(r'data-(cursor|layout)="([\w-]+)"', page), assets=re.search(r"/static/\w+", page)[0])
    url = str(httpx2.URL(f"{site.public}/ui/live", scheme="wss", params=position | {"channel": "tabs"}))
    cookie = {"Cookie": f"orchestra_session={bob.cookies['orchestra_session']}"}

    # Not the threaded client: it reads and writes a TLS socket from two threads, and now and then its handshake hangs.
    async def listen(origin):
        async with connect(url, origin=origin, additional_headers=cookie, ssl=site.tls, proxy=None) as tab:
            site.ada.say("tabs", "Through the proxy")
            while "Through the proxy" not in await asyncio.wait_for(tab.recv(), TIMEOUT_S):
                pass

    with pytest.raises(InvalidStatus, match="403"):
        asyncio.run(listen("https://elsewhere.example"))
    asyncio.run(listen(site.public))

    bob.get("/search", params={"q": "zebra"})
    log = eventually(lambda: "/search" in (text := (site.folder / "orchestra.log").read_text()) and text)
    assert "/join/-" in log and link.rpartition("/")[2] not in log and "zebra" not in log


def test_a_host_joins_and_its_reply_comes_down_the_event_stream_unbuffered(site, browser):
    token = site.run("token", "create", "--host", "far").stdout
    variables = {"ORCHESTRA_HOST_TOKEN": token, "SSL_CERT_FILE": str(site.folder / "fullchain.pem")}
    site.spawn("host", "--server", site.public, "--data", site.folder / "host", **variables)
    site.ada.script("sam", "Hello from afar", host="far")
    site.ada.channel("streams", ["sam"])
    api = browser(Authorization=f"Bearer {site.ada.token}")
    with api.stream("GET", "/api/v1/channels/streams/events", headers={"Accept": "text/event-stream"}) as stream:
        site.ada.say("streams", "Hello")
        assert any("Hello from afar" in line for line in stream.iter_lines())


def test_the_largest_upload_passes_and_a_larger_one_is_told_the_limit(site, browser):
    site.ada.channel("files", [])
    api, path = browser(Authorization=f"Bearer {site.ada.token}"), "/api/v1/channels/files/attachments"
    data = random.Random(1).randbytes(limits.ATTACHMENT_BYTES)
    file = api.post(path, params={"name": "a.zip"}, content=data).json()
    assert api.get(f"{path}/{file['id']}").content == data
    refused = api.post(path, params={"name": "b.zip"}, content=data + b"x")
    assert (refused.status_code, "25 MiB" in refused.text) == (413, True)


def test_readiness_passes_and_metrics_do_not(site, browser):
    api = browser(Authorization=f"Bearer {site.ada.token}")
    assert [api.get(path).status_code for path in ("/readyz", "/metrics")] == [200, 404]


def test_plain_http_is_sent_to_https(site, browser, port):
    assert browser().get(f"http://127.0.0.2:{port}/inbox").headers["Location"] == "https://orchestra.example.com/inbox"


@pytest.mark.thorough
def test_guessing_closes_only_the_guessers_address_whatever_it_claims_to_be(site, browser):
    def guess(address, number):
        http = browser(address, **{"X-Forwarded-For": f"192.0.2.{number}"})
        return submit(http, "/sign-in", handle=f"nobody{number}", password=PASSWORD).status_code

    assert 429 not in [guess("127.0.0.8", number) for number in range(passwords.PER_ADDRESS)]
    assert (guess("127.0.0.8", 200), guess("127.0.0.9", 201) == 429) == (429, False)
