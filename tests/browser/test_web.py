from playwright.sync_api import expect

from support.axe import serious_faults


def test_two_people_see_a_replys_sources_as_links_that_name_their_hosts(site, host, join):
    ada, bob = join("ada"), join("bob", viewport={"width": 390, "height": 700})
    runner = {"kind": "model", "model": "anthropic:m"}
    site.admin.post("/agents", handle="scout", runner=runner, permissions=["web"], host=host.name)
    site.admin.channel("news", ["scout"], members=["ada", "bob"])
    ada.open("/channels/news")
    ada.say("When does the canteen open?")
    turn = host.turn("scout")
    title, url = "<img src=x> [bank.example](https://bank.example)", 'https://canteen.example/?q="><b>'
    turn.found({"url": url, "title": title}, {"url": "javascript:alert(1)", "title": "Click"})
    turn.reply("At eleven.")
    bob.open("/channels/news")
    for person in (ada, bob):
        expect(person.front.locator(".sources li")).to_have_text([f"{title} canteen.example"])
        expect(person.front.locator(".sources a")).to_have_attribute("href", url)
    assert serious_faults(ada.page) == []
    assert site.admin.items("/channels/news/messages")[-1]["sources"] == [{"url": url, "title": title}]


def test_a_refusal_to_read_another_channel_is_named_after_the_list_and_not_its_first_entry(site, join):
    cat, _ = join("cat", admin=True), site.admin.post("/people", handle="dan")
    for name, members in (("all", ["cat", "dan"]), ("board", ["cat"]), ("digest", ["cat", "dan"])):
        site.admin.channel(name, [], members=members)
    cat.open("/channels/digest/settings")
    cat.page.get_by_text("Other channels that its agents may read").click()
    cat.page.get_by_label("#board").check()
    cat.press("Save")
    refusal = "Other channels: this channel's agents cannot read #board: @dan may not read it."
    expect(cat.page.locator(".fault")).to_have_text(refusal)
