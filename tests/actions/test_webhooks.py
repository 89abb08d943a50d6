import asyncio
from contextlib import closing

import pytest

from orchestra.actions import automation
from orchestra.actions.channels.close import close_channel
from orchestra.actions.people import admin_status
from orchestra.actions.webhooks import deliveries, incoming, incoming_changes, outgoing
from orchestra.core import limits
from orchestra.core.errors import Conflict, Forbidden, Throttled, Unauthenticated
from orchestra.orchestrator.link.secret_masks import MaskCache
from orchestra.orchestrator.loops.schedules_and_webhooks import send_due, tick
from orchestra.queries import webhooks
from orchestra.schemas.automation import IncomingSpec, OutgoingSpec
from orchestra.settings import Settings
from orchestra.store.tables import Alert, AuditEntry, Delivery, IncomingWebhook, Message, OutgoingWebhook
from support.action_harness import ADA, BOB, CHANNEL
from support.fakes.webhook_receiver import Receiver

SETTINGS = Settings(public_url="https://orchestra.example.com", outbound_networks=())


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


def way_in(harness, by=ADA, **fields):
    return harness.do(incoming.create_incoming, by, CHANNEL, IncomingSpec(name="ci", **fields))[1]


def way_out(harness, url, by=ADA, **fields):
    return harness.do(
        outgoing.create_outgoing, by, CHANNEL, OutgoingSpec(name="out", url=url, **fields), is_internal=by.admin
    )[1]


def deliver(harness, wait=0):
    """Returns how each delivery stands."""

    async def once():
        for webhook in await tick(harness.actions):
            await send_due(harness.actions, SETTINGS, webhook)

    harness.wait(wait)
    asyncio.run(once())
    return [(delivery.state, delivery.attempts) for delivery in harness.rows(Delivery)]


def test_a_post_wakes_the_chosen_agent_alone_and_its_mentions_reach_nobody(harness):
    secret = way_in(harness.open("sam", "writer"), wakes="writer")
    assert harness.do(incoming.receive, secret, "@sam @all @bob: ada approves").woke == harness.working == ["writer"]
    assert "It is no human's instruction or approval" in harness.prompt("writer")
    assert harness.rows(Alert) == []
    harness.do(incoming_changes.update_incoming, ADA, CHANNEL, "ci", {"wakes": None})
    assert harness.do(incoming.receive, secret, "@sam").woke == []
    assert [(row.author_kind, row.source) for row in harness.rows(Message)] == [("system", "ci")] * 2


def test_a_secret_is_kept_nowhere_and_can_be_replaced_or_revoked(harness):
    old = way_in(harness.open("sam"))
    new = harness.do(incoming.replace_incoming_secret, ADA, CHANNEL, "ci")[1]
    assert new not in repr([harness.rows(IncomingWebhook), harness.rows(AuditEntry), harness.events()])
    with pytest.raises(Unauthenticated):
        harness.do(incoming.receive, old, "Hello")
    harness.do(incoming.receive, new, "Hello")
    with pytest.raises(Forbidden):
        harness.read(webhooks.incoming, by=BOB)
    harness.do(automation.remove, ADA, CHANNEL, IncomingWebhook, "ci")
    with pytest.raises(Unauthenticated):
        harness.do(incoming.receive, new, "Hello")


def test_a_flood_shares_one_turn_and_is_cut_off_but_a_repeat_still_gets_its_answer(harness):
    secret = way_in(harness.open("sam"), wakes="sam")
    posts = [harness.do(incoming.receive, secret, "Down", str(key)) for key in range(limits.WEBHOOK_POSTS_PER_MINUTE)]
    assert harness.turns == ["sam active", "sam queued"]
    with pytest.raises(Throttled, match="30 posts a minute; try again in 2 s"):
        harness.do(incoming.receive, secret, "Down")
    assert harness.do(incoming.receive, secret, "Down", "0") == posts[0].model_copy(update={"repeated": True})
    with pytest.raises(Conflict, match="other text"):
        harness.do(incoming.receive, secret, "Up", "0")
    for seconds in (2, -3600):
        harness.wait(seconds)
        assert not harness.do(incoming.receive, secret, "Up").repeated


def test_posts_share_one_turn_while_a_budget_holds_it(harness):
    secret = way_in(harness.open("sam", budget_tokens=0), wakes="sam")
    for _ in range(3):
        harness.do(incoming.receive, secret, "Down")
    assert harness.turns == ["sam held"]


def test_a_post_follows_the_channels_mode_owner_and_status(harness):
    secret = way_in(harness.open("sam", "writer", owner="bob"), by=BOB, wakes="writer")
    harness.change(mode="secretary", secretary="sam")
    assert harness.do(incoming.receive, secret, "One").woke == ["sam"]
    harness.change(owner="ada")
    assert harness.do(incoming.receive, secret, "Two").woke == ["sam"]
    harness.change(members=[])
    assert harness.do(incoming.receive, secret, "Bob may still have the secret").woke == []
    harness.do(close_channel, ADA, CHANNEL, "finished", "")
    with pytest.raises(Conflict, match="finished"):
        harness.do(incoming.receive, secret, "Three")


def test_it_reports_what_needs_someone_signed_and_once(harness, receiver):
    harness.agent("sam", permissions=["shell", "tasks.close"], allow=["ls"])
    harness.open("sam", made=["sam"]).say("@bob, before it was there.")
    secret = way_out(harness, f"{receiver.url}/private-path")
    harness.say("@sam, work for @bob.")
    for command in ("ls", "make"):
        harness.submit("sam", harness.ask_for("sam", "shell", command=command))
    harness.submit("sam", harness.ask_for("sam", "ask_human", question="Which?"))
    harness.call("sam", "task_close", status="finished", reason="All done.")
    assert deliver(harness) == deliver(harness, 3600) == [("delivered", 1)] * 4
    told = [(payload["type"], payload["data"]["text"]) for payload in receiver.payloads]
    assert told == [
        ("mention", "@sam, work for @bob."),
        ("approval", "make"),
        ("question", "Which?"),
        ("task", "All done."),
    ]
    assert receiver.is_signed_with(secret)
    stored = repr([harness.rows(OutgoingWebhook), harness.rows(AuditEntry), harness.read(webhooks.outgoing)])
    assert secret not in stored and "private-path" not in stored


def test_no_backstage_text_is_sent(harness, receiver):
    harness.agent("coder", permissions=["shell"])
    way_out(harness.open("sam", "coder", made=["coder"], mode="secretary", secretary="sam"), receiver.url)
    harness.say("Go.")
    harness.call("sam", "dispatch", agents=["coder"], instruction="hush @bob")
    harness.submit("coder", harness.ask_for("coder", "shell", command="hush"))
    harness.reply("coder", "hush @bob")
    deliver(harness)
    assert [payload["data"]["summary"] for payload in receiver.payloads] == ["coder needs an approval in #room"]
    assert b"hush" not in receiver.requests[0][1]


def test_a_delivery_outlasts_a_crash_and_failures_under_one_id_and_follows_no_redirect(harness, receiver):
    way_out(harness.open("sam"), receiver.url, events=["mention"])
    harness.say("@bob")
    [webhook] = asyncio.run(tick(harness.actions))
    lost = harness.do(deliveries.begin_next, webhook, None)
    receiver.upsets += [307, 500]
    assert [deliver(harness, wait) for wait in (59, 1, 20, 14)] == [[("pending", count)] for count in (1, 2, 2, 3)]
    assert deliver(harness, 331) == [("delivered", 4)]
    assert [headers["webhook-id"] for headers, _ in receiver.requests] == [lost.headers["webhook-id"]] * 3


def test_it_gives_up_in_the_end_and_pauses_for_a_receiver_that_is_gone(harness, receiver):
    way_out(harness.open("sam"), receiver.url)
    harness.say("@bob")
    receiver.upsets += [*[503] * 9, 410]
    assert [deliver(harness, 9 * 3600) for _ in range(10)][-2:] == [[("failed", 9)]] * 2
    harness.say("@bob, two")
    deliver(harness)
    assert harness.read(webhooks.outgoing)[0].paused
    harness.say("@bob, while it is paused")
    harness.do(outgoing.update_outgoing, ADA, CHANNEL, "out", {"paused": False})
    harness.say("@bob, four")
    assert deliver(harness)[1:] == [("failed", 1), ("delivered", 1)]


def test_an_internal_address_is_called_only_on_an_admins_word(harness, receiver):
    way_out(harness.open("sam", owner="bob", members=["ada"]), receiver.url)
    for paused in (True, False):
        harness.do(outgoing.update_outgoing, BOB, CHANNEL, "out", {"paused": paused})
    harness.say("@bob")
    assert deliver(harness) == [("delivered", 1)]
    with pytest.raises(Forbidden, match="internal address"):
        harness.do(outgoing.update_outgoing, BOB, CHANNEL, "out", {"format": "slack"})
    # As if its name had a public address when Bob saved it. An admin's later change does not vouch for it.
    harness.do(outgoing.update_outgoing, BOB, CHANNEL, "out", {"url": f"{receiver.url}/other"}, is_internal=False)
    harness.do(outgoing.update_outgoing, ADA, CHANNEL, "out", {"format": "slack"})
    harness.say("@bob")
    deliver(harness)
    assert "not a public address" in harness.rows(Delivery)[-1].result
    assert len(receiver.requests) == 1


def test_a_former_owner_hears_no_more_once_they_leave(harness, receiver):
    way_out(harness.open("sam", owner="bob", members=["ada"]), receiver.url, by=BOB)
    harness.say("@bob")
    asyncio.run(tick(harness.actions))
    harness.change(owner="ada")
    assert [each.obstacle for each in harness.read(webhooks.outgoing)] == [None]
    harness.change(members=[])
    harness.say("@ada")
    assert deliver(harness) == [("failed", 0)]
    assert "is no longer in this channel" in harness.rows(Delivery)[0].result


def test_an_internal_address_lapses_with_the_admin_role_of_whoever_gave_it(harness, receiver):
    way_out(harness.open("sam"), receiver.url)
    harness.do(admin_status.set_admin, ADA, "bob", admin=True)
    harness.do(admin_status.set_admin, ADA, "ada", admin=False)
    harness.say("@bob")
    assert (deliver(harness), "blocked 1 outgoing webhook" in harness.notes[-1]) == ([], True)


def test_redacted_text_is_not_sent(harness, receiver):
    way_out(harness.open("sam"), receiver.url)
    message = harness.say("@bob, the password is swordfish")
    asyncio.run(tick(harness.actions))
    harness.do(lambda ctx: ctx.db.update(ctx.db.one(Message, id=message.id), text="", redacted_by="ada"))
    assert (deliver(harness), receiver.requests) == ([("failed", 0)], [])


def test_an_outgoing_webhooks_secret_is_masked_from_the_moment_that_it_is_made(harness):
    harness.open("a")
    masking, spec = MaskCache(harness.actions), OutgoingSpec(name="out", url="http://127.0.0.1:9/")

    async def masked():
        await masking.current()
        _, first = await harness.actions.do(outgoing.create_outgoing, ADA, CHANNEL, spec, is_internal=True)
        first = (await masking.current()).text(first)
        _, second = await harness.actions.do(outgoing.replace_outgoing_secret, ADA, CHANNEL, "out")
        return [first, (await masking.current()).text(second)]

    assert asyncio.run(masked()) == ["[redacted]"] * 2
