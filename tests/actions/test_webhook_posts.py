"""An incoming webhook's conditions, prompt and attached bodies."""

import pytest

from orchestra.actions.webhooks import incoming, incoming_changes
from orchestra.core import limits
from orchestra.core.errors import Throttled
from orchestra.core.webhooks.bodies import BodyFile
from orchestra.schemas.automation import IncomingSpec
from orchestra.store.tables import AttachmentChunk, AuditEntry, IncomingWebhook, Message
from support.action_harness import ADA, CHANNEL


def webhook(harness, **fields):
    """Returns a function that posts to a new webhook."""
    secret = harness.do(incoming.create_incoming, ADA, CHANNEL, IncomingSpec(name="ci", wakes="sam", **fields))[1]

    def post(text, body=None, **options):
        file = body and BodyFile("body.json", "application/json", body)
        return harness.do(incoming.receive, secret, text, None, file, **options)

    return post


def test_an_unmatched_post_is_shown_and_dated_but_is_in_no_prompt(harness):
    answer = webhook(harness.open("sam"), thread=True)("Green", b"{}", matched=False)
    assert (answer.matched, answer.woke, answer.thread, harness.turns) == (False, [], None, [])
    assert (harness.notes, harness.rows(IncomingWebhook)[0].last_post_at) == (["Green"], harness.now)
    prompts = harness.thread("@sam here").prompt("sam")
    harness.say("@sam and here")
    prompts += harness.inside(CHANNEL).prompt("sam")
    assert "Green" not in prompts and "body.json" not in prompts
    assert "Green" in harness.inside(CHANNEL).call("sam", "read_transcript").text


def test_a_flood_of_small_unmatched_posts_leaves_room_for_a_matched_one(harness):
    post = webhook(harness.open("sam"))
    for _ in range(2 * limits.WEBHOOK_POSTS_PER_MINUTE):
        post("Green", matched=False)
    assert post("Red").woke == ["sam"]
    with pytest.raises(Throttled):
        for _ in range(limits.WEBHOOK_POSTS_PER_MINUTE):
            post("Large", b" " * (limits.UNMATCHED_POST_BYTES + 1), matched=False)


def test_the_prompt_comes_once_for_the_posts_of_a_turn_and_outside_their_envelopes(harness):
    post = webhook(harness.open("sam"), prompt="Find out why.")
    for text in ("First", "Second", "Third"):
        post(text)
    harness.reply("sam", "Looked.")
    instruction, _, posts = harness.prompt("sam").partition("<automated-")
    assert "from the channel's owner" in instruction and "Find out why." in instruction
    assert "Second" in posts and "Third" in posts and "Find out why." not in posts
    assert "Find out why." not in "".join(harness.notes)


def test_in_a_thread_the_agent_gets_the_prompt_and_the_name_of_the_body_but_not_its_text(harness):
    answer = webhook(harness.open("sam"), prompt="Find out why.", thread=True)("Red", b'{"deep": "detail"}')
    prompt = harness.inside(answer.thread).prompt("sam")
    assert "Find out why." in prompt and "body.json" in prompt and '"deep"' not in prompt


def test_only_the_newest_bodies_are_kept(harness, monkeypatch):
    monkeypatch.setattr(limits, "WEBHOOK_KEPT_BYTES", 250)
    post = webhook(harness.open("sam"))
    for letter in (b"a", b"b", b"c"):
        post("Green", letter * 100, matched=False)
    stored = sorted(chunk.data for chunk in harness.rows(AttachmentChunk))
    assert b"was dropped" in stored[0] and stored[1:] == [b"b" * 100, b"c" * 100]
    assert [message.attachments[0]["size"] for message in harness.rows(Message)] == list(map(len, stored))


def test_a_signing_secret_is_stored_sealed_and_kept_until_it_is_emptied(harness):
    webhook(harness.open("sam"), signing_secret="dummy-signing-secret")

    def after(**changes):
        return harness.do(incoming_changes.update_incoming, ADA, CHANNEL, "ci", changes).sealed_signing_secret

    assert harness.actions.vault.unseal(after(prompt="New", signing_secret=None)) == "dummy-signing-secret"
    assert "dummy-signing" not in repr([harness.rows(IncomingWebhook), harness.rows(AuditEntry), harness.events()])
    assert after(signing_secret="") is None
