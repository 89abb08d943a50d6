"""Threads on a channel's page: the line under a root message, the two panes and the composer."""

import re

from playwright.sync_api import expect

from support.axe import PHONE, WIDE, serious_faults
from support.installation import eventually

TOUCH = {"viewport": PHONE, "is_mobile": True, "has_touch": True}


def line_under(lane, text):
    return lane.locator(".entries .message", has_text=text).locator(".thread-line")


def pane_of(person):
    pane = person.page.frame_locator("#pane")
    expect(pane.locator("body")).to_have_attribute("data-connected", "true")
    return pane


def enter(person, line):
    path = line.locator(".replies").get_attribute("href")
    line.click()
    person.arrives_at(path)
    return path.removeprefix("/channels/")


def test_three_people_share_one_crew_and_each_gets_their_own_result(site, host, join, origin):
    ann, ben, cat = join("ann", admin=True), join("ben"), join("cat", **TOUCH)
    for agent in ("sam", "coder"):
        site.admin.script(agent, "unused", host=host.name, permissions=["shell"])
    site.admin.post("/projects", name="app", source=str(origin.path))
    crew = {"mode": "secretary", "secretary": "sam", "threads": "auto", "projects": ["app"]}
    site.admin.channel("shared", ["sam", "coder"], members=["ann", "ben", "cat"], **crew)
    requests, working = {ann: "login", ben: "export", cat: "search"}, {}
    for person in requests:
        person.open("/channels/shared")
    for person, what in requests.items():
        person.box.fill(f"Fix the {what}")
        expect(person.page.locator("#wakes")).to_have_text("Wakes @sam. Opens a thread.")
        person.press("Send")
        expect(person.page.locator("#notices")).to_contain_text("Your message started a thread.")
        sam = host.turn("sam")
        sam.call("dispatch", agents=["coder"], instruction=f"Look into the {what}.")
        sam.reply(f"Started on the {what}.")
        working[person] = host.turn("coder")
    working[ann].permit("make deploy")
    working[cat].published("app", "c" * 40, "https://example.com/team/app/pull/7")

    expect(line_under(ben.front, "Fix the search").get_by_role("link", name="Pull request #7")).to_be_visible()
    expect(line_under(cat.front, "Fix the login")).to_contain_text("waiting for an approval")
    expect(line_under(cat.front, "Fix the export")).to_contain_text(re.compile("1 reply.*coder is working", re.S))
    expect(cat.page.locator("#thread-activity")).to_contain_text("3 threads under way")
    for person in requests:
        person.page.get_by_role("link", name="Go to it").click()
        expect(person.page.locator("#root")).to_contain_text(f"Fix the {requests[person]}")
        person.connected()
    expect(ann.backstage).to_contain_text("Look into the login.")
    expect(ben.backstage).to_have_count(0)

    def finish(person):
        working[person].reply("Fixed.")
        host.turn("sam").reply(f"@you the {requests[person]} is fixed.")
        expect(person.posted).to_have_text([f"Started on the {requests[person]}.", re.compile(requests[person])])
        expect(person.front.locator(".mentions-me")).to_contain_text(f"the {requests[person]} is fixed.")

    # The card holds up neither of the others.
    finish(cat)
    finish(ben)
    expect(line_under(pane_of(ann), "Fix the export")).to_contain_text("the export is fixed.")
    assert serious_faults(ann.page) == []
    ann.page.set_viewport_size(WIDE)
    ann.press("Accept")
    expect(line_under(pane_of(ben), "Fix the login")).to_contain_text("coder is working")
    finish(ann)

    # A phone shows the thread alone, and has a way back.
    assert cat.page.locator("#channel").bounding_box()["width"] == PHONE["width"]
    assert cat.page.locator("#pane").get_attribute("src") is None
    cat.page.get_by_role("link", name="Back to #shared").tap()
    expect(cat.front.locator(".linked")).to_contain_text("Fix the search")
    expect(cat.posted).to_have_text([f"Fix the {what}" for what in requests.values()])
    expect(cat.page.locator("#thread-activity")).to_be_hidden()


def test_a_thread_opens_by_keyboard_beside_its_channel_and_each_keeps_its_own_draft(site, join):
    dan = join("dan")
    site.admin.channel("panes", [], members=["dan"])
    root = site.admin.say("panes", "The password is hunter2")
    thread = f"panes.{root['id']}"
    dan.open("/channels/panes")
    dan.box.fill("for the channel")
    dan.front.locator(".message").focus()
    for key in ("Tab", "Tab", "Enter"):
        dan.page.keyboard.press(key)
    dan.arrives_at(f"/channels/{thread}")
    pane = pane_of(dan)
    beside = pane.get_by_role("textbox", name="Message")
    expect(beside).to_have_value("for the channel")
    expect(dan.box).to_be_focused()
    assert dan.page.locator("#pane").bounding_box()["x"] < dan.page.locator("#channel").bounding_box()["x"]
    expect(dan.page.get_by_role("link", name="Channel settings")).to_have_count(0)

    dan.page.keyboard.type("for the thread")
    dan.page.reload()
    expect(dan.box).to_have_value("for the thread")
    pane_of(dan)
    dan.box.press("Enter")
    beside.press("Enter")
    expect(dan.posted).to_have_text(["for the thread"])
    expect(pane.locator(".entries .prose")).to_have_text(["The password is hunter2", "for the channel"])
    expect(line_under(pane, "hunter2")).to_contain_text(re.compile("1 reply.*dan for the thread", re.S))

    site.admin.post(f"/channels/panes/messages/{root['id']}/redact")
    expect(dan.page.locator("#root")).to_contain_text("Redacted by @root.")
    pane.get_by_role("button", name="Reply in thread").click()
    expect(dan.page.locator("#root")).to_contain_text("for the channel")
    dan.page.go_back()
    dan.arrives_at(f"/channels/{thread}")
    pane_of(dan).locator(".thread-line").last.click()
    expect(dan.page.locator("#root")).to_contain_text("for the channel")

    seq = site.admin.say(thread, "a later reply")["seq"]
    dan.open(f"/channels/{thread}?at={seq}")
    pane_of(dan)
    expect(dan.front.locator(".linked", has_text="a later reply")).to_be_focused()


def test_a_busy_agent_makes_the_composer_propose_a_thread_and_a_retry_opens_only_one(site, host, join):
    eli = join("eli")
    site.admin.script("smith", "unused", host=host.name)
    site.admin.channel("forge", ["smith"], members=["eli"])
    site.admin.say("forge", "@smith the first job")
    first = host.turn("smith")
    eli.open("/channels/forge")
    eli.box.fill("@smith the second job")
    expect(eli.page.locator("#wakes")).to_contain_text("@smith is busy. A new thread would not wait.")
    assert serious_faults(eli.page) == []
    eli.page.set_viewport_size(WIDE)
    tick = eli.page.get_by_label("In a new thread")
    tick.check()
    eli.page.reload()
    expect(tick).to_be_checked()

    tries = []

    def lose_the_first_answer(route):
        tries.append(answer := route.fetch())
        route.fulfill(response=answer) if tries[1:] else route.abort()

    # With no socket, only the answer can tell the page that its message was posted.
    eli.page.route_web_socket(re.compile("/ui/live"), lambda socket: None)
    eli.page.route("**/root-messages", lose_the_first_answer)
    eli.page.reload()
    eli.box.press("Enter")
    expect(eli.page.locator("#notices")).to_contain_text("Your message started a thread.")
    expect(tick).not_to_be_checked()
    assert [answer.status for answer in tries] == [201, 200]
    [thread] = site.admin.items("/channels/forge/threads")
    host.turn("smith")
    first.reply("Done.")

    watcher = join("eli-too")
    site.admin.patch("/channels/forge", members=["eli", "eli-too"])
    watcher.open("/channels/forge")
    questions = []
    watcher.page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    watcher.press("Stop all, threads too")
    assert questions == ["Stop all work in this channel and in 1 thread, whoever asked for it?"]
    eventually(lambda: site.admin.items(f"/channels/{thread['name']}/turns")[0]["state"] != "active")


def test_a_thread_is_resolved_reopened_and_followed_from_its_page(site, host, join):
    fay = join("fay")
    site.admin.script("clerk", "unused", host=host.name)
    site.admin.channel("desk", ["clerk"], members=["fay"])
    thread = site.admin.post("/channels/desk/threads", text="@clerk file it")["name"]
    host.turn("clerk")
    fay.open("/channels/desk")
    enter(fay, line_under(fay.front, "file it"))
    questions = []
    fay.page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    fay.press("Resolve")
    expect(line_under(pane_of(fay), "file it")).to_contain_text("resolved")
    assert "@clerk" in questions[0]
    fay.press("Reopen")
    fay.press("Resolve")
    expect(fay.page.locator("#closure")).to_contain_text("A new message reopens it.")

    button = fay.page.locator("#follow")
    expect(button).to_have_text("Follow")
    fay.say("@root one more thing")
    expect(fay.page.locator("#closure")).to_be_empty()
    expect(button).to_have_text("Unfollow")
    for press, then in (("Unfollow", "Follow"), ("Follow", "Unfollow")):
        fay.press(press)
        expect(button).to_have_text(then)
        fay.page.reload()
        expect(button).to_have_text(then)

    site.admin.post("/channels/desk/close", status="finished")
    expect(fay.page.locator("#closure")).to_contain_text("#desk is finished")
    expect(fay.box).to_be_hidden()
    assert site.admin.get(f"/channels/{thread}")["status"] == "finished"


def test_a_root_message_is_edited_from_its_thread_and_from_its_channel(site, join):
    hal, ivy = join("hal"), join("ivy", **TOUCH)
    site.admin.channel("roots", [], members=["hal", "ivy"])
    hal.open("/channels/roots")
    hal.page.get_by_label("In a new thread").check()
    hal.say("@ivy a tpyo")
    ivy.open(f"/channels/{enter(hal, line_under(hal.front, 'tpyo'))}")
    pane, mine, theirs = pane_of(hal), hal.page.locator("#root .message"), ivy.page.locator("#root .mentions-me")
    expect(theirs.get_by_role("button")).to_have_count(2)

    for key in ("ArrowUp", "Enter"):
        hal.page.keyboard.press(key)
    hal.page.get_by_label("New text").fill("@ivy a typo")
    hal.page.keyboard.press("Enter")
    for shown in (mine, theirs, pane.locator(".entries .message")):
        expect(shown).to_contain_text(re.compile(r"a typo.*\(edited\)", re.S))
    expect(mine).to_be_focused()
    mine.get_by_text("(edited)").click()
    expect(mine.locator(".versions .plain")).to_have_text(["@ivy a tpyo"])

    pane.locator(".entries .message").press("Enter")
    pane.get_by_label("New text").fill("@ivy no typo")
    hal.page.keyboard.press("Enter")
    expect(theirs).to_contain_text("no typo")
    expect(line_under(pane, "no typo")).to_be_visible()

    site.admin.patch("/channels/roots", owner="ivy")
    theirs.tap()
    theirs.get_by_role("button", name="Redact").tap()
    ivy.page.locator("#redact").get_by_role("button", name="Redact").tap()
    expect(mine).to_contain_text("Redacted by @ivy.")


def test_the_pane_marks_nothing_as_read_until_the_first_unread_message_has_been_shown(site, join):
    jo = join("jo")
    site.admin.channel("backlog", [], members=["jo"])
    jo.open("/channels/backlog")
    jo.say("Back soon")
    expect(jo.posted).to_have_count(1)
    jo.open("/board")
    for text in ("@jo do not miss this", "Filler\n\n" * 19, "More\n\n" * 19):
        site.admin.say("backlog", text)
    thread = site.admin.post("/channels/backlog/threads", text="@jo a topic")["name"]
    site.admin.say(thread, "A reply")
    jo.open(f"/channels/{thread}")
    pane = pane_of(jo)
    site.admin.say(thread, "Another")
    expect(line_under(pane, "a topic")).to_contain_text("Another")
    marks = jo.page.locator("#channel-list .mark")
    expect(marks).to_have_text(["@2", "4"])
    pane.locator(".unread-line").scroll_into_view_if_needed()
    expect(marks.first).to_have_text("@1")
    pane.get_by_role("button", name="Jump to the latest").click()
    expect(marks).to_have_count(0)


def test_a_line_catches_up_with_what_happened_while_the_socket_was_down(site, join):
    gus = join("gus", admin=True)
    site.admin.channel("gaps", [], members=["gus"])
    thread = site.admin.post("/channels/gaps/threads", text="A topic")["name"]
    gus.open("/channels/gaps")
    site.admin.say(thread, "while it watched")
    expect(line_under(gus.front, "A topic")).to_contain_text("while it watched")
    gus.page.evaluate("dispatchEvent(new Event('pagehide'))")
    site.admin.say(thread, "<b>while it was away</b>")
    gus.page.evaluate("dispatchEvent(new Event('online'))")
    expect(line_under(gus.front, "A topic")).to_contain_text(re.compile("2 replies.*<b>while it was away</b>", re.S))

    gus.page.goto(f"{site.url}/channels/{thread}/settings")
    gus.arrives_at("/channels/gaps/settings")
    gus.page.get_by_label("One for each request").check()
    gus.press("Save")
    gus.arrives_at("/channels/gaps")
    assert site.admin.get("/channels/gaps")["threads"] == "auto"
