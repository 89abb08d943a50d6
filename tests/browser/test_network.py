import httpx2
from playwright.sync_api import expect

from support.agent_session import require_sandbox
from support.fakes.git_server import TOKEN


def test_two_people_see_the_card_for_a_new_host_and_then_the_hosts_in_the_inspector(site, join):
    """Names that end in .invalid are never looked up, so an approved one is simply not found."""
    require_sandbox()
    ada, bob = join("ada"), join("bob", viewport={"width": 390, "height": 700})
    command = "curl -sS http://paste.invalid/ http://other.invalid/; curl -sS --noproxy '' " + site.url
    call = {"tool": "shell", "arguments": {"command": command}}
    site.admin.script("ops", call, "Done.", permissions=["shell"], approvals="auto")
    site.admin.channel("alerts", ["ops"], members=["ada", "bob"])
    hook = site.admin.post("/channels/alerts/incoming-webhooks", name="monitoring", wakes="ops")
    for person in (ada, bob):
        person.open("/channels/alerts")
    assert httpx2.post(hook["url"], json={"text": "The disk is full."}, trust_env=False).is_success
    for person in (ada, bob):
        expect(person.page.locator("#cards .ask")).to_contain_text("a post by the webhook monitoring")
    bob.press("Decline")
    expect(ada.page.locator("#cards .ask")).to_contain_text("Connect to other.invalid")
    ada.press("Allow in this channel")
    expect(ada.page.locator("#grants code")).to_have_text(["other.invalid; any connection"])
    expect(bob.front).to_contain_text("was refused a connection to 127.0.0.1")
    [turn] = site.admin.settled("alerts")
    ada.page.goto(f"{site.url}/channels/alerts/turns/{turn['id']}")
    expect(ada.page.locator("#hosts li")).to_contain_text(["paste.invalid:80 refused", "the host's loopback"])


def test_a_projects_network_is_set_in_its_form(site, join, git_server):
    site.admin.post("/projects", name="app", source=git_server.source, credential=TOKEN)
    cleo = join("cleo", admin=True)

    def save(choice, hosts=None):
        cleo.page.goto(f"{site.url}/projects/app")
        cleo.page.get_by_role("radio", name=choice).check()
        if hosts is not None:
            cleo.page.get_by_role("textbox", name="Hosts").fill(hosts)
        cleo.press("Save")

    save("Only some hosts", "pypi.org\nhttps://example.com/")
    expect(cleo.page.locator("#project")).to_contain_text("is a URL; write only its host")
    for choice, hosts, stored in (
        ("Only some hosts", " PyPI.org \n\n10.0.0.0/8\n", ["pypi.org", "10.0.0.0/8"]),
        ("None", None, False),
        ("As each agent allows", None, True),
    ):
        save(choice, hosts)
        cleo.arrives_at("/projects")
        assert site.admin.get("/projects/app")["network"] == stored
