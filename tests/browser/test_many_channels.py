"""The sidebar, the switcher and the filters of someone in more channels than the sidebar lists."""

import pytest
from playwright.sync_api import expect

from orchestra.queries.channels.sidebar import MOST_LISTED


@pytest.fixture
def in_many(site, join):
    """Signs someone in who is in ten channels too many. The first ten have been idle longest."""

    def in_many(handle, **device):
        person = join(handle, **device)
        for number in range(MOST_LISTED + 10):
            site.admin.channel(f"{handle}-{number:02}", [], members=[handle])
        return person

    return in_many


def rows(page):
    return page.locator("#nav .channels li:visible").evaluate_all("all => all.map(row => row.innerText.split(/\\s+/))")


def test_every_tab_follows_and_matches_a_fresh_page_after_a_reconnect(site, in_many):
    ada = in_many("ada")
    ada.open("/people")
    other = ada.page.context.new_page()
    other.goto(f"{site.url}/channels/ada-00")
    expect(other.locator("#channel-list [aria-current] .name")).to_have_text("ada-00")
    expect(ada.page.locator("#more-link")).to_have_text("10 more")
    expect(ada.page.locator("#more-link")).to_be_in_viewport()

    focused = ada.page.get_by_role("link", name="ada-30")
    focused.focus()
    site.admin.say("ada-05", "@ada look")
    site.admin.say("ada-30", "@ada and here")
    for page in (ada.page, other):
        expect(page.locator("#channel-list li:nth-child(-n+2) .name")).to_have_text(["ada-05", "ada-30"])
        expect(page.locator("#inbox-link .mark")).to_have_text("2")
    expect(focused).to_be_focused()
    other.keyboard.press("Alt+Shift+ArrowDown")
    expect(other).to_have_url(f"{site.url}/channels/ada-05")
    expect(ada.page).to_have_title("(@1 · 1) People · Orchestra")

    ada.page.evaluate("dispatchEvent(new Event('pagehide'))")
    site.admin.say("ada-01", "@ada while you were away")
    site.admin.post("/channels/ada-30/close", status="finished")
    site.admin.http.delete("/channels/ada-40").raise_for_status()
    ada.page.evaluate("dispatchEvent(new Event('online'))")
    expect(ada.page.locator("#closed-list .name")).to_have_text(["ada-30"])
    followed = rows(ada.page)
    ada.open("/people")
    assert followed == rows(ada.page)
    assert followed[0] == ["#", "ada-01", "@1", "1"]


def test_a_channel_with_no_row_is_reached_by_the_switcher_and_suggested_by_filters(site, in_many):
    bob = in_many("bob")
    bob.open("/transcripts")
    expect(bob.page.locator("#channel-list")).not_to_contain_text("bob-03")
    bob.page.get_by_label("Channel", exact=True).fill("bob-03")
    expect(bob.page.locator("#channel-names option")).to_have_count(MOST_LISTED + 10)

    held = []
    bob.page.route("**/ui/channel-names", lambda route: held.append(route))
    with bob.page.expect_request("**/ui/channel-names"):
        bob.page.keyboard.press("ControlOrMeta+k")
    bob.page.keyboard.type("b03\n")
    held[0].continue_()
    bob.arrives_at("/channels/bob-03")


def test_on_a_phone_the_other_channels_are_a_press_away(site, in_many):
    cy = in_many("cy", viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True)
    cy.open("/people")
    cy.page.locator(".opens-nav").tap()
    cy.page.get_by_role("link", name="10 more").tap()
    cy.arrives_at("/channels")
    cy.page.get_by_role("searchbox", name="Name").fill(" CY 02")
    cy.press("Find")
    cy.page.locator("main").get_by_role("link", name="#cy-02", exact=True).tap()
    cy.arrives_at("/channels/cy-02")
