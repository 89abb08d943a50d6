"""What holds on every page: times are the reader's, and a double click acts once."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

# Fourteen hours ahead of UTC and eleven behind, so one of them is on another day.
ZONES = ["Pacific/Kiritimati", "Pacific/Pago_Pago"]
ENDLESS_ANIMATIONS = """() => {
    const { animate } = Element.prototype;
    Element.prototype.animate = function (...given) { animate.apply(this, given).pause(); };
}"""


def reviewed_turn(site, name, notes):
    api = site.admin
    api.script(f"{name}-agent", "Done.")
    api.channel(name, [f"{name}-agent"])
    api.say(name, "Count the herons.")
    [turn] = api.settled(name)
    for number in range(notes):
        api.post(f"/channels/{name}/turns/{turn['id']}/notes", text=f"Note {number}")
    return turn


@pytest.mark.parametrize("gesture", ["counted", "uncounted"])
def test_a_double_click_deletes_one_review_note(site, join, gesture):
    turn = reviewed_turn(site, gesture, notes=3)
    ada = join(f"ada-{gesture}", admin=True)
    page, notes = ada.page, ada.page.locator(".remark .plain")
    ada.open(f"/channels/{gesture}/turns/{turn['id']}")
    # The second click then comes in time, however slow the machine is.
    page.evaluate("() => { performance.now = () => 0; }")
    page.evaluate(ENDLESS_ANIMATIONS if gesture == "uncounted" else "() => { Element.prototype.animate = () => {}; }")
    page.get_by_role("button", name="Delete").first.click()
    expect(notes).to_have_text(["Note 1", "Note 2"])
    count = 2 if gesture == "counted" else 1
    page.mouse.down(click_count=count)
    page.mouse.up(click_count=count)
    page.get_by_label("Note").fill("Note 3")
    page.get_by_role("button", name="Add note").press("Enter")
    expect(notes).to_have_text(["Note 1", "Note 2", "Note 3"])


@pytest.mark.parametrize("zone", ZONES)
def test_times_are_in_the_readers_zone(site, join, zone):
    name = zone.partition("/")[2].lower()
    turn = reviewed_turn(site, name, notes=1)
    site.admin.post("/memories", agent=f"{name}-agent", text="Herons stand still.")
    site.admin.post(f"/channels/{name}/schedules", name="daily", cron="0 9 * * *", time_zone="Asia/Tokyo", prompt="Go")
    ada = join(f"ada-{name}", admin=True, timezone_id=zone, locale="en-GB")
    page, channel = ada.page, f"/channels/{name}"
    site.admin.channel(f"{name}-threads", [], members=[f"ada-{name}"])
    site.admin.post(f"/channels/{name}-threads/threads", text=f"@ada-{name} look")
    paths = ["/search?q=herons", "/transcripts", "/audit", "/account", "/people/root", "/memories", channel]
    site.admin.post("/skills", name=name, description="Counting herons")
    paths += [f"/skills/{name}", "/board", f"{channel}-threads/board"]
    for path in [*paths, f"{channel}/automation", f"{channel}/chains/{turn['chain']}", f"{channel}/turns/{turn['id']}"]:
        ada.open(path)
        times = page.locator("main time").evaluate_all(
            "all => all.map((it) => [it.dateTime, it.title + it.textContent])"
        )
        assert times and "UTC" not in page.locator("main").inner_text(), path
        for at, shown in times:
            assert f"{datetime.fromisoformat(at).astimezone(ZoneInfo(zone)):%H:%M}" in shown, path
    ada.press("Flag")
    expect(page.locator("#notes time")).to_have_text([re.compile(r"^(?!.*UTC).*\d\d:\d\d")] * 2)

    ada.open(f"/audit?channel={name}&what=channel.created")
    created = datetime.fromisoformat(page.locator("#entries time").get_attribute("datetime"))
    day = created.astimezone(ZoneInfo(zone)).date()
    for chosen, entries in ((day, 1), (day + timedelta(days=1), 0), (day - timedelta(days=1), 0)):
        for label in ("From", "Until"):
            page.get_by_label(label).fill(chosen.isoformat())
        ada.press("Filter")
        expect(page).to_have_url(re.compile(f"until={chosen}"))
        expect(page.locator("#entries time")).to_have_count(entries)
        ada.connected()


def test_the_chain_chart_keeps_its_room_on_a_phone_when_names_are_long(site, join):
    turn = reviewed_turn(site, name := "w" * 24, notes=0)
    ada = join("ada-phone", admin=True, viewport={"width": 360, "height": 700})
    ada.open(f"/channels/{name}/chains/{turn['chain']}")
    box = ada.page.locator(".chart > svg").bounding_box()
    assert box["width"] > 140 and box["x"] + box["width"] <= 360
