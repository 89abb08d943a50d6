"""Redacting and erasing from the page, while someone else has the text on theirs."""

from playwright.sync_api import expect

from support.installation import eventually

PASSWORD = "Tq7vXm2Lp9Rz"


def test_the_dialog_says_what_goes_and_every_open_page_loses_it(site, join):
    ada, bob = join("ada"), join("bob")
    call = {"tool": "todo_add", "arguments": {"text": f"Try {PASSWORD}"}}
    site.admin.script("echo", call, f"I will use {PASSWORD} and plum tree ladder, on the staging cluster.")
    site.admin.channel("ops", ["echo"], members=["ada", "bob"])
    for person in (ada, bob):
        person.open("/channels/ops")
    ada.say(f"On the staging cluster the password is {PASSWORD} and the words are plum tree ladder")
    expect(bob.posted).to_have_count(2)
    bob.front.locator(".message").first.hover()
    bob.front.get_by_role("button", name="Reply").first.click()
    bob.front.get_by_text("1 tool call").click()
    expect(bob.front.locator(".step-line[open]")).to_contain_text(PASSWORD)
    searching = type(bob)(bob.page.context.new_page(), bob.url)
    searching.open("/search?q=staging")
    expect(searching.page.locator("main")).to_contain_text(PASSWORD)

    ada.front.locator(".message").first.hover()
    ada.press("Redact")
    dialog = ada.page.get_by_role("dialog")
    expect(dialog.locator("[data-part=credentials] li")).to_have_text([PASSWORD])
    dialog.get_by_label("plum tree ladder").check()
    dialog.get_by_role("button", name="Redact").click()
    expect(bob.posted).to_have_text(["I will use [redacted] and [redacted], on the staging cluster."])
    for person in (ada, bob, searching):
        eventually(lambda: not any(word in person.page.content() for word in (PASSWORD, "plum")))  # noqa: B023


def test_an_answer_is_redacted_and_a_text_is_found_before_it_is_erased(site, join):
    cy, di = join("cy"), join("di")
    site.admin.script(
        "asker", {"tool": "ask_human", "arguments": {"question": "Which door?"}}, "The <b>green</b> one, then."
    )
    site.admin.channel("doors", ["asker"], members=["cy", "di"])
    for person in (cy, di):
        person.open("/channels/doors")
    cy.say("Open the <b>green</b> door")
    cy.page.get_by_label("Your answer").fill("The one with the key under the mat")
    cy.press("Answer")
    expect(di.posted).to_have_count(2)
    expect(di.page.get_by_role("button", name="Redact the answer")).to_have_count(0)
    cy.press("Redact the answer")
    cy.page.get_by_role("dialog").get_by_role("button", name="Redact").click()
    expect(di.front.locator(".ask")).to_contain_text("Redacted by @cy.")

    cy.page.get_by_text("Search, export and erase").click()
    cy.press("Erase a text…")
    dialog = cy.page.get_by_role("dialog")
    dialog.get_by_label("The exact text").fill("<b>green</b>")
    cy.press("Find it")
    expect(dialog.locator("li").first).to_have_text("message of @cy Open the <b>green</b> door")
    cy.press("Erase everywhere")
    expect(di.posted).to_have_text(["Open the [redacted] door", "The [redacted] one, then."])
