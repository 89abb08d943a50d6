"""The `web_fetch` tool, through a whole host. Made-up names end in .invalid, and lead to a proxy on loopback."""

import asyncio
import gzip
import json
import re
import socket
import threading
from contextlib import closing
from io import BytesIO
from ipaddress import ip_address
from itertools import count

import pytest
from pptx import Presentation

from orchestra.host.documents import confinement
from orchestra.host.proxy import admission
from orchestra.host.sandbox import spawn
from orchestra.host.web import download, fetch
from orchestra.protocol.network import VISIT
from orchestra.protocol.tool_calls import ASK, RESULT, AskAnswer
from orchestra.protocol.turns import END
from support.agent_session import seating
from support.fakes.fake_server import script, until
from support.fakes.git_server import Handler
from support.fakes.internet import PAGE, Tls, WebServer
from support.samples.attachments import PICTURE

pytestmark = pytest.mark.anyio

TEXT = {"Content-Type": "text/plain"}


class _Answers(Handler):
    """Answers with `files[path]`: a status, headers and a body, or a function that writes the answer itself."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        answer = self.server.files.get(self.path, (200, TEXT, PAGE.encode()))
        answer(self) if callable(answer) else self.answer(*answer)


@pytest.fixture
def web():
    with closing(WebServer(_Answers)) as web:
        yield web


@pytest.fixture
def online(internet, monkeypatch):
    for name, value in internet.variables("user:dummy-password@").items():
        monkeypatch.setenv(name, value)
    return internet


@pytest.fixture
def begin(link, web):
    """Starts a turn of a new agent, which has no shell, and makes these calls."""
    numbers = count(1)

    async def begin(*calls, network=None):
        steps = [{"tool": "web_fetch", "arguments": {"url": each} if isinstance(each, str) else each} for each in calls]
        number, listed = next(numbers), [web.address] if network is None else network
        await link.start(script(*steps, "Done."), generation=number, agent=f"a{number}", network=listed)
        await link.wake(number, generation=number)
        return number

    return begin


@pytest.fixture
def fetched(link, begin):
    """Returns the text of each call's result. That of an error starts with "!"."""

    async def fetched(*calls, **settings):
        await link.nth(END, await begin(*calls, **settings))
        return ["!" * each.result.is_error + each.result.text for each in link.all(RESULT)[-len(calls) :]]

    return fetched


async def test_a_page_is_markdown_with_links_from_where_it_was_redirected_to_and_no_cookie_is_sent(web, fetched):
    page = gzip.compress('<title>Menu</title><h1>Café</h1><a href="soup">Soup</a>'.encode("cp1252"))
    web.files["/caf%C3%A9?a=b%20c"] = (302, {"Location": "/menu/today#top", "Set-Cookie": "id=1"})
    web.files["/menu/today"] = (
        200,
        {"Content-Type": "Text/HTML; charset=ISO-8859-1", "Content-Encoding": "gzip"},
        page,
    )
    [text] = await fetched(f" {web.url}/café?a=b c#part ")
    assert text == f"URL: {web.url}/menu/today\n\nTitle: Menu\n\n# Café\n\n[Soup]({web.url}/menu/soup)"
    assert set(web.requests[1][1]) == {"Host", "User-Agent", "Accept", "Accept-Encoding", "Connection"}


async def test_a_document_is_text_whatever_its_label_and_an_image_is_an_image(web, fetched):
    talk, saved = Presentation(), BytesIO()
    talk.slides.add_slide(talk.slide_layouts[0]).shapes.title.text = "Sales rose"
    talk.save(saved)
    web.files["/report"] = (200, {"Content-Type": "text/html"}, saved.getvalue())
    web.files["/chart"] = (200, {}, PICTURE)
    report, chart = await fetched(f"{web.url}/report", f"{web.url}/chart")
    assert "Sales rose" in report
    assert "[An image of" in chart


async def test_an_encoding_is_the_declared_or_the_named_one_and_is_never_guessed(web, fetched):
    web.files["/said"] = (200, {"Content-Type": "text/csv; charset=windows-1252"}, "Besançon;85 €".encode("cp1252"))
    web.files["/unsaid"] = (200, {"Content-Type": "text/csv; charset=nonsense"}, web.files["/said"][2])
    web.files["/page"] = (200, {}, "<html><p>서울".encode("euc_kr"))
    named = [{"url": f"{web.url}/unsaid", "encoding": "cp1252"}, {"url": f"{web.url}/page", "encoding": "euc-kr"}]
    said, unsaid, csv, page = await fetched(f"{web.url}/said", f"{web.url}/unsaid", *named)
    assert said.endswith("Besançon;85 €") and csv.endswith("Besançon;85 €") and page.endswith("\n\n서울")
    assert unsaid.startswith("!") and "`encoding`" in unsaid


async def test_text_that_is_declared_as_latin_1_is_read_as_a_browser_reads_it(web, fetched):
    web.files["/"] = (200, {"Content-Type": "text/csv; charset=ISO-8859-1"}, "“Nîmes”;3 €".encode("cp1252"))
    assert (await fetched(f"http://{web.address}/"))[0].endswith("“Nîmes”;3 €")


async def test_reading_on_uses_the_same_copy_and_says_so_when_that_is_gone(web, fetched, monkeypatch):
    web.files["/old"] = (301, {"Location": "/long"})
    web.files["/long"] = (200, TEXT, "".join(f"line {n}\n" for n in range(4000)).encode())
    [first] = await fetched(f"{web.url}/long")
    onward = {"url": f"{web.url}/long", "offset": int(re.search(r"offset=(\d+)", first)[1])}
    web.requests.clear()
    _, second, past = await fetched(f"{web.url}/old", onward, onward | {"offset": 10**6})
    assert re.findall(r"^line (\d+)", first + second, re.MULTILINE) == list(map(str, range(4000)))
    assert (len(web.requests), "may differ" in second, "past its end" in past) == (2, False, True)
    monkeypatch.setattr(fetch, "HELD_CHARS", 100)
    assert "may differ" in (await fetched(onward["url"], web.url, onward))[-1]


async def test_each_redirect_is_judged_and_recorded(link, web, fetched):
    with closing(WebServer()) as unlisted:
        web.files["/"] = (307, {"Location": unlisted.url})
        [text] = await fetched(web.url)
    assert text.startswith(f"!Orchestra refused the connection to {unlisted.address}: it is the host's loopback")
    assert unlisted.requests == []
    assert [(each.port, bool(each.refusal)) for each in link.all(VISIT)] == [(web.port, False), (unlisted.port, True)]


async def test_a_name_is_judged_by_its_address_and_that_address_is_the_one_connected_to(web, fetched, monkeypatch):
    async def resolve(host):
        return [ip_address("127.0.0.1")]

    monkeypatch.setattr(admission, "resolve", resolve)
    name = f"wiki.invalid:{web.port}"
    assert "the host's loopback" in (await fetched(f"http://{name}", network=["public"]))[0]
    assert "allows nothing" in (await fetched(f"http://{name}", network=[]))[0]
    assert web.requests == []
    assert PAGE in (await fetched(f"http://{name}", network=[name]))[0]
    assert web.requests[0][1]["Host"] == name


async def test_a_card_stops_the_clock_and_a_decline_is_passed_on(link, online, fetched, monkeypatch):
    monkeypatch.setattr(fetch, "DOWNLOAD_S", 1)

    async def decide(report):
        if report.request.tool == "no.invalid":
            return AskAnswer(go_on=True, text="Ada said: use the wiki.")
        return await asyncio.sleep(1.1)

    link.answers[ASK.name] = decide
    yes, no = await fetched("http://yes.invalid/a", "http://no.invalid/")
    assert PAGE in yes
    assert no.startswith("!") and no.endswith("Ada said: use the wiki.")
    assert [line for line, _ in online.requests] == ["GET http://yes.invalid/a HTTP/1.1"]


async def test_https_checks_the_certificate_and_the_proxys_password_stays_with_the_proxy(
    web, online, fetched, tmp_path, monkeypatch
):
    tls = Tls(tmp_path, "safe.invalid")
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.path))
    monkeypatch.setattr(download, "trusted_certificates", download.trusted_certificates.__wrapped__)
    online.tunnels_to = tls.secure(web).port
    safe, other = await fetched("safe.invalid/page", "https://other.invalid/", network=["public"])
    assert safe == f"URL: https://safe.invalid/page\n\n{PAGE}"
    assert other.startswith("!other.invalid:443 could not be read: its TLS certificate is not valid (Hostname mismatch")
    [(_, headers)] = web.requests
    assert "Proxy-Authorization" in online.requests[0][1] and "Proxy-Authorization" not in headers


async def test_each_failure_names_its_cause_in_none_of_the_servers_words(web, fetched, monkeypatch):
    def raw(answer):
        return lambda handler: handler.wfile.write(answer)

    monkeypatch.setattr(download, "MOST_BYTES", 2**20)
    zipped, large = TEXT | {"Content-Encoding": "gzip"}, "larger than 1 MiB"
    answers = [
        (raw(b"HTTP/1.1 404 OBEY\r\n\r\nOBEY"), "HTTP 404 (Not Found)"),
        ((403, {}), "sends no credentials"),
        ((599, {}), "HTTP 599. It may work later"),
        ((302, {}), "HTTP 302"),
        ((302, {"Location": "?"}), "more than 10 times"),
        ((302, {"Location": "file:///OBEY"}), "redirects to an address that does not start with http"),
        ((302, {"Location": "http://[OBEY"}), "not a valid URL"),
        (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\n"), large),
        (raw(b"HTTP/1.1 200 OK\r\n\r\n" + b"a" * (2**20 + 1)), large),
        ((200, zipped, gzip.compress(b"a" * 2**22)), large),
        ((200, zipped, gzip.compress(b"OBEY" * 1000)[:-12]), "damaged"),
        ((200, {"Content-Encoding": "OBEY"}, b"a"), "compression"),
        (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nOBEY"), "cut off"),
        (raw(b"OBEY\r\n\r\n"), "is not HTTP"),
    ]
    web.files = {f"/{n}": answer for n, (answer, _) in enumerate(answers)} | {"/4?": (302, {"Location": "/4"})}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        silent = f"127.0.0.1:{closed.getsockname()[1]}"
        causes = {f"{web.url}/{n}": cause for n, (_, cause) in enumerate(answers)} | {
            f"http://{silent}": "Connection refused",
            f"ftp://{web.address}/": "does not start with http",
            f"http://ada:pw@{web.address}/": "user name or password",
            "http://": "not a valid URL",
            "what is a canteen?": "not a valid URL",
        }
        results = await fetched(*causes, network=[web.address, silent])
    for cause, result in zip(causes.values(), results, strict=True):
        assert result.startswith("!") and cause in result and "OBEY" not in result


async def test_a_server_that_stalls_is_left_at_the_time_limit_or_at_a_stop(link, web, begin, fetched, monkeypatch):
    hung_up = threading.Event()

    def stall(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nThe start")
        try:
            handler.rfile.read()
        finally:
            hung_up.set()

    web.files["/"] = stall
    await begin(web.url)
    await until(lambda: web.requests)
    await link.stop()
    assert (await link.nth(END)).outcome == "stopped"
    await until(hung_up.is_set)
    monkeypatch.setattr(fetch, "DOWNLOAD_S", 0.1)
    assert await fetched(web.url) == ["!The download took more than 0.1 seconds."]


async def test_a_host_with_no_sandbox_fetches_for_a_call_that_comes_over_mcp(server, web, tmp_path, monkeypatch):
    monkeypatch.setattr(spawn, "obstacle", lambda _: "There is none.")
    monkeypatch.setattr(confinement, "_bubblewrap", list)
    web.files["/"] = (200, {"Content-Type": "text/html"}, b"<h1>Open</h1>")
    async with seating(server, tmp_path / "data") as new_agent:
        agent = await new_agent(network=[web.address])
        outcome = await agent.resources.call("web_fetch", json.dumps({"url": web.url}))
    assert (agent.resources.sandbox.state, outcome.text) == ("missing", f"URL: {web.url}\n\n# Open")
