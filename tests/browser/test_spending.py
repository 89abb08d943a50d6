from contextlib import closing
from datetime import UTC, datetime

from playwright.sync_api import expect

from orchestra.store.tables import Channel, Spending


def spend(ctx, channel, model, **used):
    key = {"day": datetime.now(UTC).date(), "channel_id": ctx.db.one(Channel, name=channel).id, "model": model}
    ctx.db.insert(Spending, **key, agent="coder", human="root", requests=1, **used)


def test_an_admin_reads_the_spending_sets_a_budget_and_exports_a_channel(site, join):
    site.admin.channel("launch", [], budget_usd=1.6)
    site.admin.say("launch", "for the record")
    with closing((actions := site._actions()).database):
        actions.run_from_command(spend, "launch", "priced", input_tokens=1000, cost_usd=1.5)
        actions.run_from_command(spend, "launch", "local", input_tokens=200, unpriced=1)
    ada = join("ada", admin=True)
    page = ada.page
    ada.open("/spending")
    expect(page.locator("#total-usd")).to_have_text("at least $1.50")
    expect(page.get_by_role("row", name="local").locator("td")).to_have_text(["unknown", "200", "1"])
    expect(page.locator("#budgets")).to_contain_text("Nearly spent: $1.50 of $1.60")
    page.get_by_label("Tokens a month").fill("1200")
    ada.press("Save the budget")
    expect(page.locator("#monthly")).to_contain_text("Spent: 1,200 of 1,200 tokens")
    assert site.admin.get("/budget")["budget_usd"] is None

    page.locator("#budgets").get_by_role("link", name="#launch").click()
    page.get_by_text("Search, export and erase").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export as Markdown").click()
    assert "for the record" in download.value.path().read_text()
