import pytest
from playwright.sync_api import expect

from support.agent_session import require_sandbox
from support.fakes import fake_agent
from support.installation import eventually

HOSTILE = '"><img src=x onerror=alert(1)><script>alert(1)</script>'
PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def working(site, host):
    """Opens a channel for someone, whose message starts a turn that the test plays."""

    def working(person, name, **agent):
        site.admin.script(f"{name}-bot", "unused", host=host.name, **agent)
        site.admin.channel(name, [f"{name}-bot"], members=[each["handle"] for each in site.admin.items("/people")])
        person.open(f"/channels/{name}")
        person.box.fill("Go.")
        person.press("Send")
        return host.turn(f"{name}-bot")

    return working


def pending(person):
    return person.page.locator("#cards .ask")


def ended(person):
    return person.front.locator(".ask.ended")


def test_approvals_are_accepted_declined_allowed_and_revoked(site, join, working):
    ada = join("ada")
    turn, comment = working(ada, "build", deny=["git push *"]), ada.page.get_by_label("Comment, if you decline")
    turn.permit("make")
    expect(ada.page.locator("#activity")).to_contain_text("build-bot is waiting for approval")
    expect(ada.page.locator("#crew .doing")).to_have_text("waiting for approval")
    expect(ada.page).to_have_title("(@1) #build · Orchestra")
    ada.press("Accept")
    expect(ended(ada)).to_contain_text("accepted by ada")

    turn.permit("rm -r out")
    comment.fill("Only the cache")
    ada.press("Accept")
    expect(pending(ada).get_by_role("alert")).to_contain_text("A comment goes only with Decline")
    comment.press("Enter")
    expect(ended(ada).last).to_contain_text("declined by ada")
    expect(ended(ada).last).to_contain_text("Only the cache")

    turn.permit("npm ci && npm test")
    expect(pending(ada).locator(".remember code")).to_have_text(["npm ci", "npm test"])
    ada.press("Allow in this channel")
    expect(ada.page.locator("#grants code")).to_have_text(["npm ci", "npm test"])
    assert turn.permit("npm test") is None
    assert turn.permit("git push") is None
    expect(ada.front.locator(".ruled summary")).to_contain_text(["allowed here", "declined: deny list"])
    ada.page.locator("#grants li", has_text="npm test").get_by_role("button", name="Revoke").click()
    expect(ada.page.locator("#grants code")).to_have_text(["npm ci"])

    turn.permit("npm test")
    expect(pending(ada)).to_contain_text("this exact command")
    ada.press("Stop all")
    for _ in ("live", "loaded again"):
        expect(ended(ada).locator(".state")).to_contain_text(["accepted", "declined", "accepted", "withdrawn"])
        expect(pending(ada)).to_have_count(0)
        expect(ada.page.locator("#notices")).to_be_empty()
        ada.open("/channels/build")


def test_what_is_typed_in_a_question_outlasts_updates_a_reconnect_and_a_reload(site, join, working):
    bob = join("bob")
    turn, box = working(bob, "quiz"), bob.page.get_by_label("Your answer")
    other = turn.permit("make")
    turn.question("Which one?", "This", "That")
    box.fill("Neither,")
    site.admin.post(f"/approvals/{other}", decision="accept")
    expect(pending(bob)).to_have_count(1)
    bob.page.evaluate("dispatchEvent(new Event('online'))")
    turn.plan({"Ask": "in_progress"})
    expect(bob.front.locator(".plan")).to_have_text("Ask")
    bob.page.keyboard.type(" thanks")
    bob.open("/channels/quiz")
    expect(box).to_have_value("Neither, thanks")
    expect(bob.page.locator("#activity")).to_contain_text("waiting for an answer")
    bob.press("Answer")
    expect(ended(bob).last).to_contain_text("answered by bob")

    turn.question("And now?", "This", "That")
    bob.press("That")
    expect(ended(bob).locator("blockquote")).to_have_text(["Neither, thanks", "That"])

    late = turn.question("And then?")
    box.fill("A long thought")
    site.admin.post(f"/questions/{late}", answer="Mine")
    for _ in ("live", "loaded again"):
        expect(bob.page.locator("#leftovers .label")).to_have_text("the card ended before you sent this")
        bob.open("/channels/quiz")
    bob.press("Edit the unsent message")
    expect(bob.box).to_have_value("A long thought")
    expect(bob.page.locator("#leftovers")).to_be_empty()


def test_an_approver_on_a_phone_is_led_to_a_backstage_card(site, host, join):
    cy, owner = join("cy", **PHONE), join("owner")
    site.admin.script("sam", "unused", host=host.name, approvers=["cy"])
    site.admin.channel("lobby", [], members=["cy"])
    site.admin.channel("office", ["sam"], mode="secretary", secretary="sam", owner="owner", members=["cy"])
    site.admin.say("office", "Go.\n\n" * 60)
    with cy.page.expect_response("**/read"):
        cy.open("/channels/office")
    cy.open("/channels/lobby")
    owner.open("/channels/office")
    mark = cy.page.locator("#channel-list .mentioned")
    expect(mark).to_have_count(0)

    host.turn("sam").permit("make release")
    expect(pending(owner)).to_contain_text("Waiting for @cy to decide")
    expect(pending(owner).get_by_role("button")).to_have_count(0)
    expect(mark).to_have_count(1)
    with cy.page.expect_response("**/read"):
        cy.open("/channels/office")
    expect(pending(cy)).to_be_in_viewport()
    cy.front.evaluate("lane => lane.scrollTo(0, 0)")
    expect(pending(cy)).not_to_be_in_viewport()
    cy.press("1 needs you")
    expect(pending(cy)).to_be_in_viewport()
    cy.press("Accept")
    expect(ended(cy)).to_contain_text("make release")
    expect(owner.backstage.locator(".ask.ended")).to_contain_text("accepted by cy")
    cy.open("/channels/lobby")
    expect(mark).to_have_count(0)


def test_a_turns_calls_open_and_follow_its_work(join, working):
    dee = join("dee")
    turn = working(dee, "steps")
    turn.plan({"Look": "completed", "Test": "in_progress"})
    turn.use("Bash", {"command": "pytest -q"})
    expect(dee.front.locator(".running")).to_have_text("Bashpytest -q")
    dee.front.get_by_text("Plan: 1 of 2 done").click()
    dee.front.get_by_text("1 tool call").click()
    dee.front.locator("summary", has_text="pytest -q").click()
    expect(dee.front.locator(".call")).to_contain_text("still running")
    turn.use("Bash", {"command": "pytest -q"}, "2 failed", is_error=True)
    expect(dee.front.locator(".call dd")).to_have_text(["pytest -q", "2 failed"])
    expect(dee.front.locator(".running")).to_have_count(0)
    expect(dee.front.locator(".plan")).to_be_hidden()

    turn.use("Read", {"path": "long.txt"}, "line\n" * 500)
    turn.reply("Done.")
    dee.front.locator(".entries").get_by_text("2 tool calls").click()
    dee.front.locator("summary", has_text="long.txt").click()
    expect(dee.front.locator(".call .line")).to_have_count(501)


def test_hostile_text_stays_text_and_a_long_command_is_shown_whole(site, join, working):
    eve = join("eve", **PHONE)
    turn = working(eve, "hostile", allow=["echo *"])
    site.admin.post(f"/approvals/{turn.permit(HOSTILE, 'other', HOSTILE)}", decision="accept", remember=True)
    turn.permit(HOSTILE, "other", HOSTILE)
    site.admin.post(f"/approvals/{turn.permit(HOSTILE, 'edit', HOSTILE)}", decision="decline", comment=HOSTILE)
    site.admin.post(f"/questions/{turn.question(HOSTILE)}", answer=HOSTILE)
    turn.call("todo_add", text=HOSTILE)
    turn.plan({HOSTILE: "pending"})
    turn.use(HOSTILE, {HOSTILE: HOSTILE}, HOSTILE)
    turn.use(HOSTILE, {"path": HOSTILE})
    turn.question(HOSTILE, HOSTILE)
    turn.permit(f"ls\u202e {HOSTILE}{' ' * 400}{'x' * 400}; rm -r .")

    command = pending(eve).last.locator(".exact")
    expect(command).to_contain_text(f"lsU+202E {HOSTILE}")
    expect(command).to_contain_text("x; rm -r .")
    expect(pending(eve).last).to_contain_text("Read it from the top")
    assert command.evaluate("it => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight")
    eve.front.get_by_text("3 tool calls").click()
    eve.front.locator("[id^=call-] > summary").nth(1).click()
    expect(eve.front.locator(".call dd")).to_have_text([HOSTILE, HOSTILE])
    expect(eve.page.locator("main img, main script, aside img, aside script")).to_have_count(0)
    eve.press(HOSTILE)
    eventually(lambda: [each["answer"] for each in site.admin.items("/channels/hostile/questions")] == [HOSTILE] * 2)


def test_a_coding_agent_runs_a_command_in_the_sandbox_once_it_is_accepted(site, join):
    require_sandbox()
    fay = join("fay")
    site.admin.post("/agents", handle="stand-in", runner={"kind": "acp", "command": fake_agent.command()})
    site.admin.channel("real", ["stand-in"], members=["fay"])
    fay.open("/channels/real")
    fay.say(fake_agent.do(["run", "expr 6 + 36"], ["say", "Done."]))
    expect(pending(fay).locator(".exact")).to_have_text("expr 6 + 36")
    fay.press("Accept")
    fay.front.locator(".entries").get_by_text("1 tool call").click()
    fay.front.locator(".story [id^=call-] > summary").click()
    expect(fay.front.locator(".call dd").last).to_have_text("42")


def test_stop_in_the_inbox_ends_every_turn_that_the_chain_holds(site, join):
    zed = join("zed")
    site.admin.script("fan", "@left and @right, go on.")
    for handle in ("left", "right"):
        site.admin.script(handle, "Done.")
    site.admin.channel("forked", ["fan", "left", "right"], members=["zed"], max_chain_turns=1)
    zed.open("/channels/forked")
    zed.say("@fan go")
    expect(zed.front).to_contain_text("is held")
    zed.open("/inbox")
    zed.press("Stop")
    expect(zed.page.get_by_text("Nothing needs you")).to_be_visible()
    assert [turn["state"] for turn in site.admin.turns("forked")] == ["completed", "aborted", "aborted"]


def test_an_outside_tools_card_shows_its_arguments_as_text_and_can_allow_the_tool(join, working):
    ola = join("ola")
    turn = working(ola, "desk", mcp_servers={"tickets": {"command": ["unused"]}})
    turn.call_outside("tickets", "purge", older_than="2019", queues=["a\u202eb", HOSTILE])
    expect(pending(ola)).to_contain_text("asks to call an outside tool")
    for text in ("tickets__purge {", '"older_than": "2019"', "202E", "<script>alert(1)</script>"):
        expect(pending(ola).locator(".exact")).to_contain_text(text)
    expect(pending(ola)).to_contain_text("use tickets__purge with any arguments in this channel")
    ola.press("Allow in this channel")
    expect(ola.page.locator("#grants")).to_contain_text("tickets__purge")
    assert turn.call_outside("tickets", "purge", older_than="2020") is None
    expect(ola.front.locator(".ruled summary")).to_contain_text("tickets__purge")
