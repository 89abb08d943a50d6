from playwright.sync_api import expect


def test_the_punch_list_is_edited_live_and_keeps_what_is_being_typed(site, join):
    ada = join("ada")
    site.admin.channel("chores", [], members=["ada"])
    ada.open("/channels/chores")
    new, items = ada.page.get_by_label("New item"), ada.page.locator("#todos li bdi")
    new.fill("x" * 301)
    new.press("Enter")
    expect(ada.page.locator("#todos-alert")).to_contain_text("300")
    expect(new).to_have_value("x" * 301)
    new.fill("Sweep")
    new.press("Enter")
    expect(new).to_have_value("")

    ada.press("Reword: Sweep")
    ada.page.get_by_label("Item", exact=True).fill("Sweep the")
    other = site.admin.post("/channels/chores/todos", text="Dust")
    expect(items).to_have_text(["Sweep", "Dust"])
    ada.page.keyboard.type(" stage")
    ada.page.keyboard.press("Enter")
    expect(items).to_have_text(["Sweep the stage", "Dust"])

    dust = ada.page.get_by_role("checkbox", name="Dust")
    dust.click()
    expect(dust).to_be_checked()
    site.admin.patch(f"/channels/chores/todos/{other['id']}", done=False)
    expect(dust).not_to_be_checked()
    ada.press("Remove: Dust")
    expect(items).to_have_text(["Sweep the stage"])


def test_an_owner_closes_and_reopens_a_channel_and_a_member_keeps_their_draft(site, join):
    bob, cy = join("bob"), join("cy")
    site.admin.channel("done", [], owner="bob", members=["cy"])
    cy.open("/channels/done")
    cy.box.fill("One more thing")
    bob.open("/channels/done/settings")
    bob.page.get_by_label("Reason").fill("No longer needed")
    bob.press("Close as canceled")

    expect(cy.page.locator("#closure")).to_contain_text("This channel is canceled")
    expect(cy.posted).to_have_text(["No longer needed"])
    expect(cy.box).to_be_hidden()
    expect(cy.page.locator("#closed-channels .name")).to_have_text(["done"])
    expect(cy.page.get_by_role("button", name="Reopen")).to_have_count(0)

    bob.arrives_at("/channels/done")
    bob.press("Reopen")
    expect(cy.box).to_have_value("One more thing")
    expect(cy.page.locator("#channel-list .name")).to_have_text(["done"])
    expect(cy.page.locator("#closed-channels")).to_be_hidden()


def test_memories_are_added_corrected_and_deleted(site, join):
    site.admin.script("keeper", "unused", permissions=["memory.read"])
    dee = join("dee")
    dee.open("/memories")
    notes, hostile = dee.page.locator(".memory .plain"), "</textarea><img src=x>"
    for text in ("First", hostile):
        dee.page.get_by_role("textbox", name="Note").first.fill(text)
        dee.press("Add the note")
        expect(notes.last).to_have_text(text)

    dee.page.get_by_text("Edit or delete").first.click()
    dee.page.get_by_label("Text of the note").first.fill(" ")
    dee.press("Save")
    expect(dee.page.locator("#notes .alert:visible")).to_be_visible()
    dee.page.get_by_label("Text of the note").first.fill("Corrected")
    dee.press("Save")
    expect(notes).to_have_text(["Corrected", hostile])
    dee.page.get_by_text("Edit or delete").first.click()
    dee.page.get_by_text("Delete…").first.click()
    dee.press("Delete the note")
    expect(notes).to_have_text([hostile])
    assert [memory["text"] for memory in site.admin.items("/memories")] == [hostile]
