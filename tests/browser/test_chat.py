import re
import threading

from playwright.sync_api import expect

from orchestra.text.markdown import render_markdown
from support.fakes.provider_endpoint import Status
from support.fakes.provider_formats import chat
from support.installation import TIMEOUT_S

ENDLESS = {"text": "**Counting** " + " ".join(f"n{number}" for number in range(2000)), "wait_s": 100}


def test_two_humans_share_a_channel_watch_a_reply_stream_and_stop_it(site, join):
    ada, bob = join("ada"), join("bob")
    site.admin.script("counter", ENDLESS, "A *short* one.")
    site.admin.channel("shared", ["counter"], members=["ada", "bob"])
    bob.page.get_by_role("link", name="shared").click()
    ada.open("/channels/shared")

    ada.say("@counter count")
    for person in (ada, bob):
        expect(person.posted).to_have_text(["@counter count"])
        expect(person.draft.locator("strong")).to_have_text("Counting")
        expect(person.draft).to_contain_text("n20 ")
        expect(person.page.locator("#activity")).to_contain_text("counter is working")
        expect(person.front.locator(".writing header")).to_contain_text("scripted")

    bob.press("Stop this turn of counter")
    for person in (ada, bob):
        expect(person.front.locator(".note")).to_contain_text("@bob stopped @counter.")
        expect(person.front.locator(".cut-short .state")).to_have_text("stopped")
        expect(person.front.locator(".cut-short .prose")).to_contain_text("n20 ")
        expect(person.page.locator("#seat-counter")).to_contain_text("idle")
        expect(person.draft).to_have_count(0)

    bob.say("@counter again")
    expect(ada.posted).to_have_text(["@counter count", "@counter again", "A short one."])
    watched = ada.front.locator(".entries").inner_text()
    ada.page.reload()
    ada.connected()
    assert ada.front.locator(".entries").inner_text() == watched


def test_a_selection_in_a_streaming_reply_survives_and_restart_begins_the_reply_again(site, join):
    cy = join("cy")
    site.admin.script("talker", ENDLESS)
    site.admin.channel("selecting", ["talker"], members=["cy"])
    cy.open("/channels/selecting")
    cy.say("go")
    expect(cy.draft).to_contain_text("n1 ")
    cy.draft.locator("strong").select_text()
    expect(cy.draft).to_contain_text(f"n{len(cy.draft.inner_text().split()) + 5} ")
    assert cy.page.evaluate("getSelection().toString()") == "Counting"

    cy.press("Restart talker")
    expect(cy.front.locator(".writing header")).to_contain_text("attempt 2")
    cy.press("Stop talker")
    expect(cy.front.locator(".note").last).to_contain_text("@cy stopped @talker.")


def test_a_draft_that_arrives_in_blocks_always_equals_its_whole_rendering(site, host, join):
    wes = join("wes")
    site.admin.script("author", "unused", host=host.name)
    site.admin.channel("blocks", ["author"], members=["wes"])
    wes.open("/channels/blocks")
    wes.say("go")
    turn, text = host.turn("author"), ""

    def write(piece):
        nonlocal text
        turn.write(len(text), piece)
        text += piece
        expect(wes.draft).to_have_js_property("innerHTML", render_markdown(text, {"wes"}))

    for piece in ("# Plan 😀\n\nFirst", " words for @wes", " and **more", "** <img src=x>\n\n- one", " two\n\n- three"):
        write(piece)
    turn.use("Bash", {"command": "make"})
    expect(wes.front.locator(".writing .running")).to_contain_text("make")
    write("\n\nCode:\n\n```python\nx = 1\n\n")
    write("y = 2\n```\n\n|a|b|\n|-|-|\n|1|2|\n\nLast")
    wes.page.reload()
    write(" words")
    write(".\n\nAnd the end")
    text = ""
    write("Begun again")


def test_a_held_chain_goes_on_with_continue_and_ends_with_stop(site, join):
    di = join("di")
    site.admin.script("ping", "@pong ping")
    site.admin.script("pong", "@ping pong")
    site.admin.channel("rally", ["ping", "pong"], members=["di"], max_chain_turns=2)
    di.open("/channels/rally")
    di.say("@ping serve")
    expect(di.page.locator("#activity")).to_contain_text("ping is held")
    expect(di.posted).to_have_count(3)
    di.press("Continue")
    expect(di.posted).to_have_count(5)
    di.press("Stop all")
    expect(di.page.locator("#activity")).to_be_empty()


def test_a_member_sees_dispatches_move_and_only_the_owner_sees_backstage(site, join):
    owner, member = join("owner"), join("member")
    dispatch = {"tool": "dispatch", "arguments": {"agents": ["quick", "slow"], "instruction": "SECRET instruction"}}
    site.admin.script("sam", dispatch, "Dispatched.", "Reported.")
    site.admin.script("quick", "SECRET report")
    site.admin.script("slow", {"text": "SECRET draft " * 1000, "wait_s": 100})
    site.admin.channel(
        "office", ["sam", "quick", "slow"], mode="secretary", secretary="sam", owner="owner", members=["member"]
    )
    for person in (owner, member):
        person.open("/channels/office")

    member.say("Go.")
    expect(owner.backstage).to_contain_text(re.compile("SECRET instruction.*SECRET report.*SECRET draft", re.DOTALL))
    expect(member.front.locator(".dispatch .state")).to_have_text(["completed", "open"])
    expect(member.page.locator("#seat-slow")).to_contain_text("working")
    assert "SECRET" not in member.page.content()

    member.press("Stop slow")
    expect(member.front.locator(".dispatch .state")).to_have_text(["completed", "stopped"])
    expect(owner.backstage.locator(".cut-short")).to_contain_text("SECRET draft")
    assert "SECRET" not in member.page.content()
    expect(member.backstage).to_have_count(0)

    member.box.fill("half a thought")
    site.admin.patch("/channels/office", backstage="members")
    expect(member.backstage).to_contain_text("SECRET report")
    expect(member.box).to_have_value("half a thought")


def test_hostile_text_stays_text_everywhere(site, join, model_endpoint):
    hostile = '"><img src=x onerror=alert(1)><script>alert(1)</script></textarea>'
    eve = join("eve", admin=True, name=hostile)
    status = {"text": hostile, "tool": "set_status", "arguments": {"status": hostile}}
    texts = dict.fromkeys(("label", "description", "persona"), hostile)
    site.admin.script("imp", status, {"text": f"{hostile} " * 300, "wait_s": 100}, **texts)
    model_endpoint.will(Status(400, {"error": {"message": f"**{hostile}**"}}))
    runner = {"kind": "model", "model": f"openai-compatible:{hostile}", "base_url": model_endpoint.url}
    site.admin.post("/agents", handle="broken", runner=runner)
    site.admin.channel("hostile", ["imp", "broken"], members=["eve"], goal=hostile)
    planted = eve.page.locator("img[src=x], body script")

    eve.open("/channels/hostile")
    eve.say(f"@imp @broken {hostile} [x](javascript:alert(1))")
    for place in (".entries .prose", ".entries header", ".writing .prose", ".narration", "#seat-imp", "#title"):
        expect(eve.page.locator(place).first).to_contain_text(hostile)
    expect(eve.front.locator(".note")).to_contain_text(f"**{hostile}**")
    expect(planted.or_(eve.front.get_by_role("link"))).to_have_count(0)
    eve.press("Stop all")
    expect(eve.front.locator(".cut-short .prose")).to_contain_text(hostile)

    for path in (
        "/channels/hostile",
        "/channels/hostile/settings",
        "/agents",
        "/agents/broken",
        "/people",
        "/agents/imp",
    ):
        eve.open(path)
        expect(planted).to_have_count(0)
    expect(eve.page.get_by_label("Persona")).to_have_value(hostile)


def test_a_retry_is_shown_with_its_cause_until_the_reply_comes(site, join, model_endpoint):
    flo, seen = join("flo"), threading.Event()
    model_endpoint.will(
        Status(429, {"error": {"message": "Slow down"}}), lambda _: seen.wait(TIMEOUT_S) and chat("At last.")
    )
    runner = {"kind": "model", "model": "openai-compatible:m", "base_url": model_endpoint.url}
    site.admin.post("/agents", handle="busy", runner=runner)
    site.admin.channel("retrying", ["busy"], members=["flo"])
    flo.open("/channels/retrying")
    flo.say("Hello?")
    expect(flo.front.locator(".writing")).to_contain_text(re.compile("retrying.*Slow down", re.DOTALL))
    seen.set()
    expect(flo.posted).to_have_text(["Hello?", "At last."])
    expect(flo.front.locator(".writing")).to_have_count(0)


def test_a_sender_is_told_of_mentions_that_woke_nobody(site, join):
    gus = join("gus")
    site.admin.script("guarded", "Hello.", users=["root"])
    site.admin.channel("notices", ["guarded"], members=["gus"])
    gus.open("/channels/notices")
    gus.say("@guarded and @nobody")
    expect(gus.page.locator("#notices .notice")).to_contain_text(
        ["@nobody is not in this channel.", "You are not allowed to wake @guarded."]
    )


def test_older_messages_load_above_and_new_ones_do_not_move_a_reader_who_has_scrolled_up(site, join):
    ivy, texts = join("ivy"), [f"number {number}" for number in range(70)]
    site.admin.channel("long", [], members=["ivy"])
    for text in texts:
        site.admin.say("long", text)
    ivy.open("/channels/long")
    expect(ivy.posted).to_have_text(texts[20:])
    expect(ivy.posted.last).to_be_in_viewport()

    ivy.front.evaluate("lane => lane.scrollTo(0, 0)")
    expect(ivy.posted).to_have_text(texts)
    site.admin.say("long", "newest")
    expect(ivy.posted.last).to_have_text("newest")
    expect(ivy.posted.nth(20)).to_be_in_viewport()
    expect(ivy.posted.last).not_to_be_in_viewport()

    ivy.say("mine")
    expect(ivy.posted.filter(has_text="mine")).to_be_in_viewport()


def test_on_a_phone_the_panels_are_drawers_and_enter_starts_a_new_line(site, join):
    jo = join("jo", viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    site.admin.script("wide", f"```\n{'x' * 300}\n```\n{'y' * 300}")
    site.admin.channel("pocket", ["wide"], members=["jo"])
    jo.press("Channels")
    jo.page.get_by_role("link", name="pocket").click()
    jo.arrives_at("/channels/pocket")
    jo.say("one")
    expect(jo.box).to_have_value("one\n")
    jo.press("Send")
    expect(jo.posted).to_have_count(2)
    assert jo.front.evaluate("lane => lane.scrollWidth") == 360

    expect(jo.page.locator("#crew")).to_be_hidden()
    jo.press("Agents and people")
    expect(jo.page.locator("#seat-wide")).to_be_in_viewport()
