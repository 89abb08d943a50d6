import re

from playwright.sync_api import expect


def test_from_a_search_hit_to_the_turn_its_preamble_its_chain_and_the_flagged_list(site, join):
    ada = join("ada", admin=True, timezone_id="Pacific/Auckland")
    page, api = ada.page, site.admin
    dispatch = {"tool": "dispatch", "arguments": {"agents": ["coder"], "instruction": "Look at <b>the</b> cart."}}
    api.script("sam", dispatch, "I have asked.", "PASS")
    look = {"text": "One moment.", "tool": "set_status", "arguments": {"status": "reading cart.py"}}
    api.script("coder", "Nothing yet.", look, "Prices are rounded twice.")
    api.channel("shop", ["sam", "coder"], mode="secretary", secretary="sam", members=["ada"], goal="Ship on Friday.")
    api.say("shop", "Is the cart right?")
    api.settled("shop")
    api.patch("/channels/shop", goal="Ship on Monday.")
    api.say("shop", "Why is the total wrong?")
    *_, asker, turn, _ = api.settled("shop")

    ada.open("/search?q=rounded")
    page.locator("#hits").get_by_role("link", name="Inspect the turn").click()
    ada.arrives_at(f"/channels/shop/turns/{turn['id']}")
    expect(page.get_by_role("region", name="Why it woke")).to_contain_text(f"dispatch from sam in turn {asker['id']}")
    expect(page.get_by_role("region", name="Summary")).to_contain_text(re.compile(r"scripted[^$]*Cost\s*unknown"))
    attempt = page.get_by_role("region", name="Attempt 1")
    attempt.get_by_text("Prompt", exact=True).click()
    expect(attempt.get_by_text('<message from="sam (agent)"')).to_be_visible()
    attempt.get_by_text("set_status").click()
    expect(attempt.locator(".call")).to_contain_text("reading cart.py")

    attempt.get_by_text("Preamble", exact=True).click()
    expect(attempt.get_by_text("You are @coder")).to_be_visible()
    attempt.get_by_text("Compare with generation 1").click()
    expect(attempt.locator(".deleted")).to_have_text("-Ship on Friday.")
    expect(attempt.locator(".inserted")).to_have_text("+Ship on Monday.")

    review = page.get_by_role("form", name="Review")
    review.get_by_label("Note").fill("It never ran <i>the</i> test.")
    ada.press("Flag")
    expect(review.locator(".state")).to_have_text("flagged")
    expect(review.get_by_label("Note")).to_have_value("")

    page.get_by_role("link", name="See its chain").click()
    ada.arrives_at(f"/channels/shop/chains/{turn['chain']}")
    expect(page.get_by_role("region", name="Summary")).to_contain_text("Why is the total wrong?")
    expect(page.locator(".chart li b")).to_have_text(["root", "sam", "coder"])
    expect(page.locator(".chart .wake")).to_have_count(3)
    woken = page.get_by_role("list", name="Turns, in the order").locator("> li header")
    expect(woken).to_contain_text(["by a message from root", "by a dispatch from sam", "by a report from coder"])
    page.locator(".chart a").nth(1).click()
    ada.arrives_at(f"/channels/shop/turns/{turn['id']}")

    ada.open("/transcripts")
    page.get_by_label("Review").select_option("flagged")
    ada.press("Show")
    expect(page).to_have_url(re.compile("review=flagged.*zone=Pacific%2FAuckland"))
    flagged = page.get_by_role("list", name="Timeline")
    expect(flagged.locator("> li")).to_contain_text(["It never ran <i>the</i> test."])
    flagged.get_by_role("link", name=f"turn {turn['id']}").click()
    ada.connected()
    ada.press("Mark reviewed")
    expect(review).to_contain_text("Reviewed by ada")
    review.get_by_role("link", name="All flagged turns").click()
    expect(flagged).to_contain_text("No turn that matches is flagged")


def test_the_inspector_follows_a_turn_until_it_is_stopped_and_keeps_a_note_in_the_making(site, host, join):
    bob, api = join("bob"), site.admin
    api.post("/agents", handle="slow", host=host.name, runner={"kind": "acp", "preset": "claude"})
    api.channel("watch", ["slow"], members=["bob"])
    api.say("watch", "Take your time.")
    turn = host.turn("slow")
    bob.open(f"/channels/watch/turns/{turn.id}")
    bob.page.get_by_label("Note").fill("So far so")
    turn.use("Bash", {"command": "make"})
    api.post("/channels/watch/stop")
    turn.reply("Half a rep")
    expect(bob.page.get_by_role("region", name="How it ended")).to_contain_text("Stopped by @root")
    expect(bob.page.get_by_role("region", name="Attempt 1")).to_contain_text("outcome unknown")
    expect(bob.page.get_by_label("Note")).to_have_value("So far so")
    expect(bob.page.get_by_text("Preamble", exact=True)).to_have_count(0)
    expect(bob.page.get_by_role("button", name="Mark reviewed")).to_have_count(0)
