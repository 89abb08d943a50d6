import json
import re

import pytest
from playwright.sync_api import expect

from support.fakes.oidc_provider import served_with_provider


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with served_with_provider(tmp_path_factory.mktemp("site"), "--no-host") as installation:
        yield installation


def test_someone_signs_in_at_the_provider_and_an_admin_takes_their_access_away(site, join):
    ada, bob = join("ada", admin=True), join("bob")
    site.admin.script("a", "Hello.")
    site.admin.channel("plans", ["a"], owner="bob")

    def through_the_provider(button):
        bob.press(button)
        bob.page.get_by_label("Claims").fill(json.dumps({"sub": "42"}))
        bob.page.keyboard.press("Enter")

    bob.open("/account")
    through_the_provider("Connect")
    expect(bob.page.get_by_text("You can sign in with Example ID.")).to_be_visible()
    bob.press("Sign out")
    bob.page.goto(f"{site.url}/account")
    # The provider still knows him, so it asks nothing.
    bob.press("Sign in with Example ID")
    bob.arrives_at("/account")

    bob.page.get_by_label("What it is for").fill("Nightly build")
    bob.press("Make the token")
    expect(made := bob.page.locator("#new-token input")).to_have_value(re.compile("^orc_"))
    script = site.client(made.input_value())
    assert script.get("/me")["handle"] == "bob"
    (row := bob.page.locator("#tokens li", has_text="Nightly build")).get_by_role("button").click()
    expect(row).to_have_count(0)
    assert script.http.get("/me").status_code == 401

    bob.open("/channels/plans")
    ada.open("/people")
    ada.page.get_by_role("link", name="Manage bob").click()
    ada.arrives_at("/people/bob")
    ada.press("Make them an admin")
    expect(ada.page.get_by_role("button", name="Take the admin role away")).to_be_visible()
    ada.connected()
    ada.page.get_by_text("Disable @bob…").click()
    ada.press("Disable")
    expect(bob.page.get_by_role("heading", name="Sign in")).to_be_visible()

    ada.open("/channels/plans/delete")
    ada.press("Delete the channel")
    assert site.admin.get("/channels/plans")["owner"] == "ada"
    ada.page.get_by_label("Type its name").fill("#plans ")
    ada.press("Delete the channel")
    ada.arrives_at("/welcome")

    ada.open("/audit")
    ada.page.get_by_label("Who", exact=True).fill("@Ada")
    ada.press("Filter")
    expect(ada.page.locator("#entries b")).to_have_text(
        ["Channel deleted", "Person disabled", "Admin granted", "Sign-in succeeded", "Password set"]
    )
