from contextlib import closing

import pytest

from support.installation import Installation


def test_the_setup_link_creates_one_admin_and_keeps_what_was_typed_until_then(installation, access):
    link = installation.start("--no-host").setup_link
    first, second = access(installation), access(installation)
    assert "There is no admin yet" in first.http.get("/sign-in").text
    late = {"csrf": second.csrf(link), "handle": "late", "password": second.password}

    refused = first.submit(link, handle="all", name="Kept Name", password=first.password)
    assert refused.status_code == 422
    assert "is reserved" in refused.text
    assert 'value="Kept Name"' in refused.text
    assert first.password not in refused.text

    assert first.submit(link, handle=" @Ada ", password=first.password).headers["Location"] == "/welcome"
    assert first.http.get("/api/v1/me").json() == {"handle": "ada", "name": "", "admin": True, "has_password": True}
    assert first.http.get("/").headers["Location"] == "/welcome"
    assert second.http.post(link, data=late).status_code == 410
    assert not second.is_signed_in


def test_an_invitation_survives_a_preview_and_a_short_password_and_then_works_once(site, access, fresh):
    link, guest = site.admin.post("/people", handle=fresh("guest"))["link"], access(site)
    assert access(site).http.get(link).status_code == 200
    assert "at least 8 characters" in guest.submit(link, password="short").text
    assert not guest.is_signed_in

    guest.submit(link, password=guest.password)
    assert "You are in no channel yet" in guest.http.get("/").text
    assert access(site).http.get(link).status_code == 410


def test_a_new_link_replaces_the_last_link_and_once_used_the_password_and_sessions(site, access, join):
    before, after = join(), access(site)
    replaced, link = (site.admin.post(f"/people/{before.handle}/link")["link"] for _ in range(2))
    assert after.http.get(replaced).status_code == 410
    assert before.is_signed_in

    after.submit(link, password="another password")
    assert after.is_signed_in
    assert not before.is_signed_in
    assert before.sign_in(before.handle).status_code == 403


def test_a_token_of_another_kind_is_no_link_and_no_session(site, access):
    visitor = access(site)
    assert visitor.http.get(f"/join/{site.admin.token}").status_code == 410
    assert visitor.http.get(f"/setup/{site.admin.token}").status_code == 410
    visitor.http.cookies.set("orchestra_session", site.admin.token)
    assert not visitor.is_signed_in


def test_a_wrong_password_and_an_unknown_handle_get_the_same_answer(site, access, join):
    for handle in (join().handle, "nobody-here", "not a\0handle"):
        answer = access(site).sign_in(handle, "not the password")
        assert answer.status_code == 403
        assert "The handle or the password is wrong." in answer.text


def test_signing_in_reads_a_handle_as_typed_and_returns_to_the_page_that_was_wanted(site, access, join):
    handle, visitor = join().handle, access(site)
    form = visitor.http.get("/people").headers["Location"]
    answer = visitor.submit(form, handle=f" @{handle.upper()}", password=visitor.password)
    assert answer.headers["Location"] == "/people"
    assert {"httponly", "samesite=lax"} <= set(answer.headers["Set-Cookie"].lower().split("; "))


def test_signing_in_never_leads_to_another_site(join):
    visitor = join()
    for wanted in ("https://example.com", "//example.com", "/\\example.com", "/\t/example.com"):
        assert visitor.http.get("/sign-in", params={"next": wanted}).headers["Location"] == "/"


def test_signing_out_ends_the_session_on_the_server(site, access, join):
    visitor, copy = join(), access(site)
    copy.http.cookies.update(visitor.http.cookies)
    assert copy.is_signed_in
    visitor.http.post("/sign-out", data={"csrf": visitor.csrf()})
    assert not copy.is_signed_in


def test_changing_a_password_needs_the_old_one_and_signs_other_browsers_out(site, access, join):
    here, there = join(), access(site)
    there.sign_in(here.handle)
    assert here.submit("/account", password="not the password", new_password="cafe\u0301 au lait").status_code == 403
    assert there.is_signed_in

    assert here.submit("/account", password=here.password, new_password="cafe\u0301 au lait").status_code == 303
    assert here.is_signed_in
    assert not there.is_signed_in
    assert there.sign_in(here.handle, "caf\u00e9 au lait").status_code == 303


def test_guessing_is_throttled_until_a_new_link_is_used(site, access, join):
    handle, guesser = join().handle, access(site)
    assert [guesser.sign_in(handle, f"guess {number}").status_code for number in range(10)] == [403] * 10
    refused = guesser.sign_in(handle)
    assert refused.status_code == 429
    assert "try again in 10 minutes" in refused.text
    assert 0 < int(refused.headers["Retry-After"]) <= 600
    assert access(site).sign_in(join().handle).status_code == 303

    access(site).submit(site.admin.post(f"/people/{handle}/link")["link"], password="another password")
    assert guesser.sign_in(handle, "another password").status_code == 303


def test_behind_a_tls_proxy_cookies_are_secure_and_sockets_may_come_from_the_public_address(tmp_path, access):
    public = "https://orchestra.example"
    with closing(Installation(tmp_path, ORCHESTRA_PUBLIC_URL=public)) as installation:
        visitor = access(installation.start("--no-host"))
        assert installation.setup_link.startswith(f"{public}/setup/")
        assert "Secure" in visitor.http.get("/sign-in").headers["Set-Cookie"]
        with visitor.socket(origin=public) as socket:
            assert socket.response.status_code == 101


@pytest.mark.parametrize("path", ["/welcome", "/new-agent"])
def test_an_admins_page_tells_a_member_why_it_is_closed(join, path):
    answer = join().http.get(path)
    assert answer.status_code == 403
    assert "Only an admin may" in answer.text
