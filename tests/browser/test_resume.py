import signal

from playwright.sync_api import expect


def test_a_page_catches_up_after_a_dropped_connection_with_no_gap_and_no_repeat(site, join):
    ada, links, line = join("ada"), [], {"is_up": True}
    site.admin.channel("flaky", [], members=["ada"])

    def relay(socket):
        # A socket that is left alone opens, and then hears nothing.
        links.append(socket)
        if line["is_up"]:
            socket.connect_to_server()

    ada.page.route_web_socket("**/ui/live*", relay)
    ada.open("/channels/flaky")
    site.admin.say("flaky", "before")
    expect(ada.posted).to_have_text(["before"])

    line["is_up"] = False
    links[-1].close(code=3000)
    expect(ada.page.get_by_text("Reconnecting")).to_be_visible()
    site.admin.say("flaky", "missed")
    with ada.page.expect_response("**/messages"):
        ada.say("written meanwhile")
    expect(ada.page.locator("#outbox")).to_contain_text("written meanwhile")

    line["is_up"] = True
    links[-1].close(code=3000)
    site.admin.say("flaky", "after")
    expect(ada.posted).to_have_text(["before", "missed", "written meanwhile", "after"])
    expect(ada.page.locator("#outbox")).to_be_empty()
    expect(ada.page.get_by_text("Reconnecting")).to_be_hidden()


def test_a_message_whose_answer_is_lost_is_sent_again_under_its_id_and_posted_once(site, join):
    bob, ids = join("bob"), []
    site.admin.channel("lossy", [], members=["bob"])

    def lose_the_first_answer(route):
        ids.append(route.request.post_data_json["client_id"])
        answer = route.fetch()
        route.abort() if len(ids) == 1 else route.fulfill(response=answer)

    # With the socket silent, only an answer can tell the page that the message was posted.
    bob.page.route_web_socket("**/ui/live*", lambda _: None)
    bob.page.route("**/messages", lose_the_first_answer)
    bob.page.goto(f"{site.url}/channels/lossy")
    bob.say("first")
    bob.say("second")
    expect(bob.page.locator("#outbox .label")).to_have_text(["sent", "sent"])
    assert ids[0] == ids[1] != ids[2]
    assert site.admin.transcript("lossy") == [("bob", "first"), ("bob", "second")]


def test_an_unsent_message_survives_a_reload_and_a_refused_one_can_be_edited(site, join):
    cy = join("cy")
    site.admin.channel("keeping", [], members=["cy"])
    cy.open("/channels/keeping")
    cy.page.route("**/messages", lambda route: route.abort())
    cy.say("patient")
    expect(cy.page.locator("#outbox")).to_contain_text("Trying again")
    cy.page.reload()
    cy.page.unroute("**/messages")
    expect(cy.posted).to_have_text(["patient"])

    cy.say("word " * 20_001)
    expect(cy.page.locator("#outbox")).to_contain_text("A message holds at most 100,000 characters")
    cy.press("Edit the unsent message")
    assert cy.box.input_value() == ("word " * 20_001).strip()
    expect(cy.page.locator("#outbox")).to_be_empty()


def test_signing_out_in_one_tab_sends_the_other_to_the_sign_in_page(site, join):
    di = join("di")
    site.admin.channel("leaving", [], members=["di"])
    di.open("/channels/leaving")
    other = di.page.context.new_page()
    other.goto(f"{site.url}/people")
    other.get_by_role("button", name="Sign out").click()
    expect(di.page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_reply_streams_on_through_a_crash_of_the_server(served, arrive):
    admin = served.human("ada", admin=True)
    admin.script("counter", {"text": " ".join(f"n{number}" for number in range(2000)), "wait_s": 200})
    admin.channel("sturdy", ["counter"], mention_only=True)
    ada = arrive(served.links["ada"])
    ada.say("@counter count")
    expect(ada.draft).to_contain_text("n3 ")

    served.stop(signal.SIGKILL)
    expect(ada.page.get_by_text("Reconnecting")).to_be_visible()
    reached = len(ada.draft.inner_text().split())
    ada.say("while it was down")
    served.start()

    expect(ada.draft).to_contain_text(f"n{reached + 5} ")
    words = ada.draft.inner_text().split()
    assert words == [f"n{number}" for number in range(len(words))]
    expect(ada.posted).to_have_text(["@counter count", "while it was down"])
    assert [turn["attempt"] for turn in admin.turns("sturdy")] == [1]
