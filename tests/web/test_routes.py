"""Walks every route and page as each kind of person, in a Secretary's channel that is full of marked text."""

import inspect
import json
import re
import socket
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import pytest
from starlette.routing import Mount, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from orchestra.actions.people import accounts
from orchestra.api.authentication import CSRF_HEADER, SESSION_COOKIE, csrf_token
from orchestra.app import build_app
from orchestra.live.notifier import Listener
from orchestra.settings import Settings
from orchestra.store.tables import AuditEntry, Membership
from orchestra.web import assets
from support.action_harness import CHANNEL
from support.route_table import IN_A_THREAD, ROUTES, UNAUDITED, Who
from support.samples.full_channel import fill

pytestmark = pytest.mark.parametrize("new_settings", ["sqlite"], indirect=True)

HANDLES = {Who.OUTSIDER: "eve", Who.MEMBER: "bob", Who.OWNER: "olga", Who.ADMIN: "ada"}


@pytest.fixture
def app(harness, tmp_path):
    return build_app(Settings(data=tmp_path, outbound_networks="127.0.0.1"), harness.actions)


@pytest.fixture
def nowhere():
    """An address of the test's own, at which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}/x"


def routes_of(app, prefix=""):
    if inspect.isfunction(app):
        app = inspect.getclosurevars(app).nonlocals["app"]
    if not hasattr(app, "routes"):
        assert prefix == assets.PREFIX
        yield "GET /static/{path}"
    for route in getattr(app, "routes", ()):
        path = prefix + re.sub(r":\w+", "", route.path)
        if isinstance(route, Mount):
            yield from routes_of(route.app, path)
        else:
            methods = ["SOCKET"] if isinstance(route, WebSocketRoute) else route.methods - {"HEAD"}
            yield from (f"{method} {path}" for method in methods)


def test_scripts_are_compressed_and_pages_are_not(app):
    client = TestClient(app, headers={"Accept-Encoding": "gzip"})
    script = client.get(f"{assets.PREFIX}/js/pages/channel.js")
    assert script.headers["Content-Encoding"] == "gzip"
    assert script.content == (assets.FOLDER / "js/pages/channel.js").read_bytes()
    page = client.get("/sign-in")
    assert page.status_code == 200 and "Content-Encoding" not in page.headers


def test_every_route_has_an_entry(app):
    assert set(routes_of(app)) == {name.partition("?")[0].replace("STREAM", "GET") for name in ROUTES}


class Walker:
    def __init__(self, app, harness, who, nowhere, *, in_a_thread):
        self._things = fill(harness, nowhere, in_a_thread=in_a_thread)
        self._nowhere, self._notifier, self.channel = nowhere, harness.actions.notifier, self._things["channels"]
        self._http = TestClient(app, headers={"Origin": "http://testserver"})
        if who is not Who.STRANGER:
            session = harness.do(accounts.issue, "session", HANDLES[who])
            self._http.cookies[SESSION_COOKIE], self._http.headers[CSRF_HEADER] = session, csrf_token(session)

    def go(self, name, entry):
        """The status, with a way to the sign-in page counted as 401, and all the text that came."""
        method, path = name.split()
        path = path.replace("/static/{path}", f"{assets.PREFIX}/icon.svg").replace("{stream}", "stdout")
        path = re.sub(r"([\w-]+)/{\w+}", lambda found: f"{found[1]}/{self._things[found[1]]}", path)
        path += f"?{entry.query}" * bool(entry.query)
        if method == "SOCKET":
            return self._listen(path)
        if method == "STREAM":
            # The client waits for the end, so the server shuts down as soon as the stream has caught up.
            with patch.object(Listener, "wait", side_effect=lambda _: self._notifier.close() or set()):
                answer = self._http.get(path, headers={"Accept": "text/event-stream"})
            self._notifier.closed = False
        elif path == "/sign-out":
            answer = self._http.post(path, data={"csrf": self._http.headers.get(CSRF_HEADER, "")})
        else:
            body = json.dumps(entry.body or {}).replace("{nowhere}", self._nowhere)
            answer = self._http.request(method, path, content=None if method == "GET" else body)
        is_turned_away = answer.url.path == "/sign-in" and path not in ("/sign-in", "/sign-out")
        return 401 if is_turned_away else answer.status_code, answer.text

    def _listen(self, path):
        layout = re.search(r'data-layout="([\w-]+)"|$', self._http.get(f"/channels/{self.channel}").text)[1]
        url = f"{path}?assets={assets.PREFIX}&channel={self.channel}&layout={layout}"
        with suppress(WebSocketDisconnect), self._http.websocket_connect(url) as tab:
            # The first frame has all that has happened.
            return 200, tab.receive_text()
        return 403, ""


def expected(name, entry, who):
    if who >= entry.least:
        return entry.status
    if name.startswith("SOCKET"):
        return 403
    if who is Who.STRANGER:
        return 401
    return 404 if who is Who.OUTSIDER and is_in_a_channel(name) else entry.refusal


def is_in_a_channel(name):
    return any(part in name for part in ("/channels/{name}", "/approvals/", "/questions/"))


def routes_in_a_thread():
    """Returns the routes that read, and those that write in a channel, each with what it answers for a thread."""
    chosen = (
        name for name in ROUTES if not name.startswith(("POST", "PUT", "PATCH", "DELETE")) or is_in_a_channel(name)
    )
    return {name: replace(ROUTES[name], **IN_A_THREAD.get(name, {})) for name in chosen}


@pytest.mark.parametrize("place", ["channel", "thread"])
@pytest.mark.parametrize("who", Who, ids=lambda who: who.name.lower())
def test_each_route_lets_through_only_whom_it_should_and_shows_them_only_what_they_may_read(
    app, harness, who, place, nowhere
):
    walker, faults = Walker(app, harness, who, nowhere, in_a_thread=place == "thread"), []
    places = (CHANNEL, walker.channel)
    for name, entry in (routes_in_a_thread() if place == "thread" else ROUTES).items():
        harness.audit_admin_reads()
        recorded = len(harness.rows(AuditEntry, channel=places))
        status, text = walker.go(name, entry)
        is_recorded = len(harness.rows(AuditEntry, channel=places)) > recorded
        is_from_outside = who is Who.ADMIN and not harness.rows(Membership, human="ada")
        shows_front, shows_backstage = "giraffe" in text, "zebra" in text
        checks = {
            f"answers {status}: {text[:200]}": status != expected(name, entry, who),
            "shows the channel": shows_front and who < Who.MEMBER,
            "shows backstage": shows_backstage and who < Who.OWNER,
            "does not show backstage": entry.backstage and who >= Who.OWNER and not shows_backstage,
            UNAUDITED: is_from_outside and (shows_front or shows_backstage) and not is_recorded,
        }
        faults += [f"{name} {fault}" for fault, is_so in checks.items() if is_so and fault != entry.excused]
    assert not faults, "\n".join(faults)
