"""Tokens, sessions and the audit log, on a real server."""

import pytest
from websockets.exceptions import ConnectionClosed

from support.fakes.manual_host import manual_host
from support.installation import TIMEOUT_S


def write(visitor, method, path, **body):
    return visitor.http.request(method, f"/api/v1{path}", json=body, headers={"X-CSRF-Token": visitor.csrf()})


def room_for(site, fresh, human):
    agent = site.admin.script(fresh("agent"), "Hello.", host="nowhere")["handle"]
    return write(human, "POST", "/channels", name=fresh("room"), agents=[agent]).json()["name"]


def is_refused(socket):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            socket.recv(TIMEOUT_S)
    return closed.value.rcvd.code == 4403


def test_revoking_one_token_or_session_ends_its_connections_and_no_others(site, join, access, fresh):
    human, laptop = join(), access(site)
    laptop.http.headers["User-Agent"] = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
    laptop.sign_in(human.handle)
    room = room_for(site, fresh, human)
    doomed, kept = (write(human, "POST", "/tokens", label=label).json() for label in ("<b>old", "new"))
    listed = human.http.get("/api/v1/tokens")
    assert [(each["kind"], each["label"], each["current"]) for each in listed.json()["items"]] == [
        ("session", "A browser, from 127.0.0.1", True),
        ("session", "Firefox on Linux, from 127.0.0.1", False),
        ("api", "<b>old", False),
        ("api", "new", False),
    ]
    assert doomed["token"] not in listed.text
    assert "&lt;b&gt;old" in human.http.get("/account").text
    assert write(join(), "DELETE", f"/tokens/{doomed['id']}").status_code == 404

    script = site.client(doomed["token"]).http
    with script.stream("GET", f"/channels/{room}/events", headers={"Accept": "text/event-stream"}) as stream:
        assert next(lines := stream.iter_lines()) == "id: 1"
        assert site.run("token", "revoke", f" {doomed['id'].upper()}").returncode == 0
        assert ": still here" not in list(lines)
    assert script.get("/me").status_code == 401
    with laptop.follow(room) as socket:
        socket.recv(TIMEOUT_S)
        write(human, "DELETE", f"/tokens/{listed.json()['items'][1]['id']}")
        assert is_refused(socket)
    assert human.is_signed_in
    assert site.client(kept["token"]).get("/me")["handle"] == human.handle


def test_a_hosts_token_is_an_admins_to_revoke_even_if_it_has_someones_name(site, join):
    human = join()
    with manual_host(site, human.handle) as host:
        [token] = [each for each in site.admin.items("/tokens", holder=human.handle) if each["kind"] == "host"]
        assert token["id"] not in human.http.get("/api/v1/tokens").text
        assert f"DELETE tokens/{token['id']}" in join(admin=True).http.get(f"/hosts/{human.handle}/tokens").text
        assert write(human, "DELETE", f"/tokens/{token['id']}").status_code == 404
        site.admin.http.delete(f"/tokens/{token['id']}")
        with pytest.raises(ConnectionClosed):
            host.turn("nobody")


def test_disabling_someone_shuts_every_door_and_enabling_opens_only_the_password(site, join, fresh):
    human = join()
    room, person = room_for(site, fresh, human), f"/people/{human.handle}"
    script = site.client(write(human, "POST", "/tokens").json()["token"]).http
    link = site.admin.post(f"{person}/link")["link"]
    with human.follow(room) as socket:
        socket.recv(TIMEOUT_S)
        assert site.admin.post(f"{person}/disable")["disabled"]
        assert is_refused(socket)
    assert "has been disabled" in human.sign_in(human.handle).text
    assert site.admin.http.post(f"{person}/link").status_code == 409
    site.admin.post(f"{person}/enable")
    assert (human.is_signed_in, script.get("/me").status_code, human.http.get(link).status_code) == (False, 401, 410)
    human.sign_in(human.handle)
    assert human.http.get(f"/api/v1/channels/{room}").json()["owner"] == "root"


def test_the_log_has_sign_ins_and_never_what_a_stranger_typed(site, join, access):
    human, stranger = join(), access(site)
    stranger.sign_in(human.handle, "a wrong password")
    stranger.sign_in("my-password-in-the-wrong-field")
    entries = site.admin.items("/audit", subject=f" @{human.handle.upper()}", since="", what="")
    assert [(each["actor"], each["what"]) for each in entries] == [
        ("root", "person.added"),
        (human.handle, "password.set"),
        (human.handle, "sign-in.succeeded"),
        ("", "sign-in.failed"),
    ]
    assert "wrong-field" not in str(site.admin.items("/audit"))
    day = entries[0]["at"][:10]
    assert site.admin.items("/audit", subject=human.handle, since=day, until=day)[0] == entries[0]
    assert site.admin.items("/audit", until="2001-01-01") == site.admin.items("/audit", what="sign") == []
