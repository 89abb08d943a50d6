import html
import json
import re
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest

from support.fakes.oidc_provider import served_with_provider


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with served_with_provider(tmp_path_factory.mktemp("oidc"), "--no-host") as installation:
        yield installation


def leave(visitor, page="/sign-in", **fields):
    """Returns the provider's address that the page sends the browser to."""
    left = visitor.http.post("/sign-in/oidc", data={"csrf": visitor.csrf(page)} | fields)
    return html.unescape(re.search(r'content="0; url=(.*?)"', left.text)[1])


def vouched(url, claims):
    """Signs in at the provider, and returns the address that it sends the browser back to."""
    with httpx2.Client(trust_env=False) as browser:
        form = browser.get(url).next_request.url
        return browser.send(browser.post(form, data={"claims": json.dumps(claims)}).next_request).headers["Location"]


def sign_in(visitor, claims, page="/sign-in", **fields):
    return visitor.http.get(vouched(leave(visitor, page, **fields), claims))


def staff(sub, **claims):
    return {"sub": sub, "email": f"{sub}@example.com", "email_verified": True} | claims


def disconnect(visitor, handle):
    return visitor.http.delete(f"/api/v1/people/{handle}/identity", headers={"X-CSRF-Token": visitor.csrf()})


def me(visitor):
    return visitor.http.get("/api/v1/me").json().get("handle")


def test_a_verified_address_in_a_listed_domain_gets_one_account_that_outlasts_its_claims(site, access):
    first, later = access(site), access(site)
    url = leave(first, next="/agents")
    assert parse_qs(urlsplit(url).query)["code_challenge_method"] == ["S256"]
    claims = staff("1", preferred_username="Zoë.Ray", name="Zoë Ray", email="zoe@EXAMPLE.com")
    assert first.http.get(vouched(url, claims)).headers["Location"] == "/agents"
    assert first.http.get("/api/v1/me").json() == {
        "handle": "zoe-ray",
        "name": "Zoë Ray",
        "admin": False,
        "has_password": False,
    }
    assert sign_in(later, {"sub": "1", "preferred_username": "root"}, next="//x").headers["Location"] == "/"
    assert me(later) == "zoe-ray"
    assert [each["detail"]["method"] for each in site.admin.items("/audit", actor="zoe-ray", what="sign-in")] == [
        "oidc"
    ] * 2


@pytest.mark.parametrize(
    "claims",
    [
        staff("2", email_verified=False),
        staff("3", email_verified="false"),
        staff("4", email="a@notexample.com"),
        staff("5", email="example.com"),
        {"sub": "root", "preferred_username": "root"},
        None,
    ],
)
def test_nobody_else_gets_an_account(site, access, claims):
    visitor, people = access(site), site.admin.items("/people")
    assert sign_in(visitor, claims).status_code == 403
    assert not visitor.is_signed_in
    assert site.admin.items("/people") == people


def test_claiming_someones_name_or_address_gives_another_account(site, access):
    sign_in(visitor := access(site), staff("6", preferred_username="root", email="root@example.com"))
    assert me(visitor) == "root-2"


def test_an_answer_serves_only_the_browser_and_the_request_that_asked_for_it(site, access):
    asker, other = access(site), access(site)
    back = vouched(leave(asker), staff("seven"))
    assert other.http.get(back).status_code == 403
    own_state = parse_qs(urlsplit(leave(other)).query)["state"][0]
    assert "was not started in this browser" in other.http.get(back).text
    # With the right state, the code still belongs to another verifier.
    assert "could not be verified" in other.http.get(re.sub(r"state=\w+", f"state={own_state}", back)).text
    another_nonce = re.sub(r"nonce=\w+", "nonce=another", leave(other))
    assert "could not be verified" in other.http.get(vouched(another_nonce, staff("seven"))).text
    assert "could not be verified" in other.http.get(vouched(leave(other), staff("seven")) + "0").text
    assert other.http.post("/sign-in/oidc").status_code == 403
    assert not other.is_signed_in


def test_a_link_or_a_session_connects_an_identity_to_one_account(site, access, join, fresh):
    outsider, guest = {"sub": "8"}, access(site)
    link = site.admin.post("/people", handle=(handle := fresh("guest")))["link"]
    sign_in(guest, outsider, link, link=link.rpartition("/")[2])
    assert me(guest) == handle
    assert guest.http.get(link).status_code == 410
    assert "you have no password" in disconnect(guest, handle).text

    member = join()
    assert sign_in(member, outsider, "/account", connect="yes").status_code == 409
    assert sign_in(member, {"sub": "9"}, "/account", connect="yes").headers["Location"] == "/account"
    sign_in(elsewhere := access(site), {"sub": "9"})
    assert me(elsewhere) == member.handle
    assert not disconnect(member, member.handle).json()["has_identity"]
    assert sign_in(access(site), {"sub": "9"}).status_code == 403


def test_someone_who_is_disabled_gets_neither_in_nor_a_new_account(site, access):
    sign_in(visitor := access(site), staff("ten"))
    site.admin.post("/people/ten/disable")
    assert "has been disabled" in sign_in(visitor, staff("ten")).text
    assert not visitor.is_signed_in
    assert len(site.admin.items("/audit", what="sign-in.failed", subject="ten")) == 1
    site.admin.post("/people/ten/enable")
    sign_in(visitor, staff("ten"))
    assert me(visitor) == "ten"
