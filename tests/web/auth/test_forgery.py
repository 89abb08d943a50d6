"""Another site can make a browser send its cookies. That alone must achieve nothing."""

import re

import pytest
from websockets.exceptions import InvalidStatus

FORM_PAGES = ["/people", "/agents", "/new-agent", "/new-channel", "/welcome", "/account"]


def test_no_form_works_without_its_own_browsers_token(site, access, join, fresh):
    member, visitor = join(), access(site)
    link = site.admin.post("/people", handle=fresh("guest"))["link"]
    visitor.http.get("/sign-in")
    fields = {"handle": member.handle, "password": member.password, "new_password": "another password"}
    for token in ("", "é", access(site).csrf("/sign-in"), join().csrf()):
        for browser, path in ((visitor, "/sign-in"), (visitor, link), (member, "/account"), (member, "/sign-out")):
            assert browser.http.post(path, data=fields | {"csrf": token}).status_code == 403
    assert member.is_signed_in
    assert not visitor.is_signed_in


def test_the_setup_form_needs_its_token(installation, access):
    visitor = access(installation.start("--no-host"))
    visitor.http.get(installation.setup_link)
    answer = visitor.http.post(installation.setup_link, data={"handle": "ada", "password": visitor.password})
    assert answer.status_code == 403
    assert not visitor.is_signed_in


def test_a_form_from_a_neighbouring_site_is_refused_even_with_the_token(join):
    member = join()
    answer = member.http.post("/sign-out", data={"csrf": member.csrf()}, headers={"Sec-Fetch-Site": "same-site"})
    assert answer.status_code == 403
    assert member.is_signed_in


def test_a_scripts_post_needs_the_token_in_its_header(join, fresh):
    admin, channel = join(admin=True), {"name": fresh("room"), "agents": []}
    for path in ("/api/v1/channels", "/ui/tour", "/ui/starters/open"):
        assert admin.http.post(path, json=channel).status_code == 403
    assert admin.http.post("/api/v1/channels", json=channel, headers={"X-CSRF-Token": admin.csrf()}).status_code == 201


@pytest.mark.parametrize("origin", ["https://example.com", "http://127.0.0.1:1", "null", None])
def test_a_socket_from_another_origin_is_refused(join, origin):
    with pytest.raises(InvalidStatus, match="403"), join().socket(origin=origin):
        pass


def test_every_page_forbids_inline_code_and_has_none(site, access, join, fresh):
    admin, room = join(admin=True), site.admin.channel(fresh("room"), [])["name"]
    pages = [admin.http.get(path) for path in (*FORM_PAGES, f"/channels/{room}", f"/channels/{room}/settings")]
    pages += [access(site).http.get(path) for path in ("/sign-in", "/join/spent", "/nowhere")]
    assert [page.status_code for page in pages] == [200] * 9 + [410, 404]
    for page in pages:
        assert page.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self'; ")
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        assert page.headers["Cache-Control"] == "no-store"
        assert not re.search(r"<style|<script(?![^>]* src=)|<[^>]* (style|on[a-z]+)=", page.text)
