"""Editing one's own message: what agents get, who may, and what is kept."""

import pytest

from orchestra.actions.channels.close import close_channel, reopen_channel
from orchestra.actions.channels.message_edits import edit_message
from orchestra.actions.erasure.channel_deletion import delete_channel, expire
from orchestra.actions.erasure.redaction import erase_text, redact_message
from orchestra.actions.turns.retry import retry_turn
from orchestra.core import limits
from orchestra.core.errors import Clash, Conflict, Forbidden, Invalid, NotFound, TooLarge
from orchestra.orchestrator.link.long_polls import _page
from orchestra.protocol.tool_calls import TranscriptQuery
from orchestra.queries.channels.message_versions import versions_of
from orchestra.queries.channels.messages import messages_after
from orchestra.queries.erasure.preview import places_of
from orchestra.queries.search import search
from orchestra.schemas.search import Search
from orchestra.store.tables import Card, Channel, Message, MessageVersion
from orchestra.text.edit_notices import EDITED, END_OF_EDITS
from orchestra.text.exports import LAYOUTS
from support.action_harness import ADA, BOB, CHANNEL, EVE, HOST, update_agent
from support.erasure import carry_out, holding, upload

CODING_AGENT = {"kind": "acp", "command": ["agent"]}


def edit(harness, message, text, by=ADA, **fields):
    return harness.do(edit_message, by, message.channel, message.id, text, **fields)


def next_prompt(harness, agent="a"):
    harness.finish()
    harness.say(f"@{agent} next")
    return harness.prompt(agent)


def assert_told_once(harness, text, agent="a"):
    prompt = next_prompt(harness, agent)
    assert prompt.startswith(EDITED)
    assert prompt.count(text) == 1
    assert EDITED not in next_prompt(harness, agent)


def found(harness, word):
    return [hit.id for hit in harness.actions.database.read_now(lambda db: search(db, ADA, Search(q=word))).items]


def test_an_agent_that_has_yet_to_read_a_message_gets_only_the_new_text(harness):
    harness.open("a").say("first")
    queued, aside, steering = harness.say("old one"), harness.say("@bob old two"), harness.say("@a old 3", steer=True)
    for message, text in ((queued, "new one"), (aside, "@bob new two"), (steering, "new three")):
        edit(harness, message, text)
    assert "new three" in harness.midturn_inputs("a")
    harness.reply("a", "Done.")
    next_prompt(harness)
    history = harness.history("a")
    assert [history.count(text) for text in ("new one", "new two", "new three", "old ", EDITED)] == [1, 1, 1, 0, 0]


def test_an_agent_that_has_read_a_message_is_told_once_of_all_its_edits_and_nobody_wakes(harness):
    message = harness.open("a", "b").say("@a deploy to stagnig")
    harness.finish()
    edit(harness, message, "@a deploy to live")
    edited = edit(harness, message, "@a @b @bob deploy to staging")
    assert (harness.turns, edited.notified, edited.edited_at) == (["a completed"], [], harness.now)
    assert [event["message_id"] for event in harness.events("message.edited", by=BOB)] == [message.id] * 2
    assert_told_once(harness, "deploy to staging")
    assert "live" not in harness.history("a")
    assert EDITED not in next_prompt(harness, "b")
    edit(harness, message, "@a deploy nowhere")
    assert_told_once(harness, "deploy nowhere")
    assert_told_once(harness, "deploy nowhere", "b")


def test_an_agent_is_told_of_a_message_that_it_read_long_ago(harness):
    message = harness.open("a").say("old")
    for _ in range(3):
        next_prompt(harness)
        harness.wait(3600)
    edit(harness, message, "corrected")
    assert_told_once(harness, "corrected")


@pytest.mark.parametrize("runner", [{}, {"runner": CODING_AGENT}], ids=["model", "coding agent"])
@pytest.mark.parametrize("how", ["steering", "a quote in steering", "an answer"])
def test_an_agent_is_told_of_what_it_read_during_a_turn(harness, how, runner):
    harness.agent("a", **runner)
    harness.open("a", made=["a"]).say("first")
    if how == "an answer":
        harness.submit("a", call := harness.ask_for("a", "ask_human", question="Which?"))
        message = harness.say("the red one", answers=harness.rows(Card)[0].id)
        assert "the red one" in harness.submit("a", call).result.text
    elif how == "steering":
        message = harness.say("the red one", steer=True)
    else:
        harness.say("@a see", reply_to=(message := harness.say("@bob the red one")).id, steer=True)
    harness.midturn_inputs("a")
    edit(harness, message, "the blue one")
    prompt = next_prompt(harness)
    assert "the blue one" in prompt.partition(END_OF_EDITS)[0].partition(EDITED)[2]
    assert EDITED not in next_prompt(harness)


def test_a_crew_agent_is_told_only_if_it_read_the_message_in_the_transcript(harness):
    message = harness.open("sam", "a", "b", mode="secretary", secretary="sam").say("paint it red")
    harness.call("sam", "dispatch", agents=["a", "b"], instruction="Paint it.")
    harness.call("a", "read_transcript")
    edit(harness, message, "paint it blue")
    harness.call("b", "read_transcript")
    next_prompt(harness, "sam")
    harness.call("sam", "dispatch", agents=["a", "b"], instruction="Again.")
    assert ["paint it blue" in harness.prompt(agent) for agent in "ab"] == [True, False]


@pytest.mark.parametrize("is_late", [False, True])
def test_an_answer_that_has_yet_to_reach_its_agent_changes_with_its_message(harness, is_late):
    harness.open("a").say("first")
    harness.submit("a", call := harness.ask_for("a", "ask_human", question="Which?"))
    message = harness.say("crimson", answers=harness.rows(Card)[0].id)
    if is_late:
        harness.stop()
    edit(harness, message, "azure")
    if not is_late:
        harness.submit("a", call)
    next_prompt(harness)
    assert [harness.history("a").count(text) for text in ("azure", "crimson", EDITED)] == [1, 0, 0]
    assert (len(found(harness, "azure")), found(harness, "crimson")) == (2, [])


def test_a_replay_and_a_retry_have_the_new_text(harness):
    message = harness.open("a").say("version one")
    edit(harness, message, "version two")
    harness.lose("a")
    assert "version two" in harness.prompt("a")
    failed = harness.turn("a")
    harness.reply("a", "", outcome="failed", error="broken")
    edit(harness, message, "version three")
    harness.do(retry_turn, ADA, CHANNEL, failed.id)
    assert "version three" in harness.prompt("a").partition(END_OF_EDITS)[2]


def test_a_threads_agents_are_told_of_its_root_message_and_of_the_parents_messages_that_they_read(harness):
    harness.open("a")
    quoted = harness.say("@bob the red one")
    thread, other = harness.thread("@a fix this", reply_to=quoted.id), harness.thread("@bob elsewhere")
    [root] = harness.rows(Message, text="@a fix this")
    thread.finish()
    harness.do(edit_message, ADA, CHANNEL, root.id, "@a fix that")
    assert [event["message_id"] for event in thread.events("message.edited")] == [root.id]
    assert (other.events("message.edited"), thread.working) == ([], [])
    assert_told_once(thread, "fix that")
    edit(harness, quoted, "@bob the blue one")
    assert_told_once(thread, "the blue one")
    edit(harness, harness.say("@bob later"), "@bob much later")
    assert EDITED not in next_prompt(thread)


def test_a_notice_of_many_long_edits_fits_the_window(harness):
    harness.agent("a", runner={"kind": "model", "model": "openai:m", "context_tokens": 8000})
    harness.open("a", made=["a"])
    messages = [harness.say(f"@bob note {number}") for number in range(25)]
    next_prompt(harness)
    for message in messages:
        edit(harness, message, f"new {message.id} " + "word " * 3000)
    prompt = next_prompt(harness)
    assert "5 older ones left out" in prompt
    assert f"new {messages[-1].id} " in prompt
    assert len(prompt) < 12_000


def test_a_hosts_transcript_begins_again_at_the_edited_message(harness):
    _, second, third = [harness.open("a").say("one"), harness.say("two"), harness.say("three")]

    def page(**fields):
        query = TranscriptQuery(generation=harness.turn("a").generation_id, lane="front", after=third.seq, **fields)
        return harness.actions.database.read_now(lambda db: _page(db, HOST, query))

    assert page().lines == []
    edit(harness, second, "2")
    assert [line.text for line in page().lines] == ["2", "three"]
    assert page(edited_seq=page().edited_seq).lines == []


def test_only_its_author_may_edit_a_message(harness):
    message = harness.open("a").say("mine", by=BOB)
    harness.reply("a", "An agent's.")
    with pytest.raises(Forbidden):
        edit(harness, message, "the admin's")
    with pytest.raises(NotFound):
        edit(harness, message, "an outsider's", by=EVE)
    with pytest.raises(Forbidden):
        harness.do(edit_message, ADA, CHANNEL, harness.rows(Message, author="a")[0].id, "the owner's")
    harness.do(update_agent, ADA, "a", {"users": ["ada"]})
    with pytest.raises(Forbidden, match="no longer one of its users"):
        edit(harness, message, "more work", by=BOB)


def test_a_refused_or_needless_edit_leaves_no_trace(harness):
    message = harness.open("a").say("one\r\ntwo")
    for text, error in ((" \n", Invalid), ("x" * (limits.MESSAGE_CHARS + 1), TooLarge)):
        with pytest.raises(error):
            edit(harness, message, text)
    assert edit(harness, message, "one\ntwo\n").edited_at is None
    harness.do(close_channel, ADA, CHANNEL, "finished", "")
    with pytest.raises(Conflict, match="finished"):
        edit(harness, message, "closed")
    harness.do(reopen_channel, ADA, CHANNEL)
    harness.do(redact_message, ADA, CHANNEL, message.id)
    with pytest.raises(Conflict, match="redacted"):
        edit(harness, message, "redacted")
    assert (harness.rows(MessageVersion), harness.events("message.edited")) == ([], [])


def test_a_message_with_files_may_lose_its_text(harness):
    harness.open("a")
    assert edit(harness, harness.say("see", by=BOB, attachments=[upload(harness, "a.txt", b"a")]), "", BOB).text == ""


def test_an_edit_leaves_a_resolved_thread_resolved(harness):
    thread = harness.open("a").thread("@bob topic")
    message = thread.say("@bob typo")
    harness.do(close_channel, BOB, thread.channel, "finished", "")
    assert edit(harness, message, "@bob fixed").text == "@bob fixed"
    assert harness.rows(Channel, name=thread.channel)[0].status == "finished"


def test_the_second_of_two_tabs_is_refused_and_a_repeated_request_is_not(harness):
    message = harness.open("a").say("start")
    for _ in range(2):
        edit(harness, message, "first tab", seen="start")
    with pytest.raises(Clash) as refusal:
        edit(harness, message, "second tab", seen="start")
    assert (refusal.value.current, len(harness.rows(MessageVersion))) == ({"text": "first tab"}, 1)


def test_versions_are_limited(harness, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_EDITS", 2)
    message = harness.open("a").say("0")
    edit(harness, message, "1")
    edit(harness, message, "2")
    with pytest.raises(Conflict, match="at most 2 times"):
        edit(harness, message, "3")


def test_a_retry_of_the_post_still_answers_with_the_message(harness):
    message = harness.open("a").say("as posted", client_id="once")
    edit(harness, message, "in between")
    edit(harness, message, "as edited")
    again = harness.say("as posted", client_id="once")
    assert (again.id, again.text) == (message.id, "as edited")
    with pytest.raises(Conflict):
        harness.say("something else", client_id="once")


def test_search_and_exports_have_the_new_text_and_say_that_it_was_edited(harness):
    message = harness.open("a").say("@bob a giraffe")
    edit(harness, message, "@bob an okapi")
    assert (found(harness, "okapi"), found(harness, "giraffe")) == ([message.id], [])
    [view] = harness.read(messages_after, "front", 0, 10).items
    for name, layout in LAYOUTS.items():
        unedited = layout.entry(view.model_copy(update={"edited_at": None}))
        assert layout.entry(view).count("2030-01-01") == unedited.count("2030-01-01") + 1, name


def test_earlier_versions_are_for_the_author_the_owner_and_admins(harness):
    message = harness.open("a", members=["bob", "eve"]).say("one", by=BOB)
    edit(harness, message, "two", BOB)
    edit(harness, message, "three", BOB)
    for reader in (ADA, BOB):
        assert [each.text for each in harness.read(versions_of, message.id, by=reader)] == ["one", "two"]
    with pytest.raises(Forbidden):
        harness.read(versions_of, message.id, by=EVE)


@pytest.mark.parametrize("how", ["redaction", "erasure", "retention", "deletion"])
def test_earlier_versions_and_their_copies_go_with_the_message(harness, how):
    message = harness.open("a").say("a zebra crossing", by=BOB)
    edit(harness, message, "a zebra crossing again", BOB)
    next_prompt(harness)
    harness.finish()
    harness.wait(60)
    cutoff = harness.now
    harness.wait(60)
    edit(harness, message, "a horse", BOB)
    assert holding(harness) - {"index"} == {"message_versions", "history"}
    if how == "redaction":
        harness.do(redact_message, BOB, CHANNEL, message.id)
    elif how == "erasure":
        assert [each.kind for each in harness.read(places_of, "zebra crossing", by=BOB).items] == [
            "earlier version"
        ] * 2
        harness.do(erase_text, BOB, CHANNEL, "zebra crossing")
    elif how == "retention":
        harness.do(expire, harness.rows(Channel)[0].id, cutoff, has_any=True)
    else:
        harness.do(delete_channel, ADA, CHANNEL)
        # The promises are about events, which are about to go.
        harness.check_invariants = lambda: None
    carry_out(harness)
    assert holding(harness) == set()


def test_redaction_erases_a_credential_that_was_edited_out_and_tells_no_agent_of_the_edit(harness):
    message = harness.open("a").say("the password is Tq7vXm2Lp9Rz")
    harness.reply("a", "I will use Tq7vXm2Lp9Rz.")
    edit(harness, message, "the password is in the vault")
    harness.do(redact_message, ADA, CHANNEL, message.id)
    carry_out(harness)
    assert holding(harness, "Tq7vXm2Lp9Rz") == set()
    assert EDITED not in next_prompt(harness)
