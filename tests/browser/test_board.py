"""The boards, and the counts of followed threads."""

from playwright.sync_api import expect

from support.axe import PHONE


def titles(person, stage):
    return person.page.locator(f"#stage-{stage} h3")


def test_cards_move_on_both_boards_and_lead_to_their_thread(site, host, join):
    ann, phone = join("ann"), join("ben", viewport=PHONE)
    site.admin.script("mover", "unused", host=host.name)
    site.admin.channel("moves", ["mover"], members=["ann", "ben"], threads="auto")
    ann.open("/channels/moves/board")
    phone.open("/board")
    thread = site.admin.say("moves", "@mover fix **<i>it</i>** for @ben")["thread"]
    turn, title = host.turn("mover"), ["@mover fix <i>it</i> for @ben"]
    for person in (ann, phone):
        expect(titles(person, "working")).to_have_text(title)
    titles(ann, "working").get_by_role("link").focus()
    turn.reply("Which one?")
    for person in (ann, phone):
        expect(titles(person, "needs_human")).to_have_text(title)
        expect(titles(person, "working")).to_have_count(0)
    expect(titles(ann, "needs_human").get_by_role("link")).to_be_focused()
    assert phone.page.locator(".sheet").evaluate("it => it.scrollWidth <= it.clientWidth")
    phone.page.locator(".thread-card").click()
    phone.arrives_at(f"/channels/{thread}")
    site.admin.post(f"/channels/{thread}/close", status="finished")
    expect(ann.page.locator("#stage-done")).to_contain_text("resolved")


def test_replies_in_followed_threads_count_under_their_channel_until_they_are_read(site, join):
    cy = join("cy")
    site.admin.channel("counts", [], members=["cy"])
    followed, other = (site.admin.post("/channels/counts/threads", text=text)["name"] for text in ("One", "Two"))
    cy.open("/channels/counts")
    for text in ("@cy look", "and here"):
        site.admin.say(other, "Not for them")
        site.admin.say(followed, text)
    expect(cy.page).to_have_title("(@1 · 2) #counts · Orchestra")
    expect(cy.page.locator("#channel-list .mark")).to_have_text(["@1", "2"])
    marks = cy.front.locator(".message", has_text="One").locator(".thread-line .tag")
    expect(marks).to_have_text("2 unread")
    expect(cy.front.locator(".thread-line .tag")).to_have_count(1)
    other_tab = type(cy)(cy.page.context.new_page(), cy.url)
    other_tab.open(f"/channels/{followed}")
    expect(marks).to_have_count(0)
    other_tab.page.close()
    site.admin.say(followed, "@cy once more")
    cy.open("/inbox")
    expect(cy.page.get_by_role("article")).to_contain_text("mentioned you in #counts, on “One”")
    cy.open("/board?unread=true")
    expect(titles(cy, "done")).to_have_text(["One"])
    cy.press("Mark all as read")
    expect(cy.page.get_by_role("heading", name="Nothing is unread")).to_be_visible()
    expect(cy.page).to_have_title("Your board · Orchestra")


def test_an_admin_finds_other_channels_and_what_waits_there_outside_the_sidebar(site, host, join):
    dee = join("dee", admin=True)
    site.admin.script("guarded", "unused", host=host.name, permissions=["shell"], approvers=["dee"])
    site.admin.channel("theirs", ["guarded"], threads="auto")
    site.admin.channel("hers", [], members=["dee"])
    dee.open("/channels")
    expect(dee.page.locator("#channel-list .name")).to_have_text(["hers"])
    expect(dee.page.get_by_role("list", name="Other channels")).to_contain_text("#theirs")
    site.admin.say("theirs", "Go")
    host.turn("guarded").permit("make")
    expect(dee.page.get_by_role("list", name="Waiting for you")).to_contain_text("#theirs")
    expect(dee.page.locator("#other-channels .mark")).to_have_text("1")
    site.admin.post("/channels/theirs/stop")
    expect(dee.page.locator("#other-channels .mark")).to_have_count(0)
