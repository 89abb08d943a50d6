"""Editing a message and opening a direct conversation, while someone else has the page open."""

import re

from playwright.sync_api import expect

from support.axe import serious_faults


def test_a_message_is_edited_in_place_and_every_page_follows(site, join):
    ada, bob = join("ada"), join("bob")
    site.admin.channel("notes", [], members=["ada", "bob"])
    for person in (ada, bob):
        person.open("/channels/notes")
    ada.say("Deploy to <b>stagnig</b>")
    expect(bob.posted).to_have_count(1)
    bob.front.locator(".message").hover()
    expect(bob.front.get_by_role("button", name="Edit")).to_have_count(0)
    bob.press("Reply")
    bob.say("Sure")
    expect(ada.posted).to_have_count(2)

    editor = ada.page.get_by_label("New text")
    for key in ("ArrowUp", "ArrowUp", "Enter"):
        ada.page.keyboard.press(key)
    expect(editor).to_have_value("Deploy to <b>stagnig</b>")
    editor.fill("Deploy to staging, @bob")
    ada.page.keyboard.press("Enter")
    expect(ada.front.locator(".message").first).to_be_focused()
    expect(bob.posted.first).to_have_text("Deploy to staging, @bob")
    expect(bob.front.locator("p.edited")).to_have_text("(edited)")
    expect(bob.front.locator(".mention")).to_have_count(0)
    expect(bob.front.locator("a.quote[data-edited] bdi")).to_have_text("Deploy to staging, @bob")
    ada.front.get_by_text("(edited)").click()
    expect(ada.front.locator(".versions .plain")).to_have_text(["Deploy to <b>stagnig</b>"])

    # A second tab saves first. This one keeps what was typed, and shows what it would replace.
    other = type(ada)(ada.page.context.new_page(), ada.url)
    other.open("/channels/notes")
    for tab, text in ((ada, "Mine"), (other, "The other tab's")):
        tab.front.locator(".message").first.hover()
        tab.press("Edit")
        tab.page.get_by_label("New text").fill(text)
    other.press("Save")
    expect(ada.posted.first).to_have_text("The other tab's")
    expect(editor).to_be_focused()
    ada.page.keyboard.press("Enter")
    expect(ada.front.get_by_role("alert")).to_contain_text("has changed since you began")
    expect(ada.posted.first).to_be_visible()
    ada.page.keyboard.press("Enter")
    expect(bob.posted.first).to_have_text("Mine")

    expect(editor).to_have_count(0)
    ada.page.keyboard.press("Enter")
    editor.fill("")
    ada.page.keyboard.press("Enter")
    expect(ada.front.get_by_role("alert")).to_contain_text("cannot be empty")
    assert serious_faults(ada.page) == []
    ada.page.keyboard.press("Escape")
    expect(editor).to_have_count(0)
    expect(ada.posted.first).to_have_text("Mine")


def test_one_press_opens_a_direct_conversation_that_says_who_can_read_it(site, join):
    cy = join("cy")
    site.admin.script("helper", "Between us.")
    cy.open("/agents")
    cy.press("Talk to helper directly")
    expect(cy.page).to_have_url(re.compile("/channels/helper-cy-"))
    cy.connected()
    expect(cy.page.locator("#title h1")).to_have_text("@helper")
    expect(cy.page.locator("#channel-list .name")).to_have_text(["helper"])
    cy.say("A private question")
    expect(cy.posted).to_have_text(["A private question", "Between us."])
    readers = cy.page.locator(".readers")
    expect(readers).to_contain_text("Besides @cy, only admins can read this: @root. Their visits go in the audit log.")
    site.admin.post("/people", handle="di", admin=True)
    expect(readers).to_contain_text("@di, @root.")

    name = cy.page.url.rpartition("/")[2]
    site.admin.post(f"/channels/{name}/messages", text="@cy Hello")
    expect(cy.page.locator("#title h1")).to_have_text(f"#{name}")
    expect(readers).to_have_count(0)
    expect(cy.front).to_contain_text("no longer a direct conversation")
    cy.connected()
    cy.press("Talk to helper directly")
    expect(cy.page.locator("#title h1")).to_have_text("@helper")
    expect(cy.posted).to_have_count(0)
