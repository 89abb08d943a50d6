from contextlib import closing

import httpx2
import pytest
from playwright.sync_api import expect

from support.fakes.webhook_receiver import Receiver
from support.installation import eventually
from support.samples.forge_events import workflow_run


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


def add(page, noun, **fields):
    form = page.locator(f"#new-{noun.replace(' ', '-')}")
    form.locator("summary").click()
    for name, value in fields.items():
        field = form.locator(f"[name={name}]")
        field.select_option(value) if name in ("agent", "wakes") else field.fill(value)
    form.get_by_role("button", name=f"Add the {noun}").click()
    return form


def test_an_owner_sets_up_a_schedule_and_webhooks_and_sees_them_work(site, join, receiver):
    ada = join("ada", admin=True, timezone_id="Europe/Berlin")
    site.admin.script("sam", "@you, all is well.")
    site.admin.channel("ops", ["sam"], owner="ada")
    ada.open("/channels/ops/automation")
    page = ada.page

    add(page, "outgoing webhook", name="pager", url=receiver.url)
    expect(shown := page.get_by_label("Signing secret for pager")).to_be_visible()
    ada.press("Send a test: pager")
    expect(page.locator("#outgoing-webhooks-pager")).to_contain_text("delivered test: 200 OK")
    assert receiver.is_signed_with(shown.input_value())

    form = add(page, "schedule", name="Morning report", cron="0 25 * * *", prompt="How are <b>things</b>?")
    expect(form.get_by_role("alert")).to_contain_text("bad hour")
    form.get_by_label("When").fill("0 9 * * MON-FRI")
    form.get_by_label("When").press("Enter")
    card = page.locator("#schedules-morning-report")
    expect(card).to_contain_text("At 09:00 on Monday through Friday (Europe/Berlin)")
    ada.press("Run now: morning-report")
    assert eventually(lambda: receiver.payloads[1:])[0]["data"]["summary"] == "sam mentioned ada in #ops"
    card.get_by_text("Edit…").click()
    card.get_by_label("When").fill("@daily")
    card.get_by_role("button", name="Save").click()
    expect(card).to_contain_text("At 00:00 every day")
    ada.press("Pause: morning-report")
    expect(card).to_contain_text("Once it is resumed")

    add(page, "incoming webhook", name="ci", wakes="sam")
    expect(shown := page.get_by_label("Address for ci")).to_be_visible()
    url = shown.input_value()
    assert httpx2.post(url, content="The build <i>failed</i>.", trust_env=False).json()["woke"] == ["sam"]
    card = page.locator("#incoming-webhooks-ci")
    card.get_by_text("Edit…").click()
    card.get_by_label("Open a thread for each post").check()
    card.get_by_role("button", name="Save").click()
    expect(card).to_contain_text("@sam, in a new thread")
    card.get_by_text("or delete…").click()
    ada.press("Delete: ci")
    expect(page.locator("#incoming-webhooks-ci")).to_have_count(0)
    assert httpx2.post(url, content="Again", trust_env=False).status_code == 401

    page.get_by_role("link", name="Back to the channel").click()
    expect(ada.front).to_contain_text("The build <i>failed</i>.")
    expect(page.locator("#schedules")).to_contain_text("paused")
    site.admin.post("/channels/ops/schedules", name="nudge", quiet_minutes=90)
    expect(page.locator("#schedules")).to_contain_text("After 1 hour 30 minutes of quiet")


def test_an_owner_says_what_a_webhook_waits_for_and_sees_which_posts_matched(site, join):
    ida = join("ida")
    site.admin.script("fixer", "Looking.")
    site.admin.channel("runs", ["fixer"], owner="ida")
    ida.open("/channels/runs/automation")
    page = ida.page

    form = add(page, "incoming webhook", name="ci", wakes="fixer", when="conclusion failure", prompt="Find <b>why</b>.")
    expect(form.get_by_role("alert")).to_contain_text("needs a value")
    form.get_by_label("Only when").fill('workflow_run.conclusion = failure, "timed, out"\n\n$event == workflow_run ')
    form.get_by_role("button", name="Add the incoming webhook").click()
    expect(shown := page.get_by_label("Address for ci")).to_be_visible()
    url, card = shown.input_value(), page.locator("#incoming-webhooks-ci")
    expect(card).to_contain_text("Find <b>why</b>.")
    card.get_by_text("Edit…").click()
    card.get_by_label("Prompt").fill("Fix it.")
    card.get_by_role("button", name="Save").click()
    expect(card.locator("dl")).to_contain_text("Fix it.")
    [stored] = site.admin.items("/channels/runs/incoming-webhooks")
    assert stored["when"] == {"workflow_run.conclusion": ["failure", "timed, out"], "$event": "workflow_run"}

    for conclusion in ("success", "failure"):
        httpx2.post(url, json=workflow_run(conclusion), headers={"X-GitHub-Event": "workflow_run"}, trust_env=False)
    ida.open("/channels/runs")
    expect(ida.front.locator("[data-author=fixer]")).to_have_count(1)
    expect(ida.front.get_by_text("no match")).to_have_count(1)
    expect(ida.front.get_by_text("workflow_run.json")).to_have_count(2)


def test_the_owner_sets_the_allowance_and_continues_or_stops_unattended_work_from_the_inbox(site, join):
    una = join("una")
    site.admin.script("pager", "Looking.")
    site.admin.channel("alerts", ["pager"], owner="una")
    una.open("/channels/alerts/settings")
    una.page.get_by_label("Unattended turns in 24 hours").fill("1")
    una.press("Save")
    una.arrives_at("/channels/alerts")
    secret = site.admin.post("/channels/alerts/incoming-webhooks", name="ci", wakes="pager")["secret"]

    def post():
        site.client(secret).post("/hooks", text="Disk full")

    def states():
        return [turn["state"] for turn in site.admin.turns("alerts")]

    post()
    expect(una.front.locator("[data-author=pager]")).to_have_count(1)
    for button, outcome in (("Continue", "completed"), ("Stop", "aborted")):
        post()
        una.open("/inbox")
        expect(una.page.locator("#inbox .for-me")).to_contain_text("Work from webhooks and schedules is held")
        una.press(button)
        eventually(lambda outcome=outcome: states()[-1] == outcome)
        expect(una.page.locator("#inbox .for-me")).to_have_count(0)
