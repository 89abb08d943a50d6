"""Writing, sharing and reviewing skills in the page."""

from playwright.sync_api import expect

SKILL_MD = "\ufeff---\r\nname: Release\r\ndescription: Use when: shipping\r\nlicense: MIT\r\n---\r\nTag it.\r\n"


def test_a_folder_is_imported_and_two_admins_edit_it_at_once(site, join, tmp_path):
    (folder := tmp_path / "release/scripts").mkdir(parents=True)
    files = {"skill.md": SKILL_MD.encode(), "scripts/tag.sh": b"#!/bin/sh\r\n", "logo.png": b"\xff\0", ".env": b"KEY=1"}
    for path, data in files.items():
        (folder.parent / path).write_bytes(data)
    ada, cat = join("ada", admin=True), join("cat", admin=True)
    ada.open("/new-skill")
    ada.page.get_by_label("Import a skill's folder").set_input_files(folder.parent)
    expect(ada.page.locator(".skill-file")).to_have_count(2)
    ada.press("Add the skill")
    ada.arrives_at("/skills/release")
    first = site.admin.get("/skills/release")
    assert (first["description"], first["body"], first["front_matter"]) == (
        "Use when: shipping",
        "Tag it.",
        "license: MIT",
    )
    assert {path: file["executable"] for path, file in first["files"].items()} == {
        "logo.png": False,
        "scripts/tag.sh": True,
    }

    for person, body in ((ada, "Tag it twice."), (cat, "Sign it.")):
        person.open("/skills/release/edit")
        person.page.get_by_label("Instructions").fill(body)
    ada.press("Remove logo.png")
    ada.press("Save")
    ada.arrives_at("/skills/release")
    cat.press("Write a file")
    cat.page.get_by_label("Path").last.fill("notes.md")
    cat.page.get_by_label("Text of this file").fill("Notes")
    cat.press("Save")
    expect(cat.page.locator(".clash blockquote")).to_have_text("Tag it twice.")
    cat.page.get_by_label("Use mine").check()
    cat.press("Save")
    cat.arrives_at("/skills/release")
    third = site.admin.get("/skills/release")
    assert (third["version"], third["body"], list(third["files"])) == (3, "Sign it.", ["notes.md", "scripts/tag.sh"])
    assert third["files"]["scripts/tag.sh"] == first["files"]["scripts/tag.sh"]

    cat.open("/skills/release?version=1")
    cat.press("Restore this version")
    cat.arrives_at("/skills/release")
    assert site.admin.get("/skills/release")["files"] == first["files"]


def test_an_admin_hears_of_a_proposal_accepts_its_diff_and_finds_the_version_that_was_read(site, join):
    site.admin.post("/skills", name="triage", description="Sorting bugs", body="Read it.")
    proposal = {"name": "triage", "reason": "We forgot <b>labels</b>.", "text": "Read it.\nLabel it."}
    steps = [{"tool": "read_skill", "arguments": {"name": "triage"}}, {"tool": "propose_skill", "arguments": proposal}]
    site.admin.script("sorter", *steps, "Done.", permissions=["skills.propose"])
    site.admin.channel("bugs", ["sorter"])
    dan = join("dan", admin=True)
    dan.open("/channels/bugs/settings")
    dan.page.get_by_role("checkbox", name="triage").check()
    dan.press("Save")
    dan.arrives_at("/channels/bugs")
    site.admin.say("bugs", "Sort them.")
    [turn] = site.admin.settled("bugs")
    dan.open("/inbox")
    dan.page.get_by_role("link", name="Review it").click()
    dan.page.get_by_role("link", name="Review the proposal").click()
    expect(dan.page.locator("#changes .inserted")).to_have_text("+Label it.")
    expect(dan.page.get_by_text("We forgot <b>labels</b>.")).to_be_visible()
    dan.connected()
    dan.press("Accept")
    dan.arrives_at("/skills/triage")
    expect(dan.page.locator("#skill")).to_contain_text("proposed by @sorter and accepted by @dan")
    dan.open(f"/channels/bugs/turns/{turn['id']}")
    dan.page.get_by_role("link", name="triage, version 1").click()
    expect(dan.page.locator("#skill .exact")).to_have_text("Read it.")
