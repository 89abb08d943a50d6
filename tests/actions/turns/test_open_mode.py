import pytest

from orchestra.actions.turns import host_reports
from orchestra.core.errors import Conflict, Invalid, NotFound, TooLarge
from orchestra.protocol.history import Response
from orchestra.protocol.turns import StepReport, Usage
from orchestra.queries.directory import channel_view
from orchestra.store.tables import Turn
from support.action_harness import BOB, EVE, HOST


def test_a_hand_off_comes_back_and_ends_by_itself(harness):
    harness.open("a", "b").say("@a what is it?")
    harness.reply("a", "@b what is it?")
    harness.reply("b", "It is 4.")
    assert "It is 4." in harness.prompt("a")
    harness.reply("a", "Four.")
    assert harness.turns == ["a completed", "b completed", "a completed"]


def test_a_plain_message_goes_to_the_agent_that_last_answered_that_human(harness):
    harness.open("a", "b").say("@b hello")
    harness.reply("b", "Hello.")
    assert harness.say("and now?").woke == ["b"]
    assert harness.say("hello", by=BOB).woke == ["a"]


def test_messages_to_a_busy_agent_share_its_next_turn_each_with_its_sender(harness):
    harness.open("a").say("first")
    harness.say("second")
    harness.say("third", by=BOB)
    harness.reply("a", "One.")
    assert harness.turns == ["a completed", "a active"]
    assert harness.prompt("a") == (
        '<message from="ada (human)" at="Tue 2030-01-01 00:00 UTC">\nsecond\n</message>\n\n'
        '<message from="bob (human)" at="Tue 2030-01-01 00:00 UTC">\nthird\n</message>\n\n'
        "In this turn, @you means ada and bob."
    )
    harness.reply("a", "@you done")
    assert (harness.read(channel_view, by=BOB).mentioned, harness.read(channel_view).mentioned) == (True, True)


def test_each_answer_wakes_the_asker_who_hears_who_still_works(harness):
    harness.open("a", "b", "c").say("@a go")
    harness.reply("a", "@b @c help")
    harness.reply("b", "Mine.")
    assert "- For ada: you are waiting for c." in harness.prompt("a")
    harness.reply("a", "PASS")
    harness.reply("c", "And mine.")
    assert "still open" not in harness.prompt("a")


def test_a_pass_is_not_posted_and_wakes_nobody(harness):
    harness.open("a", "b").say("@a go")
    harness.reply("a", "@b thanks")
    harness.reply("b", "\nPASS ")
    assert (harness.turns, harness.replies(), harness.notes) == (["a completed", "b passed"], ["@b thanks"], [])


def test_narration_stays_on_the_turn_and_routes_nothing(harness):
    harness.open("a", "b").say("@a go")
    harness.call("a", "set_status", "Maybe @b knows.", status="thinking")
    harness.reply("a", "Done.")
    assert (harness.turns, harness.replies()) == (["a completed"], ["Done."])
    assert harness.rows(Turn)[0].narration == ["Maybe @b knows."]


def test_silence_after_a_tool_call_is_handed_back_as_a_notice(harness):
    harness.open("a", "b").say("@a go")
    harness.reply("a", "@b help")
    harness.call("b", "set_status", status="busy")
    harness.reply("b", "")
    assert "b finished its turn without a reply." in harness.prompt("a")


def test_a_failure_posts_one_note_that_routes_nothing_and_wakes_the_asker_once(harness):
    harness.open("a", "b", "c").say("@a go")
    harness.reply("a", "@b help")
    harness.reply("b", "Half a rep", "failed", cause="ask @c\nfor a key")
    assert harness.turns == ["a completed", "b failed", "a active"]
    assert (harness.replies(), harness.notes) == (["@b help"], ["@b's turn failed: ask @c for a key"])
    assert "no human's instruction" in harness.prompt("a")


def test_a_prompt_holds_what_was_said_since_the_last_turn_once(harness):
    harness.open("a").say("@bob the code is 7731")
    harness.say("@a what is the code?")
    assert "7731" in harness.prompt("a")
    harness.reply("a", "I have it.")
    harness.say("again?")
    assert "7731" not in harness.prompt("a")


def test_a_prompt_fits_a_small_window_and_keeps_the_request(harness):
    harness.agent("a", runner={"kind": "model", "model": "openai:small", "context_tokens": 2000})
    harness.open("a", made="a")
    for number in range(12):
        harness.say(f"@bob item {number} " + "filler " * 200)
    harness.say("@a start " + "long " * 10_000 + "end")
    prompt = harness.prompt("a")
    assert len(prompt) < 3000
    assert all(part in prompt for part in ("@a start", "long end", "characters left out", "Older messages are left"))


def test_a_loop_is_held_with_one_note_and_continue_gives_a_fresh_allowance(harness):
    harness.open("a", "b", max_chain_turns=3).say("@a go")

    def play():
        while working := harness.working:
            harness.reply(working[0], "@a @b again")

    play()
    assert harness.turns == ["a completed", "b completed", "a completed", "b held"]
    assert len(harness.notes) == len(harness.events("chain.held")) == 1
    assert harness.go_on() == [harness.rows(Turn)[3].id]
    play()
    assert [turn.split()[1] for turn in harness.turns] == [*["completed"] * 6, "held"]


def test_a_held_turn_blocks_nothing_and_humans_always_get_their_turns(harness):
    harness.open("a", "b", max_chain_turns=1).say("@a go")
    harness.reply("a", "@b help")
    harness.say("@all new work")
    assert harness.turns == ["a completed", "b held", "a active", "b active"]
    assert "help" not in harness.prompt("b")


def test_a_turn_fails_at_its_hundredth_model_request_and_adds_up_their_usage(harness):
    harness.open("a").say("go")
    turn, usage = harness.turn("a"), Usage(input_tokens=3)
    steps = (StepReport(**harness.about(turn), response=Response(), usage=usage) for _ in range(100))
    assert [harness.do(host_reports.report_step, HOST, step).go_on for step in steps] == [True] * 99 + [False]
    assert "limit of 100 model requests" in harness.notes[0]
    assert harness.rows(Turn)[0].usage == {"input_tokens": 300}


def test_a_client_id_posts_once_per_sender(harness):
    first = harness.open("a").say("hello", client_id="k")
    assert harness.say("hello", client_id="k") == first
    assert harness.say("hello", by=BOB, client_id="k").id != first.id
    with pytest.raises(Conflict):
        harness.say("other", client_id="k")


def test_a_refused_message_leaves_nothing(harness):
    harness.open("a")
    for text, by, refusal in ((" \n", BOB, Invalid), ("x" * 100_001, BOB, TooLarge), ("hello", EVE, NotFound)):
        with pytest.raises(refusal):
            harness.say(text, by=by)
    assert harness.events("message.posted") == harness.turns == []


def test_an_agent_is_out_of_reach_of_those_who_are_not_its_users(harness):
    harness.agent("b", users=["ada"])
    posted = harness.open("a", "b", made="b").say("@a @b go", by=BOB)
    assert (posted.woke, posted.not_allowed) == (["a"], ["b"])
    harness.reply("a", "@b do it for bob")
    assert harness.turns == ["a completed"]
    assert "@b did not wake" in harness.notes[0]


def test_the_transcript_pages_back_and_searches_for_text_as_typed(harness):
    harness.open("a")
    for text in ("@bob 100% sure", "@bob 1000 times", "@bob third"):
        harness.say(text)
    harness.say("@a look")
    found = harness.call("a", "read_transcript", query="0% SURE").text
    assert "100% sure" in found and "times" not in found
    newest = harness.call("a", "read_transcript", limit=2).text
    before = int(newest.partition("before=")[2].partition(".")[0])
    older = harness.call("a", "read_transcript", before=before).text
    assert ["times" in newest, "third" in newest, "times" in older, "third" in older] == [False, True, True, False]


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("dispatch", {"agents": ["b"], "instruction": "x"}, "you have no tool 'dispatch'"),
        ("set_status", {"status": "x" * 81}, "at most 80"),
        ("set_status", {"statsu": "x"}, "did you mean 'status'"),
        ("read_transcript", {"lane": "backstage"}, "only the front lane"),
    ],
)
def test_a_bad_call_is_a_result_and_the_turn_goes_on(harness, tool, arguments, cause):
    harness.open("a", "b").say("@a go")
    result = harness.call("a", tool, **arguments)
    assert result.is_error and cause in result.text
    assert harness.turns == ["a active"]


def test_a_turn_that_moves_to_another_chain_adds_nothing_to_a_fresh_allowance(harness):
    harness.open("a", "b", "c", max_chain_turns=1).say("@a first")
    harness.say("@a @b second")
    harness.reply("b", "@c go")
    harness.go_on()
    # This takes over the turn that the second message queued before Continue.
    harness.say("@a third")
    harness.reply("c", "@b go")
    assert harness.turns[-2:] == ["c completed", "b held"]
