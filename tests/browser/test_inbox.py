"""Counts, the inbox, the switcher, and notifications."""

import json
from contextlib import closing

import pytest
from playwright.sync_api import expect

from support.fakes.manual_host import PATIENT
from support.fakes.push_service import PushService
from support.installation import Installation, eventually

# Stands in for the browser's own push service, which is on the internet.
_PUSH_MANAGER = """
PushManager.prototype.getSubscription = async () => null;
PushManager.prototype.subscribe = ({ applicationServerKey }) => subscribeOnLoopback(applicationServerKey);
"""
# The headless shell cannot.
SHOWS_NOTIFICATIONS = True
_SHOWN = "async () => (self.shown = await registration.getNotifications()).map((each) => [each.title, each.body])"
# A test cannot press a notification, and without that a worker may neither focus nor open a window.
_PRESS = """async () => {
  const asked = [];
  clients.openWindow = async (url) => asked.push(url.pathname + url.search);
  WindowClient.prototype.focus = async () => asked.push("focus");
  const event = new NotificationEvent("notificationclick", { notification: shown[0] });
  await new Promise((done) => dispatchEvent(Object.assign(event, { waitUntil: done })));
  return asked;
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    variables = PATIENT | {"ORCHESTRA_OUTBOUND_NETWORKS": "127.0.0.1"}
    with closing(Installation(tmp_path_factory.mktemp("site"), **variables)) as installation:
        installation.admin = installation.start("--no-host").human("root", admin=True)
        yield installation
        assert "Traceback" not in installation.log


def test_counts_follow_in_every_tab_and_the_keyboard_leads_to_what_is_unread(site, join):
    ada = join("ada")
    for name in ("alpha", "release-notes", "zebra"):
        site.admin.channel(name, [], members=["ada"])
    ada.open("/channels/alpha")
    other, keys = ada.page.context.new_page(), ada.page.keyboard
    other.goto(f"{site.url}/people")
    for channel, text in (("release-notes", "one"), ("zebra", "two"), ("zebra", "@ada three")):
        site.admin.say(channel, text)
    expect(other).to_have_title("(@1 · 3) People · Orchestra")
    expect(ada.page.locator("#channel-list .mark")).to_have_text(["1", "@1", "2"])

    ada.box.focus()
    keys.type("?")
    keys.press("ControlOrMeta+k")
    options = ada.page.locator("#switcher").get_by_role("option")
    expect(options.locator(".name")).to_contain_text(["zebra", "Inbox", "release-notes", "alpha"])
    keys.press("Escape")
    expect(ada.box).to_be_focused()
    expect(ada.box).to_have_value("?")

    keys.press("ControlOrMeta+k")
    keys.type("#Rl notes")
    expect(options).to_contain_text(["release-notes", "Search for “#Rl notes”"])
    expect(options.last).to_have_attribute("href", "/search?q=%23Rl+notes")
    keys.press("ArrowUp")
    expect(options.last).to_have_attribute("aria-selected", "true")
    keys.press("ArrowDown")
    keys.press("Enter")
    ada.arrives_at("/channels/release-notes")
    expect(other).to_have_title("(@1 · 2) People · Orchestra")

    keys.press("Alt+Shift+ArrowUp")
    ada.arrives_at("/channels/zebra")
    expect(other).to_have_title("People · Orchestra")
    other.keyboard.press("?")
    expect(other.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()


def test_a_first_channel_is_offered_and_a_window_without_the_focus_reads_nothing(site, join):
    dee = join("dee", viewport={"width": 390, "height": 800})
    expect(dee.page.get_by_role("link", name="Open it")).to_be_hidden()
    site.admin.channel("lobby", [], members=["dee"])
    dee.page.get_by_role("link", name="Open it").click()
    dee.arrives_at("/channels/lobby")
    # Playwright tells every page that it has the focus.
    turn_to = "has => { document.hasFocus = () => has; dispatchEvent(new Event(has ? 'focus' : 'blur')) }"
    dee.page.evaluate(turn_to, False)
    site.admin.say("lobby", "@dee are you there?")
    expect(dee.front.locator(".unread-line")).to_be_visible()
    expect(dee.page).to_have_title("(@1 · 1) #lobby · Orchestra")
    dee.page.evaluate(turn_to, True)
    expect(dee.page).to_have_title("#lobby · Orchestra")

    dee.press("Agents and people")
    dee.page.keyboard.press("Shift+Tab")
    expect(dee.page.locator("#side")).to_be_hidden()


def test_the_inbox_is_worked_through_without_leaving_it(site, host, join):
    bob, hostile = join("bob"), "<img src=x> @bob"
    for agent in ("builder", "asker"):
        site.admin.script(agent, "unused", host=host.name)
    site.admin.channel("work", ["builder", "asker"], members=["bob"], max_chain_turns=1)
    bob.open("/channels/work")
    bob.say("@builder @asker go")
    building, asking = host.turn("builder"), host.turn("asker")
    expect(bob.page.locator("#activity")).to_contain_text("builder")
    # This Escape must only close the switcher: the turns go on below.
    for keys in ("ControlOrMeta+k", "Escape", "ControlOrMeta+k"):
        bob.page.keyboard.press(keys)
    bob.page.keyboard.type("inb\n")
    bob.arrives_at("/inbox")
    items = bob.page.locator("#inbox article")
    expect(bob.page.locator("#inbox")).to_contain_text("Nothing needs you")

    asking.question("Which colour?", "Red")
    bob.page.get_by_label("Your answer").fill("Gre")
    card = building.permit("echo start\n" * 20 + "rm -r out")
    site.admin.say("work", hostile)
    expect(items).to_contain_text(["Which colour?", "Read and decide", hostile])
    site.admin.post(f"/approvals/{card}", decision="decline")
    building.permit("make")
    expect(items).to_contain_text(["Which colour?", "make", hostile])
    bob.page.keyboard.type("en")
    bob.press("Answer")
    expect(items).to_have_count(2)
    expect(bob.page.locator("#inbox")).to_be_focused()
    bob.press("Accept")
    expect(items).to_have_count(1)
    assert [each["answer"] for each in site.admin.items("/channels/work/questions")] == ["Green"]
    assert [each["state"] for each in site.admin.items("/channels/work/approvals")] == ["declined", "accepted"]

    building.reply("")
    bob.press("Retry")
    host.turn("builder").reply("@asker check it")
    bob.press("Stop")
    expect(items).to_contain_text([hostile])
    expect(items).to_have_count(1)
    assert [turn["state"] for turn in site.admin.turns("work")] == ["failed", "active", "completed", "aborted"]
    bob.press("Dismiss all")
    expect(items).to_have_count(0)


def test_the_page_installs_and_a_push_outlasts_a_restart_and_opens_the_message(site, join):
    cy = join("cy", permissions=["notifications"])
    context, tools = cy.page.context, cy.page.context.new_cdp_session(cy.page)
    assert {each["errorId"] for each in tools.send("Page.getInstallabilityErrors")["installabilityErrors"]} <= {
        "in-incognito"
    }
    site.admin.channel("news", [], members=["cy"])
    with closing(PushService()) as service:
        context.add_init_script(_PUSH_MANAGER)
        context.expose_function("subscribeOnLoopback", lambda key: service.device(key).subscription)
        cy.open("/inbox")
        cy.press("Turn on")
        expect(cy.page.get_by_role("button", name="Turn off")).to_be_visible()
        [device] = service.devices.values()
        cy.page.goto("about:blank")
        link = f"/channels/news?at={site.admin.say('news', '@cy it is out')['seq']}"
        site.stop()
        site.start("--no-host")
        pushed = eventually(lambda: device.shown)[0]

        tools.send("ServiceWorker.enable")
        push = {"origin": site.url, "registrationId": "0", "data": json.dumps(pushed)}
        [worker] = context.service_workers

        def shown():
            """Chromium can lose a notification that is listed or closed while it appears, so the push is repeated."""
            tools.send("ServiceWorker.deliverPushMessage", push)
            cy.page.wait_for_timeout(200)
            return worker.evaluate(_SHOWN)

        assert eventually(shown) == [["root mentioned you in #news", "@cy it is out"]]
        assert worker.evaluate(_PRESS) == [link]

        with cy.page.expect_response("**/push/subscription"):
            cy.open("/channels/news")
        eventually(shown)
        assert worker.evaluate(_PRESS) == ["focus"]
        expect(cy.page).to_have_url(site.url + link)
