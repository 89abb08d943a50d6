"""The Files tab and previews, with the server's own host."""

from io import BytesIO

from PIL import Image
from playwright.sync_api import expect

from support.axe import serious_faults

SALES = "Ville;Total\r\nNîmes;1,5\r\n".encode("utf-8-sig")


def chart(width):
    Image.new("RGB", (width, 40), "teal").save(png := BytesIO(), "PNG")
    return png.getvalue()


def test_a_member_browses_previews_and_downloads_and_the_tab_follows_each_turn(site, join):
    api, ada = site.admin, join("ada")
    page, dialog = ada.page, ada.page.get_by_role("dialog", name="Preview")
    workspace, folder = page.locator("#files-workspace"), site.data / "workspaces/lab/out"
    api.script("maker", "Done.", permissions=["shell"])
    api.channel("lab", ["maker"], members=["ada"])
    ada.open("/channels/lab")
    page.get_by_role("link", name="Files").click()
    expect(workspace).to_contain_text("There is no workspace yet")

    folder.mkdir(parents=True)
    (folder / "sales.csv").write_bytes(SALES)
    api.say("lab", "Go.")
    workspace.get_by_role("link", name="out").click()
    workspace.get_by_role("link", name="sales.csv", exact=True).click()
    expect(dialog.locator("th, td")).to_have_text(["Ville", "Total", "Nîmes", "1,5"])
    assert serious_faults(page, leaving_out=["#nav"]) == []
    ada.press("Show as text")
    expect(dialog.locator("pre")).to_have_text("Ville;Total\nNîmes;1,5")
    with page.expect_download() as download:
        dialog.get_by_role("link", name="Download").click()
    assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("sales.csv", SALES)
    ada.press("Close")

    for width in (60, 90):
        (folder / "chart.png").write_bytes(chart(width))
        api.say("lab", "Draw it.")
        workspace.get_by_role("link", name="chart.png", exact=True).click()
        expect(dialog.locator("img")).to_have_js_property("naturalWidth", width)
        page.keyboard.press("Escape")
    api.settled("lab")
    (folder / "log").write_text(api.token)
    ada.press("Refresh the workspace")
    workspace.get_by_role("link", name="Download log").click()
    expect(page.locator("#notices")).to_contain_text("cannot be downloaded")

    file = api.http.post("/channels/lab/attachments", params={"name": "notes.md"}, content=b"# Notes").json()
    message = api.say("lab", "@ada read this", attachments=[file["id"]])
    expect(page.locator("#files-attached bdi")).to_have_text(["notes.md"])
    assert serious_faults(page, leaving_out=["#nav"]) == []
    page.get_by_title("Go to its message").click()
    ada.front.locator(".linked").get_by_title("notes.md").click()
    expect(dialog.get_by_role("heading", name="Notes", exact=True)).to_be_visible()
    api.post(f"/channels/lab/messages/{message['id']}/redact")
    expect(dialog.get_by_role("status")).to_contain_text("There is no attachment")
    expect(dialog).not_to_contain_text("Notes")
