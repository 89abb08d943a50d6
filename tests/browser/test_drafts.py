"""Nothing typed is lost, whichever tabs are opened and closed, and nobody else sees it."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from support.installation import eventually


@pytest.fixture
def enter(site, join):
    """Opens a channel for two people, each in a browser of their own."""

    def enter(channel, *handles, agents=()):
        people = [join(handle) for handle in handles]
        site.admin.channel(channel, list(agents), members=list(handles))
        for person in people:
            person.open(f"/channels/{channel}")
        return people

    return enter


def new_tab(person, path):
    tab = type(person)(person.page.context.new_page(), person.url)
    tab.open(path)
    return tab


def stored(person):
    return person.page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_each_tab_and_each_person_keeps_a_draft_of_their_own(enter):
    ada, bob = enter("tabs", "ada", "bob")
    ada.box.fill("Ada's first")
    bob.box.fill("Bob's only")
    second = new_tab(ada, "/channels/tabs")
    second.say("Sent from the second tab")
    expect(bob.posted).to_have_text(["Sent from the second tab"])
    second.box.fill("Ada's second")
    for tab, text in ((ada, "Ada's first"), (second, "Ada's second"), (bob, "Bob's only")):
        tab.open("/channels/tabs")
        expect(tab.box).to_have_value(text)

    ada.page.close()
    second.page.close()
    third = new_tab(ada, "/channels/tabs")
    expect(third.box).to_have_value("Ada's second")
    expect(third.page.locator("#leftovers .prose")).to_have_text(["Ada's first"])
    third.press("Edit the unsent message")
    expect(third.box).to_have_value("Ada's first\n\nAda's second")
    third.press("Send")
    expect(bob.posted).to_have_count(2)
    expect(bob.box).to_have_value("Bob's only")
    eventually(lambda: "Ada's" not in stored(third))


def test_where_tabs_cannot_tell_who_is_open_a_second_one_still_erases_nothing(enter):
    [cy] = enter("plain", "cy")
    cy.page.context.add_init_script("delete Navigator.prototype.locks")
    cy.open("/channels/plain")
    cy.box.fill("Mine")
    second = new_tab(cy, "/channels/plain")
    expect(second.box).to_have_value("Mine")
    second.box.fill("")
    expect(second.page.locator("#leftovers .prose")).to_have_text(["Mine"])
    cy.open("/channels/plain")
    expect(cy.box).to_have_value("Mine")


def test_unsent_and_refused_messages_outlast_their_tab_and_are_posted_once(site, enter):
    di, eve = enter("outbox", "di", "eve")
    di.page.route("**/messages", lambda route: route.fulfill(status=409, json={"detail": "not now"}))
    di.say("Refused")
    expect(di.page.locator("#outbox")).to_contain_text("Not now.")
    di.page.route("**/messages", lambda route: route.abort())
    di.say("Unsent")
    expect(di.page.locator("#outbox")).to_contain_text("Trying again")
    di.page.close()

    first, second = new_tab(di, "/channels/outbox"), new_tab(di, "/channels/outbox")
    expect(eve.posted).to_have_text(["Unsent"])
    expect(eve.page.locator("#outbox")).to_be_empty()
    for tab in (first, second):
        expect(tab.page.locator("#outbox .prose")).to_have_text(["Refused"])
        expect(tab.page.locator("#outbox [role=alert]")).to_have_text("Not now.")
    with first.page.expect_event("dialog", lambda question: question.dismiss() or "#outbox" in question.message):
        first.press("Sign out")
    first.press("Edit the unsent message")
    expect(first.box).to_have_value("Refused")
    expect(second.page.locator("#outbox")).to_be_empty()
    assert site.admin.transcript("outbox") == [("di", "Unsent")]


def test_a_message_that_was_left_unsent_long_ago_waits_for_a_press(site, enter):
    [flo] = enter("stale", "flo")
    flo.page.route("**/messages", lambda route: route.abort())
    for text in ("Deploy now", "Never mind"):
        flo.say(text)
    flo.page.close()
    flo.page.context.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=1))
    later = new_tab(flo, "/channels/stale")
    unsent = later.page.locator("#outbox .unsent")
    expect(unsent.locator(".label")).to_have_text(["not sent", "not sent"])
    unsent.first.get_by_role("button", name="Discard").click()
    later.press("Retry")
    expect(later.posted).to_have_text(["Never mind"])
    assert "Deploy" not in stored(later)


def test_signing_out_clears_the_drafts_of_tabs_that_are_still_open(enter):
    [gus] = enter("leaving", "gus")
    gus.box.fill("Private words")
    second = new_tab(gus, "/people")
    second.press("Sign out")
    expect(gus.page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert "Private" not in stored(gus)


def test_only_the_id_of_a_quote_is_stored_and_a_draft_of_an_earlier_release_is_kept(site, enter):
    hal, ivy = enter("quotes", "hal", "ivy")
    original = site.admin.say("quotes", "The key is plum")
    hal.press("Reply")
    expect(hal.page.locator("#replying")).to_contain_text("The key is plum")
    hal.page.route("**/messages", lambda route: route.fulfill(status=409, json={"detail": "not now"}))
    hal.say("Really?")
    expect(hal.page.locator("#outbox .quote")).to_contain_text("The key is plum")
    hal.press("Reply")

    old = {"draft": "Old words", "quote": {"id": original["id"], "author": "root", "text": "The key is plum"}}
    for part, value in old.items():
        ivy.page.evaluate(
            "([k, v]) => localStorage.setItem(k, JSON.stringify(v))", [f"lasting/{part}/ivy/quotes", value]
        )
    for number in range(60):
        site.admin.say("quotes", f"number {number}")
    expect(ivy.posted).to_have_count(61)
    ivy.open(f"/channels/quotes?at={original['seq'] + 60}")
    expect(ivy.box).to_have_value("Old words")
    expect(ivy.page.locator("#replying")).to_contain_text("rootThe key is plum")
    assert "plum" not in stored(hal) + stored(ivy)

    site.admin.post(f"/channels/quotes/messages/{original['id']}/redact")
    for person in (hal, ivy):
        expect(person.page.locator("body")).not_to_contain_text("plum")


def test_words_on_a_question_follow_their_writer_between_tabs_and_go_with_an_option(site, host, enter):
    site.admin.script("asker", "unused", host=host.name)
    jo, kim = enter("asking", "jo", "kim", agents=["asker"])
    jo.say("Go.")
    (turn := host.turn("asker")).question("Which?", "This", "That")
    jo.page.get_by_label("Your answer").fill("only on staging")
    jo.page.close()
    inbox, chat = new_tab(jo, "/inbox"), new_tab(jo, "/channels/asking")
    expect(kim.page.get_by_label("Your answer")).to_have_value("")
    chat.press("That")
    answers = kim.front.locator(".ask.ended blockquote")
    expect(answers).to_have_text(["That only on staging"])

    turn.question("And now?", "Yes", "No")
    expect(inbox.page.locator("#inbox")).to_contain_text("And now?")
    chat.page.get_by_label("Your answer").fill("after lunch")
    expect(inbox.page.get_by_label("Your answer")).to_have_value("after lunch")
    inbox.press("Yes")
    expect(answers.last).to_have_text("Yes after lunch")
    eventually(lambda: "lunch" not in stored(chat))
    expect(chat.page.locator("#leftovers")).to_be_empty()


def test_the_mention_that_reply_puts_in_follows_the_quote(site, enter):
    for handle in ("coder", "critic"):
        site.admin.script(handle, f"From {handle}.")
    [lee] = enter("replies", "lee", agents=["coder", "critic"])
    lee.say("@all hello")
    expect(lee.posted).to_have_count(3)

    def reply_to(handle):
        message = lee.front.locator(".message", has_text=f"From {handle}.")
        message.get_by_role("button", name="Reply", exact=True).click()

    reply_to("coder")
    expect(lee.box).to_have_value("@coder ")
    lee.page.keyboard.press("Escape")
    expect(lee.box).to_have_value("")
    lee.page.keyboard.type("Why")
    reply_to("coder")
    lee.page.keyboard.type("?")
    lee.open("/channels/replies")
    reply_to("critic")
    expect(lee.box).to_have_value("@critic Why?")
    expect(lee.page.locator("#wakes")).to_have_text("Wakes @critic.")
    lee.press("Drop the quote")
    expect(lee.box).to_have_value("@critic Why?")
    reply_to("coder")
    expect(lee.box).to_have_value("@critic Why?")


def test_what_the_asker_types_in_the_composer_answers_the_question(site, host, enter):
    site.admin.script("curious", "unused", host=host.name)
    lea, max_ = enter("curious-room", "lea", "max", agents=["curious"])
    lea.say("Go.")
    turn = host.turn("curious")
    lea.box.fill("Begun before the question.")
    turn.question("Which?")
    tick, others = (each.page.get_by_label("Answer the question of @curious") for each in (lea, max_))
    expect(others).not_to_be_checked()
    max_.say("Unrelated.")
    expect(tick).not_to_be_checked()
    lea.box.press("Enter")
    expect(tick).to_be_checked()
    tick.uncheck()
    lea.say("One moment.")
    expect(lea.posted).to_have_count(4)
    expect(tick).to_be_checked()
    lea.say("The second.")
    expect(max_.front.locator(".ask.ended blockquote")).to_have_text(["The second."])
    expect(max_.front.locator(".entries .message").last).to_contain_text("answers curious")
    expect(tick).to_have_count(0)
