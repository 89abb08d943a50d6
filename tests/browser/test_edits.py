"""Two people change the same settings, each in a browser of their own."""

from itertools import count

import pytest
from playwright.sync_api import expect

from support.axe import serious_faults
from support.fakes.manual_host import manual_host

MODEL = {"kind": "model", "model": "openai:m"}
_NUMBERS = count()


@pytest.fixture
def both(join):
    """Two admins. It opens one path for both."""
    people = [join(f"{name}-{next(_NUMBERS)}", admin=True) for name in ("ann", "ben")]

    def open_for_both(path):
        for person in people:
            person.open(path)
        return people

    return open_for_both


def field(person, name):
    return person.page.locator(f"main [name={name}]:visible")


def box(person, name, value):
    return person.page.locator(f"[name={name}][value='{value}']")


def save(person, path):
    person.press("Save")
    person.arrives_at(path)


def clash(person, label):
    return person.page.get_by_role("group", name=f"Clash in {label}", exact=True)


def test_channel_settings_keep_what_someone_else_changed_and_show_a_clash(site, both):
    for handle in ("leaver", "joiner"):
        site.human(handle)
    site.admin.script("host-of-hall", "Hello.")
    site.admin.channel("hall", ["host-of-hall"], members=["leaver"], goal="Old", context="Old")
    ann, ben = both("/channels/hall/settings")
    box(ann, "members", "leaver").uncheck()
    field(ann, "budget_usd").fill("5")
    field(ann, "goal").fill("<b>Ann's goal</b>")
    field(ann, "context").fill("Ann's context")
    save(ann, "/channels/hall")

    box(ben, "members", "joiner").check()
    field(ben, "goal").fill("Ben's goal")
    field(ben, "context").fill("Ben's context")
    for _ in range(2):
        with ben.page.expect_response(lambda response: response.status == 409) as refused:
            ben.press("Save")
        expect(clash(ben, "Goal")).to_contain_text("<b>Ann's goal</b>")
    assert refused.value.request.post_data_json.keys() == {"goal", "context", "members", "seen", "confirmed"}
    expect(field(ben, "goal")).to_have_value("Ben's goal")
    assert not serious_faults(ben.page)
    clash(ben, "Goal").get_by_label("Use mine").check()
    clash(ben, "Context").get_by_label("Keep theirs").check()
    save(ben, "/channels/hall")
    saved = site.admin.get("/channels/hall")
    assert (saved["goal"], saved["context"]) == ("Ben's goal", "Ann's context")
    assert (saved["members"], saved["budget_usd"]) == (["joiner", "root"], 5)


def test_agent_settings_merge_lists_and_the_runners_fields(site, both):
    runner = MODEL | {"context_tokens": 4096}
    site.admin.post("/agents", handle="shared", runner=runner | {"api_key": "a-dummy-key"}, deny=["echo a\nb"])
    ann, ben = both("/agents/shared")
    field(ann, "deny").fill("echo a b\nrm *")
    field(ann, "context_tokens").fill("8192")
    box(ann, "access", "some").check()
    box(ann, "users", "root").check()
    save(ann, "/agents")
    field(ben, "deny").fill("echo a b\ncurl *")
    field(ben, "model").fill("n")
    save(ben, "/agents")
    saved = site.admin.get("/agents/shared")
    assert (saved["deny"], saved["users"], saved["has_api_key"]) == (["echo a\nb", "rm *", "curl *"], ["root"], True)
    assert saved["runner"] == runner | {"model": "openai:n", "context_tokens": 8192}


def test_a_new_address_asks_for_the_key_and_a_new_key_does_not_follow_someone_elses_address(site, both):
    runner = MODEL | {"base_url": f"{site.url}/v1"}
    site.admin.post("/agents", handle="keyed", runner=runner | {"api_key": "a-dummy-key"})
    ann, ben = both("/agents/keyed")
    field(ann, "base_url").fill(f"{site.url}/v1/")
    ann.press("Save")
    expect(field(ann, "api_key")).to_be_focused()
    expect(field(ann, "api_key")).to_have_accessible_description(
        "API key: the base URL has changed, so give the key again or remove it."
    )
    field(ann, "api_key").fill("anns-dummy-key")
    save(ann, "/agents")

    field(ben, "api_key").fill("bens-dummy-key")
    ben.press("Save")
    expect(clash(ben, "Base URL")).to_contain_text("/v1/")
    clash(ben, "Base URL").get_by_label("Use mine").check()
    save(ben, "/agents")
    saved = site.admin.get("/agents/keyed")
    assert (saved["runner"], saved["has_api_key"]) == (runner, True)


def test_an_error_uses_the_forms_labels_and_marks_the_field(site, join):
    servers = {name: {"url": f"{site.url}/{name}", "headers": {"X-Key": "a-dummy-header"}} for name in ("a", "url")}
    site.admin.post("/agents", handle="tooled", runner=MODEL, mcp_servers=servers)
    cy = join("cy", admin=True)
    cy.open("/agents/tooled")
    server = cy.page.locator(".server").last
    cy.page.get_by_text("More settings").click()
    field(cy, "api_key_env").fill("sk-not-a-name")
    cy.page.get_by_text("More settings").click()
    server.locator("[name=url]").fill("nowhere")
    cy.press("Save")
    expect(cy.page.get_by_role("alert")).to_have_text(
        "Key variable: must be the name of an environment variable, and not the key itself. "
        "Url, Address: must be an http:// or https:// address, such as http://localhost:11434/v1."
    )
    expect(field(cy, "api_key_env")).to_be_focused()
    field(cy, "api_key_env").fill("")
    server.locator("[name=url]").fill(f"{site.url}/moved")
    cy.press("Save")
    expect(server.get_by_label("Value of X-Key")).to_be_focused()
    expect(cy.page.locator("[aria-invalid]")).to_have_count(1)


def test_saving_an_agent_names_the_work_that_it_restarts_and_moves_its_crew(site, host, join):
    for handle in ("coder", "tester"):
        site.admin.script(handle, "unused", host=host.name, permissions=["shell"])
    site.admin.channel("crew", ["coder", "tester"])
    dee = join("dee", admin=True)
    dee.open("/agents/tester")
    site.admin.say("crew", "@coder go")
    host.turn("coder")
    with manual_host(site, "box") as other:
        field(dee, "host").fill("box")
        dee.page.get_by_role("button", name="Save").dblclick()
        question = dee.page.get_by_role("group", name="What this change does")
        expect(question.get_by_role("listitem")).to_have_text(
            [
                "Cuts off the running turn of @coder in #crew, which @root asked for, and starts it again.",
                "Moves @coder to the host 'box' too, because it shares the workspace of #crew.",
                "Moves the workspace of #crew to 'box'. No file is copied. Its files stay on 'puppet'.",
            ]
        )
        assert not serious_faults(dee.page)
        assert site.admin.get("/agents/tester")["host"] == "puppet"
        dee.press("Save anyway")
        dee.arrives_at("/agents")
        other.turn("coder").reply("Done over here.")
    assert site.admin.get("/channels/crew/workspace")["host"] == "box"


def test_a_project_and_the_monthly_budget_keep_what_someone_else_changed(site, both, origin):
    site.admin.post("/projects", name="app", source=str(origin.path), env={"OLD": "a-dummy-value"})
    ann, ben = both("/projects/app")
    ann.press("Remove OLD")
    ann.page.get_by_role("radio", name="None").check()
    save(ann, "/projects")
    ben.press("Add a variable")
    ben.page.keyboard.type("NEW")
    ben.page.keyboard.press("Tab")
    ben.page.keyboard.type("a-dummy-value")
    save(ben, "/projects")
    saved = site.admin.get("/projects/app")
    assert (saved["env"], saved["network"]) == ({"NEW": None}, False)

    both("/spending")
    for person, name, amount in ((ann, "budget_usd", "900.5"), (ben, "budget_tokens", "70000000")):
        field(person, name).fill(amount)
        with person.page.expect_navigation():
            person.press("Save the budget")
    assert site.admin.get("/budget").items() >= {"budget_usd": 900.5, "budget_tokens": 70_000_000}.items()


def test_a_schedule_that_is_being_edited_is_not_redrawn_and_shows_a_clash(site, both):
    site.admin.script("timed", "Hello.")
    site.admin.channel("timed", ["timed"])
    site.admin.post("/channels/timed/schedules", name="daily", cron="0 9 1 1 *", prompt="Old")
    ann, ben = both("/channels/timed/automation")
    for person in (ann, ben):
        person.page.get_by_text("Edit…").click()
    field(ann, "cron").fill("0 8 1 1 *")
    field(ann, "prompt").fill("Ann's")
    ann.press("Save")
    expect(field(ann, "cron")).to_have_count(0)
    field(ben, "prompt").fill("Ben's")
    ben.press("Pause: daily")
    expect(ben.page.locator(".facts")).to_contain_text("Ann's")
    ben.press("Save")
    expect(clash(ben, "Prompt")).to_contain_text("Ann's")
    field(ben, "prompt").fill("Ann's and Ben's")
    ben.press("Save")
    expect(ben.page.locator(".facts")).to_contain_text("Ann's and Ben's")
    assert site.admin.get("/channels/timed/schedules/daily")["cron"] == "0 8 1 1 *"
    ben.page.get_by_text("Edit…").click()
    expect(field(ben, "cron")).to_have_value("0 8 1 1 *")


def test_a_memory_and_a_punch_list_item_show_a_clash(site, both):
    site.admin.script("noted", "Hello.")
    site.admin.channel("noted", ["noted"])
    site.admin.post("/memories", agent="noted", text="Old")
    site.admin.post("/channels/noted/todos", text="Old")
    for path, opener, label, stored in [
        ("/memories", ".memory summary", "Text of the note", "/memories"),
        ("/channels/noted", "[name=reword]", "Item", "/channels/noted/todos"),
    ]:
        ann, ben = both(path)
        for person, text in ((ann, "Ann's"), (ben, "Ben's")):
            person.page.locator(opener).first.click()
            person.page.get_by_label(label, exact=True).fill(text)
        ann.press("Save")
        expect(ann.page.get_by_label(label, exact=True)).to_be_hidden()
        ben.press("Save")
        expect(clash(ben, label)).to_contain_text("Ann's")
        clash(ben, label).get_by_label("Use mine").check()
        ben.press("Save")
        expect(ben.page.get_by_label(label, exact=True)).to_be_hidden()
        assert [each["text"] for each in site.admin.items(stored)] == ["Ben's"]


def test_two_edits_of_an_agents_network_limits_and_tools_are_merged(site, both):
    servers = {"docs": {"command": ["unused"], "tools": ["search", "delete"]}}
    site.admin.script("fenced", "unused", limits={"memory_mb": 512}, mcp_servers=servers)
    ann, ben = both("/agents/fenced")
    for name, value in {"network": "pypi.org", "memory_mb": "", "processes": "64", "tools": "search"}.items():
        field(ann, name).fill(value)
    save(ann, "/agents")

    changes = {"network": "public\ndb:5432", "memory_mb": "1024", "disk_mb": "900", "tools": "search\ndelete\nedit"}
    for name, value in changes.items():
        field(ben, name).fill(value)
    ben.press("Save")
    expect(clash(ben, "Memory in MB")).to_contain_text("The host's default")
    clash(ben, "Memory in MB").get_by_label("Keep theirs").check()
    save(ben, "/agents")
    agent = site.admin.get("/agents/fenced")
    assert (agent["network"], agent["limits"]) == (["pypi.org", "db:5432"], {"processes": 64, "disk_mb": 900})
    assert agent["mcp_servers"]["docs"]["tools"] == ["search", "edit"]
