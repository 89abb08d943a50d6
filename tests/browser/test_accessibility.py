"""axe-core on every page, in both colour schemes and at both widths."""

import importlib
import pkgutil
import re

import pytest
from playwright.sync_api import expect

from orchestra import web
from orchestra.web.site import PRIVATE
from support.axe import PHONE, WIDE, serious_faults
from support.fakes.manual_host import manual_host
from support.samples.changes import branch, file_change

# Each route, with the addresses that show its states. `{link}` and `{setup}` are tokens.
FOR_VISITORS = {
    "/setup/{token}": ["/setup/{setup}"],
    "/join/{token}": ["/join/{link}", "/join/spent"],
    "/sign-in": ["/sign-in", "/nowhere"],
}
FOR_MEMBERS = {
    "/account": ["/account"],
    "/agents": ["/agents"],
    "/agents/{handle}": ["/agents/coder"],
    "/agents/{handle}/delete": ["/agents/coder/delete"],
    "/audit": ["/audit"],
    "/board": ["/board"],
    "/channels": ["/channels"],
    "/channels/{name}": ["/channels/build", "/channels/office"],
    "/channels/{name}/automation": ["/channels/build/automation"],
    "/channels/{name}/board": ["/channels/desk/board", "/channels/office/board"],
    "/channels/{name}/chains/{id}": ["/channels/build/chains/1"],
    "/channels/{name}/delete": ["/channels/build/delete"],
    "/channels/{name}/settings": ["/channels/build/settings"],
    "/channels/{name}/turns/{id}": ["/channels/build/turns/1"],
    "/hosts": ["/hosts"],
    "/hosts/{name}/tokens": ["/hosts/puppet/tokens"],
    "/inbox": ["/inbox"],
    "/mcp-sign-ins": ["/mcp-sign-ins"],
    "/memories": ["/memories"],
    "/new-agent": ["/new-agent"],
    "/new-channel": ["/new-channel"],
    "/new-project": ["/new-project"],
    "/new-provider": ["/new-provider"],
    "/new-skill": ["/new-skill"],
    "/people": ["/people"],
    "/people/{handle}": ["/people/ada"],
    "/projects": ["/projects"],
    "/projects/{name}": ["/projects/app"],
    "/providers": ["/providers"],
    "/providers/{name}": ["/providers/gateway"],
    "/search": ["/search?q=build"],
    "/skill-proposals/{id}": ["/skill-proposals/1"],
    "/skills": ["/skills"],
    "/skills/{name}": ["/skills/release"],
    "/skills/{name}/edit": ["/skills/release/edit"],
    "/spending": ["/spending"],
    "/transcripts": ["/transcripts"],
    "/welcome": ["/welcome"],
}
# It is a page only for a member who is in no channel.
HOME = "/"
NOT_PAGES = {
    "/healthz",
    "/metrics",
    "/readyz",
    "/manifest.webmanifest",
    "/service-worker.js",
    "/sign-in/oidc/callback",
    "/mcp-sign-ins/callback/{issuer_hash}",
    "/channels/{name}/jobs/{id}/{stream}.txt",
}

_REPLY = """@ada the **build** is fixed, see [the log](https://example.com).

| Step | Time |
|---|---|
| `make` | 3 s |

> It was a typo.

```python
def build(target: str = "all") -> int:  # A comment
    return 42
```"""


def test_every_route_of_a_page_is_listed():
    modules = (importlib.import_module(each.name) for each in pkgutil.walk_packages(web.__path__, f"{web.__name__}."))
    routes = [route for module in modules if hasattr(module, "route") for route in module.route.all]
    paths = {route.path_format for route in routes if "GET" in route.methods and not route.path.startswith(PRIVATE)}
    assert paths == {*FOR_VISITORS, *FOR_MEMBERS, HOME, *NOT_PAGES}


@pytest.fixture
def examine():
    """Returns all the faults so far."""
    faults = []

    def examine(page, *looks, **options):
        faults.extend(serious_faults(page, *looks, **options))
        return faults

    return examine


def test_a_visitors_pages_have_no_serious_fault(installation, chromium, examine):
    installation.start("--no-host").human("guest")
    tokens = {"setup": installation.setup_link, "link": installation.links["guest"]}
    with chromium.new_page() as page:
        for address in (each for addresses in FOR_VISITORS.values() for each in addresses):
            page.goto(installation.url + address.format(**{k: link.rpartition("/")[2] for k, link in tokens.items()}))
            faults = examine(page)
        assert faults == []
        page.evaluate("document.body.append(document.createElement('button'))")
        assert "button-name" in examine(page)[0]


def test_a_members_pages_have_no_serious_fault(site, host, origin, join, examine):
    newcomer = join("newcomer")
    examine(newcomer.page)
    newcomer.open("/inbox")
    examine(newcomer.page)
    newcomer.page.close()
    ada = join("ada", admin=True)
    _fill(site, host, origin, ada)
    page = ada.page
    # The inbox first, while its mentions are unread.
    for address in sorted((each for some in FOR_MEMBERS.values() for each in some), key=lambda each: each != "/inbox"):
        assert page.goto(site.url + address).ok, address
        # The navigation is the same everywhere, and takes as long as a page.
        examine(page, leaving_out=[] if address == "/inbox" else ["#nav"])

    ada.open("/channels/build")
    examine(page, [("dark", WIDE), ("light", PHONE)])
    ada.press("Channels")
    expect(page.get_by_role("button", name=re.compile("Go to"))).to_be_focused()
    examine(page, [("dark", PHONE)])
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Channels")).to_be_focused()
    ada.box.press_sequentially("@")
    expect(page.get_by_role("listbox")).to_be_visible()
    examine(page)
    for keys in ("ControlOrMeta+k", "ControlOrMeta+/"):
        page.keyboard.press(keys)
        faults = examine(page)
    assert not faults, "\n".join(faults)


def test_the_changes_tab_has_no_serious_fault(site, join, origin):
    page = (cy := join("cy", admin=True)).page
    site.admin.post("/projects", name="lib", source=str(origin.path))
    site.admin.script("smith", "unused", host="pool", permissions=["shell"])
    site.admin.channel("forge", ["smith"], projects=["lib"], members=["cy"])
    with manual_host(site, "pool") as host:
        site.admin.say("forge", "Go")
        host.turn("smith").reply("Done.")
        cy.open("/channels/forge#changes")
        patch = "@@ -1,2 +1,2 @@\n same\n-old\n+" + "new " * 100 + "\n"
        files = [file_change("a.txt", patch=patch), file_change("logo.png", added=None, removed=None, patch=None)]
        host.answer("workspace.changes", branches=[branch(*files)])
        expect(page.locator(".patch .inserted")).to_be_visible()
        assert serious_faults(page) == []


def _fill(site, host, origin, ada):
    """Work in every state, so that the pages show more than their empty selves."""
    admin = site.admin
    admin.post("/projects", name="app", source=str(origin.path))
    admin.post("/skills", name="release", description="Shipping", body="Tag it.", files={"tag.sh": {"text": "git tag"}})
    for agent in ("coder", "tester", "broken", "sam"):
        admin.script(agent, "unused", host=host.name, permissions=["shell", "memory.read"])
    admin.patch("/agents/coder", permissions=["shell", "memory.read", "skills.propose"], skills=["release"])
    prices = {"small": {"input": 1, "output": 2}}
    admin.post("/providers", name="gateway", kind="openai", base_url=site.url, headers={"X-Team": "a"}, prices=prices)
    admin.post("/memories", agent="coder", text="Builds run with make.")
    admin.channel("build", ["coder", "tester", "broken"], owner="ada", members=["root"], max_chain_turns=1)
    admin.channel("office", ["sam", "coder"], owner="ada", members=["root"], mode="secretary", secretary="sam")
    admin.post("/channels/build/todos", text="Fix the build")
    admin.post("/channels/build/schedules", name="nightly", cron="@daily", prompt="Run the build.")
    ada.open("/channels/build")
    ada.say("@coder @tester @broken the build fails")
    coder, tester = host.turn("coder"), host.turn("tester")
    ada.open("/people")
    coder.call("read_skill", name="release")
    coder.call("propose_skill", name="release", reason="It was not signed.", text="Sign it.")
    coder.use("Bash", {"command": "make"}, "ok")
    admin.post(f"/approvals/{coder.permit('make clean')}", decision="accept")
    coder.reply(f"{_REPLY}\n\n@broken please check.")
    host.turn("broken").reply("")
    tester.plan({"Build": "completed", "Test": "in_progress"}, "Testing now.")
    tester.permit("make test")
    tester.question("Which suite?", "Quick", "Full")
    admin.say("office", "@sam have the build checked, for @ada")
    sam = host.turn("sam")
    sam.call("dispatch", agents=["coder"], instruction="Check the build.")
    sam.reply("It is being checked.")
    host.turn("coder").reply("The build is fine.")
    admin.channel("desk", ["sam"], members=["ada"], threads="auto")
    for reply in ("Done.", "@ada which one?"):
        admin.say("desk", "@sam tidy up for @ada")
        host.turn("sam").reply(reply)
    admin.say("desk", "@sam tidy up")
