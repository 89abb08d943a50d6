from playwright.sync_api import expect

from support.agent_session import Sleeper, require_sandbox
from support.axe import serious_faults
from support.installation import eventually


def test_a_job_is_listed_followed_and_killed_and_its_text_stays_backstage(site, join):
    require_sandbox()
    ada, bob, sleeper = join("ada", admin=True), join("bob"), Sleeper()
    command = f"seq 9000; echo '<b>begun</b>'; until [ -e go ]; do sleep 0.05; done; echo later >&2; {sleeper}"
    dispatch = {"tool": "dispatch", "arguments": {"agents": ["coder"], "instruction": "Build it."}}
    site.admin.script("sam", dispatch, "On it.", "It was killed.")
    start = {"tool": "shell", "arguments": {"command": command, "background": True}}
    site.admin.script("coder", start, "Started.", "Killed.", permissions=["shell"], approvals="auto")
    site.admin.channel("dev", ["sam", "coder"], mode="secretary", secretary="sam", members=["ada", "bob"])
    for person in (ada, bob):
        person.open("/channels/dev")
    panel, dialog = ada.page.locator("#jobs"), ada.page.get_by_role("dialog", name="Output")
    expect(panel).to_be_hidden()

    ada.say("build it")
    panel.get_by_role("button", name="seq 9000").click()
    expect(dialog.get_by_label("stdout")).to_contain_text("9000\n<b>begun</b>")
    (site.data / "workspaces/dev/go").touch()
    expect(dialog.get_by_label("stderr")).to_contain_text("later")
    whole = site.url + dialog.get_by_role("link", name="Open all that is kept").get_attribute("href")
    assert ada.page.request.get(whole).text().split() == [*map(str, range(1, 9001)), "<b>begun</b>"]

    expect(bob.page.locator("#jobs")).to_contain_text("coder · job 1")
    assert "seq 9000" not in bob.page.content()
    assert [bob.page.request.get(url).status for url in (whole, f"{site.url}/ui/channels/dev/jobs/1")] == [403, 403]

    ada.page.once("dialog", lambda question: question.accept())
    dialog.get_by_role("button", name="Kill job 1").click()
    expect(dialog).to_contain_text("ended by @ada")
    expect(bob.page.locator("#jobs .state")).to_have_text("killed")
    expect(ada.posted.last).to_have_text("It was killed.")
    eventually(lambda: not sleeper.living())
    ada.page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    expect(panel.get_by_role("button", name="seq 9000")).to_be_focused()

    ada.page.keyboard.press("Enter")
    expect(dialog).to_contain_text("ended by @ada")
    assert serious_faults(ada.page) == []
