"""Projects in the page: with a real host and git, and with a host that the test plays."""

import json
import shlex
from contextlib import closing

import pytest
from playwright.sync_api import expect

from support.agent_session import require_sandbox
from support.fakes.git_server import TOKEN
from support.fakes.github_api import GitHubApi
from support.fakes.manual_host import manual_host
from support.fakes.provider_formats import chat
from support.installation import eventually
from support.samples.changes import branch, file_change, markup


@pytest.fixture
def github(origin):
    with closing(GitHubApi(origin)) as server:
        yield server


def call(tool, **arguments):
    return chat(calls=[(f"call_{tool}", tool, json.dumps(arguments))])


def test_a_starter_crew_takes_a_request_to_a_pull_request_with_one_approval(
    site, join, model_endpoint, origin, git_server, github
):
    require_sandbox()
    ada = join("ada", admin=True)
    page, form = ada.page, ada.page.locator("#starter")
    model_endpoint.will(chat("Hello."))
    ada.open("/welcome")
    form.locator("[name=provider]").select_option("openai-compatible")
    form.get_by_label("Model", exact=True).fill("small")
    form.get_by_label("Base URL").fill(model_endpoint.url)
    form.get_by_label("Pull request crew").check()
    form.get_by_label("Ask only before publishing").check()
    form.locator("[name=project]").select_option("")
    form.locator("[name=name]").fill("App")
    form.locator("[name=source]").fill(git_server.source)
    form.locator("[name=credential]").fill(TOKEN)
    form.locator("[name=check]").fill("grep forty-two answer.txt")
    ada.press("Add the crew")
    ada.arrives_at("/channels/fixes")
    site.admin.patch("/projects/app", github_api=github.url, credential=TOKEN)

    model_endpoint.will(
        chat("@coder make the answer forty-two."),
        call("shell", command="cd app && echo forty-two > answer.txt && git commit -qam 'Add one' && echo x > notes"),
        chat("Committed."),
        chat("@reviewer please review it."),
        chat("Approved."),
        call("publish", project="app", title="Correct the answer"),
        chat("It is published."),
    )
    ada.say("The answer is wrong")
    [thread] = (each["name"] for each in eventually(lambda: site.admin.items("/channels/fixes/threads")))
    ada.open(f"/channels/{thread}")
    card = page.locator("#cards .ask")
    expect(card).to_contain_text("coder: Add one")
    expect(card.locator(".notice")).to_contain_text(["The check passed on", "uncommitted work, which is not included"])
    card.get_by_role("link", name="Changes").click()
    expect(page.locator(".committed .patch code")).to_have_text(["@@ -1 +1 @@", "forty-one", "forty-two"])
    expect(page.locator(".uncommitted .path")).to_have_text(["notes"])
    assert list(origin.tips) == ["main"]

    page.locator("#needs-me").click()
    ada.press("Accept")
    expect(ada.posted.last).to_have_text("It is published.")
    expect(page.locator("#tabs p a")).to_have_attribute("href", github.pulls[0]["html_url"])
    expect(ada.front.locator(".note a")).to_have_attribute("href", github.pulls[0]["html_url"])
    assert origin.git("show", f"orchestra/{thread}:answer.txt") == "forty-two"
    assert [turn["agent"] for turn in site.admin.settled(thread)] == ["lead", "coder", "lead", "reviewer", "lead"]
    ada.open("/agents/lead")
    expect(page.locator("[name=permissions]:checked")).to_have_value("publish")


def test_a_failed_check_gives_a_red_card_with_its_output(site, join, origin):
    require_sandbox()
    eve = join("eve", admin=True)
    checks = {"lint": "echo Clean", "tests": "seq 40; echo 'FAILED test_login'; exit 1"}
    site.admin.post("/projects", name="red", source=str(origin.path), checks=checks)
    work = {"tool": "shell", "arguments": {"command": "cd red; touch test_login.py; git add .; git commit -m Test"}}
    publish = {"tool": "publish", "arguments": {"project": "red", "title": "Test", "reason": "It fails on main too."}}
    site.admin.script("rusher", work, publish, publish, "Done.", permissions=["shell", "publish"], approvals="auto")
    site.admin.channel("rush", ["rusher"], projects=["red"], members=["eve"])
    eve.open("/channels/rush")
    eve.say("Go")
    card = eve.page.locator("#cards .ask")
    expect(card.locator(".notice.bad")).to_contain_text("1 of 2 checks failed")
    expect(card.locator(".failed .output")).to_contain_text("FAILED test_login")
    expect(card.locator(".tests")).to_contain_text("added test_login.py")
    eve.press("Publish anyway")
    expect(eve.posted.last).to_have_text("Done.")
    assert "orchestra/rush" in origin.tips


def test_a_wrong_address_or_credential_is_reported_and_a_saved_one_is_kept(site, join, git_server):
    bob = join("bob", admin=True)
    page, alert = bob.page, bob.page.get_by_role("alert")
    source, credential = page.locator("[name=source]"), page.locator("[name=credential]")
    bob.open("/new-project")
    page.locator("[name=name]").fill("shop")
    source.fill(git_server.source.replace("app", "nothing"))
    credential.fill(TOKEN)
    bob.press("Register the project")
    expect(alert).to_contain_text("Address:")
    source.fill(git_server.source)
    credential.fill("a-wrong-token")
    bob.press("Register the project")
    expect(alert).to_contain_text("Credential:")
    credential.fill(TOKEN)
    bob.press("Register the project")

    page.get_by_role("link", name="Edit shop").click()
    bob.arrives_at("/projects/shop")
    assert TOKEN not in page.content()
    page.get_by_label("Set-up command").fill("make")
    bob.press("Add a check")
    page.get_by_label("Name of the check").fill("tests")
    page.get_by_label("Command", exact=True).fill("make test")
    bob.press("Save")
    bob.arrives_at("/projects")
    saved = site.admin.get("/projects/shop")
    assert (saved["setup"], saved["base"], saved["has_credential"]) == ("make", "main", True)
    assert saved["checks"] == {"tests": "make test"}

    bob.open("/new-channel")
    page.locator("[name=name]").fill("sales")
    page.locator("[name=projects][value=shop]").check()
    page.get_by_label("One for each agent").check()
    bob.press("Open the channel")
    expect(page.locator("#checkout-shop")).to_contain_text("orchestra/sales")
    assert site.admin.get("/channels/sales")["checkouts"] == "per-agent"

    bob.open("/projects/shop")
    page.get_by_text("Delete the project").click()
    bob.press("Delete for good")
    expect(page.locator("#deleting").get_by_role("alert")).to_contain_text("#sales")
    site.admin.patch("/channels/sales", projects=[])
    others = [project for project in site.admin.get("/projects")["items"] if project["name"] != "shop"]
    bob.press("Delete for good")
    bob.arrives_at("/projects")
    assert site.admin.get("/projects")["items"] == others


def test_a_workspace_is_set_up_read_moved_and_discarded(site, join, origin):
    cy = join("cy", admin=True)
    page, status = cy.page, cy.page.locator("#workspace-status")
    site.admin.post("/projects", name="lib", source=str(origin.path))
    site.admin.script("smith", "unused", host="pool", permissions=["shell"])
    site.admin.channel("forge", ["smith"], projects=["lib"], members=["cy"])
    cy.open("/channels/forge")
    with manual_host(site, "pool") as first:
        cy.say("Go")
        turn = first.turn("smith")
        turn.setup("lib", "installing", "12 of 80 packages")
        expect(status).to_contain_text("12 of 80 packages")
        turn.setup("lib", "failed", "No such package")
        status.get_by_text("Setting up lib failed").click()
        expect(status.get_by_text("No such package")).to_be_visible()
        turn.reply("Done.")
        expect(cy.posted.last).to_have_text("Done.")

        page.get_by_role("link", name="Changes").click()
        files = [
            file_change(markup("path"), markup("line")),
            file_change("long.txt", *range(1, 1_201)),
            file_change("logo.png", added=None, removed=None, patch=None),
            file_change("dump.sql", added=90_000, patch=None),
            file_change("new.txt", old_path="old.txt", status="renamed", patch=None),
        ]
        first.answer("workspace.changes", branches=[branch(*files, subject=markup("subject"))])
        expect(page.locator(".file")).to_contain_text(
            [markup("line"), "+1,200", "binary", "too large to show", "old.txt → new.txt"]
        )
        expect(page.locator(".subject")).to_have_text(markup("subject"))
        expect(page.locator("#changes-view img")).to_have_count(0)

    expect(page.locator("#changes-view .notice")).to_contain_text("offline")
    page.get_by_text("long.txt").click()
    page.get_by_text("201 more lines").click()
    expect(page.locator(".inserted code").last).to_have_text("1200")

    cy.say("Go on")
    status.get_by_text("Move the workspace").click()
    expect(status).to_contain_text("No other host named pool is online")
    with manual_host(site, "pool", host_id="two") as second:
        status.get_by_role("button", name="Move to pool (two)").click()
        second.turn("smith").reply("Moved in.")
        expect(cy.posted.last).to_have_text("Moved in.")
        site.admin.post("/channels/forge/close", status="finished")
        second.answer("workspace.release", left=["lib/ has a stash"])
        expect(status.get_by_role("listitem")).to_have_text(["lib/ has a stash"])
        status.get_by_text("Discard it…").click()
        cy.press("Discard for good")
        second.answer("workspace.release", left=[])
        expect(status).to_contain_text("The workspace was freed")


def test_a_host_starts_from_the_copied_command_shows_its_work_and_is_revoked(site, join, tmp_path):
    dee = join("dee", admin=True, permissions=["clipboard-read", "clipboard-write"])
    page, pool = dee.page, dee.page.locator("#pool-builder")
    dee.open("/hosts")
    page.get_by_label("Name").fill("Builder")
    dee.press("Create a token")
    dee.press("Copy the command")
    expect(pool).to_contain_text("Waiting for it to connect")
    variable, _, *arguments = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    process = site.spawn(*arguments, "--data", tmp_path, **dict([variable.split("=")]))
    site.admin.script("far", {"text": "Slowly.", "wait_s": 600}, host="builder")
    site.admin.channel("afar", ["far"])
    site.admin.say("afar", "Go.")
    expect(pool).to_contain_text("far in #afar working")

    pool.get_by_text("Revoke its token…").click()
    dee.press("Revoke builder")
    expect(pool.locator(".offline")).to_have_text(["no token", "offline"])
    expect(page.locator("#token")).to_be_hidden()
    assert any("refused the host's token" in line for line in process.stderr)
