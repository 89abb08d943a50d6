"""The composer: mentions, whom a message wakes, Escape, steering, files and quotes."""

import pytest
from playwright.sync_api import expect

from orchestra.core import limits
from support.samples.images import image

HOSTILE = "<img src=x onerror=alert(1)>\"'.html"
BRING = """([type, name]) => {
  const data = new DataTransfer();
  data.items.add(new File(["words"], name));
  const made = { bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data };
  const box = document.querySelector("#composer textarea");
  box.dispatchEvent(type === "drop" ? new DragEvent(type, made) : new ClipboardEvent(type, made));
}"""


@pytest.fixture(scope="module", autouse=True)
def crew(site, host):
    site.admin.script("coder", "unused", host=host.name)
    site.admin.script("critic", "unused", host=host.name, label="<i>Zoë</i> the Reviewer")
    site.admin.script("private", "unused", host=host.name, users=["root"])


def enter(site, join, handle):
    person = join(handle)
    site.admin.channel(f"{handle}s", ["coder", "critic", "private"], members=[handle])
    person.open(f"/channels/{handle}s")
    return person


def pick(person, *files):
    with person.page.expect_file_chooser() as chooser:
        person.press("Attach files")
    chooser.value.set_files([{"name": name, "mimeType": "image/png", "buffer": data} for name, data in files])


def test_mentions_complete_and_the_line_says_whom_the_text_would_wake(site, join):
    ada = enter(site, join, "ada")
    line, options, keys = ada.page.locator("#wakes"), ada.page.get_by_role("option"), ada.page.keyboard
    expect(line).to_have_text("Wakes @coder.")
    ada.box.press_sequentially("Hi @C")
    expect(options.locator("b")).to_have_text(["coder", "critic"])
    expect(options.last).to_contain_text("<i>Zoë</i>")
    keys.press("ArrowDown")
    expect(ada.box).to_have_attribute("aria-activedescendant", "mention-critic")
    keys.press("Enter")
    keys.type("and @rev")
    options.click()
    keys.type("@ro")
    keys.press("Tab")
    expect(ada.box).to_have_value("Hi @critic and @critic @root ")
    expect(line).to_have_text("Wakes @critic. Notifies @root.")
    ada.box.fill("`@coder` @ghost @private mail@co")
    expect(line).to_have_text("Wakes nobody. @ghost is not in this channel. You are not allowed to wake @private.")
    expect(options).to_have_count(0)
    ada.say("Thanks, @root")
    expect(ada.posted).to_have_text(["Thanks, @root"])
    expect(line).to_have_text("Wakes @coder.")


def test_escape_closes_what_is_open_and_then_stops_only_ones_own_work_which_can_be_steered(site, host, join):
    bob = enter(site, join, "bob")
    site.admin.say("bobs", "@critic this is root's")
    host.turn("critic")
    bob.say("@coder go")
    host.turn("coder")
    expect(bob.page.locator("#escape")).to_have_text("Esc stops @coder")
    bob.page.get_by_label("Steer @coder now").check()
    bob.say("Use tabs")
    expect(bob.posted).to_have_count(3)
    expect(bob.page.get_by_label("Steer @coder now")).not_to_be_checked()

    stops = []
    bob.page.on("request", lambda request: request.url.endswith("/escape") and stops.append(request))
    bob.posted.first.hover()
    bob.page.locator("[data-reply]").first.click()
    bob.box.fill("@c")
    for closes in (bob.page.get_by_role("listbox"), bob.page.locator("#replying")):
        expect(closes).to_be_visible()
        bob.page.keyboard.press("Escape")
        expect(closes).to_be_hidden()
    assert stops == []
    bob.page.keyboard.press("Escape")
    expect(bob.front).to_contain_text("@bob stopped @coder.")
    expect(bob.box).to_have_value("@c")
    assert [(turn["agent"], turn["state"] == "active") for turn in site.admin.turns("bobs")][:2] == [
        ("critic", True),
        ("coder", False),
    ]
    assert [event["kind"] for event in site.admin.items("/channels/bobs/events")].count("agent.input_waiting") == 1


def test_files_come_by_picker_paste_and_drop_survive_a_reload_and_their_names_stay_text(site, join):
    cy = enter(site, join, "cy")
    tray = cy.page.locator("#uploads")
    pick(cy, ("shot.png", image(size=(700, 400))), (HOSTILE, b"<script>alert(1)</script>"))
    cy.page.evaluate(BRING, ["paste", "pasted.txt"])
    cy.page.evaluate(BRING, ["drop", "dropped.txt"])
    cy.page.evaluate(BRING.replace('"words"', f"new Uint8Array({limits.ATTACHMENT_BYTES + 1})"), ["drop", "huge.bin"])
    expect(cy.page.locator("#notices")).to_contain_text("huge.bin was not attached. A file holds at most 25 MiB.")
    expect(tray.get_by_role("progressbar")).to_have_count(0)
    cy.press("Remove pasted.txt")
    cy.open("/channels/cys")
    expect(tray.locator("bdi")).to_have_text(["shot.png", HOSTILE, "dropped.txt"])

    held = []
    cy.page.route("**/attachments?*", lambda route: held.append(route))
    cy.page.evaluate(BRING, ["drop", "slow.txt"])
    cy.say("@root see")
    expect(tray).to_contain_class("awaited")
    expect(tray.get_by_role("progressbar")).to_be_visible()
    held[0].continue_()
    files = cy.front.locator(".entries .files")
    expect(files.locator("bdi")).to_have_text(["shot.png", HOSTILE, "dropped.txt", "slow.txt"])
    expect(tray.locator("li")).to_have_count(0)
    expect(files.locator("img")).to_have_js_property("naturalWidth", 700)
    with cy.page.expect_download() as download:
        cy.page.evaluate("url => location.assign(url)", files.get_by_title(HOSTILE).get_attribute("href"))
    assert download.value.path().read_bytes() == b"<script>alert(1)</script>"


def test_a_reply_keeps_its_quote_and_file_through_a_retry_and_follows_a_redaction(site, join):
    dee = enter(site, join, "dee")
    original = site.admin.say("dees", "@dee the <b>key</b>\nis **42**")
    dee.posted.hover()
    dee.press("Reply")
    expect(dee.box).to_have_value("@root ")
    pick(dee, ("notes.txt", b"notes"))
    expect(dee.page.get_by_role("progressbar")).to_have_count(0)
    dee.open("/channels/dees")
    expect(dee.page.locator("#replying")).to_contain_text("the <b>key</b> is 42")

    dee.page.route("**/messages", lambda route: route.fulfill(status=409, json={"detail": "not now"}), times=1)
    dee.say("@root really?")
    dee.press("Edit the unsent message")
    expect(dee.page.locator("#uploads bdi")).to_have_text("notes.txt")
    dee.page.route("**/messages", lambda route: route.abort())
    dee.box.press("Enter")
    expect(dee.page.locator("#outbox")).to_contain_text("Trying again")
    dee.open("/channels/dees")
    dee.page.unroute("**/messages")
    quote = dee.front.locator(".entries .quote")
    expect(quote).to_have_text("root @dee the <b>key</b> is 42")
    [_, reply] = site.admin.items("/channels/dees/messages")
    assert (reply["reply_to"], [file["name"] for file in reply["attachments"]]) == (original["id"], ["notes.txt"])
    quote.click()
    expect(dee.page.locator(f"#message-{original['id']}")).to_be_focused()

    site.admin.post(f"/channels/dees/messages/{original['id']}/redact")
    expect(quote).to_have_text("root This message was redacted.")
    dee.open("/channels/dees")
    expect(quote).to_have_text("root This message was redacted.")


def test_the_box_is_one_key_from_the_messages_and_an_unsent_one_is_not_left_unasked(site, join):
    eve = enter(site, join, "eve")
    keys, asked = eve.page.keyboard, []
    eve.page.on("dialog", lambda question: (asked.append(question.type), question.accept()))
    eve.say("@root one")
    expect(eve.posted).to_have_count(1)
    keys.press("ArrowUp")
    expect(eve.front.locator(".entries .message")).to_be_focused()
    keys.type("two @root")
    keys.press("ControlOrMeta+a")
    keys.press("ControlOrMeta+x")
    keys.press("ArrowUp")
    keys.press("ControlOrMeta+v")
    expect(eve.box).to_have_value("two @root")
    eve.open("/channels/eves")
    assert asked == []

    eve.page.route("**/messages", lambda route: route.abort())
    eve.press("Send")
    expect(eve.page.locator("#outbox")).to_contain_text("Trying again")
    eve.open("/inbox")
    assert asked == ["beforeunload"]


def test_a_draft_outlasts_its_tab_but_not_signing_out(site, join):
    writer = join("drafter")
    site.admin.channel("drafts", [], members=["drafter"])
    writer.open("/channels/drafts")
    writer.box.fill("Half a thought")
    other = writer.page.context.new_page()
    writer.page.close()
    other.goto(f"{site.url}/channels/drafts")
    expect(other.get_by_label("Message", exact=True)).to_have_value("Half a thought")
    other.get_by_role("button", name="Sign out").click()
    expect(other.get_by_role("heading", name="Sign in")).to_be_visible()
    assert "Half a thought" not in other.evaluate("JSON.stringify(localStorage)")
