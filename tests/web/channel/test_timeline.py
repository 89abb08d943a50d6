"""A lane's history among cards and tool calls, on both databases."""

from itertools import product

import pytest

from orchestra.actions.channels import messages
from orchestra.actions.tools import tool_calls
from orchestra.core.errors import Forbidden
from orchestra.protocol.tool_calls import AskReport, Permission
from orchestra.queries.channels import timeline
from orchestra.queries.turns.status import roster_entries
from orchestra.queries.turns.tool_calls import turn_activities, turn_details_of
from orchestra.store.tables import Message, Turn
from support.action_harness import ADA, BOB, CHANNEL, HOST


def ask(harness, agent, command):
    request = Permission(effect="execute", tool="Bash", action=command)
    harness.do(
        tool_calls.report_ask, HOST, AskReport(**harness.about(harness.turn(agent)), call_id=command, request=request)
    )


def pages(harness, lane, by=ADA, reach=None):
    found, before = [], 200
    while before:
        page = harness.read(timeline.history, lane, before, 2, reach, by=by)
        found, before = [page.entries, *found], page.older
    return found


def test_many_cards_are_paged_and_history_agrees_with_the_events(harness, monkeypatch):
    monkeypatch.setattr(timeline, "CARDS_PER_PAGE", 3)
    harness.agent("coder", approvals="auto")
    harness.open("coder", made=["coder"])
    for round in range(2):
        harness.say("Go.")
        for number in range(7):
            ask(harness, "coder", f"echo {round} {number}")
        harness.call("coder", "todo_list")
        harness.reply("coder", "PASS" if round else "Done.")

    paged = pages(harness, "front")
    assert max(sum(entry.kind == "asked" for entry in page) for page in paged) == 3
    entries = [entry for page in paged for entry in page]
    assert [entry.kind for entry in entries] == [
        *("said", *["asked"] * 7, "said"),
        *("said", *["asked"] * 7, "silent", "called"),
    ]
    assert entries == harness.read(timeline.entries_after, 0, 1000)[0]


def test_a_secretarys_work_is_backstage_before_any_dispatch_and_in_front_for_its_approver(harness):
    harness.agent("sam", approvers=["bob"])
    harness.open("sam", made=["sam"], mode="secretary", secretary="sam")
    harness.say("Go.")
    ask(harness, "sam", "ls")
    assert [roster_entry.waits_for for roster_entry in harness.read(roster_entries)] == ["approval"]
    harness.call("sam", "todo_list")
    harness.reply("sam", "PASS")

    assert [roster_entry.waits_for for roster_entry in harness.read(roster_entries)] == [None]
    assert [[entry.kind for entry in page] for page in pages(harness, "backstage")] == [["asked", "called"]]
    assert [[entry.kind for entry in page] for page in pages(harness, "front")] == [["said", "silent"]]
    assert [[entry.kind for entry in page] for page in pages(harness, "front", BOB)] == [["said", "asked", "silent"]]


def busy_office(harness, rounds):
    harness.open("sam", "coder", mode="secretary", secretary="sam")
    for round in range(rounds):
        harness.say(f"Go {round}.", by=BOB)
        harness.call("sam", "dispatch", agents=["coder"], instruction=f"Do {round}.")
        harness.reply("sam", "PASS")
        harness.call("coder", "todo_list")
        harness.reply("coder", "Half", outcome="failed" if round % 2 else "done")
        harness.reply("sam", "Reported.")


def test_a_lane_is_the_same_forwards_backwards_and_live_however_short_the_reach(harness):
    busy_office(harness, 3)
    live = harness.read(timeline.entries_after, 0, 1000)[0]
    for lane, reach in product(("front", "backstage"), (None, 7)):
        found, start = [], 0
        while start is not None:
            page = harness.read(timeline.history_from, lane, start, 2, reach)
            found, start = found + page.entries, page.newer
        assert found == [entry for entry in live if entry.lane == lane]
        assert found == [entry for page in pages(harness, lane, reach=reach) for entry in page]


def test_a_page_opens_around_any_seq_and_at_the_first_unread_message(harness, monkeypatch):
    monkeypatch.setattr(timeline, "MESSAGES_PER_PAGE", 12)
    busy_office(harness, 7)
    said = harness.rows(Message)
    for message in said[::3]:
        lanes = harness.read(timeline.open_at, message.seq).lanes
        assert f"message-{message.id}" in [entry.id for entry in lanes[message.lane].entries]
        assert lanes[message.lane].messages <= 12
        assert list(harness.read(timeline.open_at, message.seq, by=BOB).lanes) == ["front"]

    never_read = harness.read(timeline.open_at, None)
    assert (never_read.unread, never_read.lanes["front"].newer) == (None, None)
    harness.do(messages.mark_read, ADA, CHANNEL, said[0].seq)
    behind = harness.read(timeline.open_at, None)
    assert behind.unread == harness.rows(Message, text="Reported.")[0].seq
    assert behind.lanes["front"].newer


def test_only_a_reply_or_a_failures_note_opens_into_its_turn_and_only_backstage_readers_get_its_calls(harness):
    busy_office(harness, 2)
    entries = harness.read(timeline.entries_after, 0, 1000)[0]
    opens = [(it.author, it.activity.turn.state) for it in entries if it.kind == "said" and it.activity]
    assert opens == [("coder", "completed"), ("sam", "completed"), ("system", "failed"), ("sam", "completed")]

    harness.say("More.")
    harness.call("sam", "todo_list")
    harness.reply("sam", "Done.")
    for reader, calls_shown in ((ADA, 1), (BOB, 0)):
        assert harness.read(timeline.entries_after, 0, 1000, by=reader)[0][-1].activity.tally.made == calls_shown
    with pytest.raises(Forbidden):
        harness.read(turn_details_of, harness.rows(Turn, agent="coder")[0].id, by=BOB)


def shown(harness, kind, by=BOB):
    """The front lane's entries of one kind, which its history and its live updates must agree on."""
    entries = harness.read(timeline.history, "front", 1000, 100, by=by).entries
    assert entries == [it for it in harness.read(timeline.entries_after, 0, 1000, by=by)[0] if it.lane == "front"]
    return [entry for entry in entries if entry.kind == kind]


def test_a_pass_shows_if_a_human_spoke_to_the_agent_and_posts_no_message(harness):
    harness.open("a", "b").say("@a is it done?")
    harness.reply("a", "PASS")
    harness.say("@a ask b")
    harness.reply("a", "@b anything?")
    harness.reply("b", "PASS")
    assert [(entry.author, entry.left_unanswered) for entry in shown(harness, "silent")] == [("a", True)]
    assert harness.notes == []


def test_a_secretarys_silence_shows_unless_it_dispatched_and_what_it_wrote_meanwhile_stays(harness):
    harness.open("sam", "coder", mode="secretary", secretary="sam").say("Tidy up.")
    harness.call("sam", "todo_list")
    harness.reply("sam", "")
    harness.say("Build it.")
    harness.call("sam", "dispatch", "I will ask coder.", agents=["coder"], instruction="Build.")
    harness.reply("sam", "PASS")
    harness.call("coder", "todo_list", "SECRET plan")
    harness.reply("coder", "PASS")
    silent = [(entry.left_unanswered, entry.activity.narration) for entry in shown(harness, "silent")]
    assert silent == [(True, []), (False, ["I will ask coder."])]
    assert harness.read(timeline.history, "backstage", 1000, 100).entries[-1].activity.narration == ["SECRET plan"]

    crew_turn = harness.rows(Turn, agent="coder")[0].id
    assert harness.read(turn_activities, [crew_turn], by=BOB)[crew_turn].narration == []


def test_continue_shows_who_released_whom(harness):
    harness.open("a", "b", max_chain_turns=1).say("@a go")
    harness.reply("a", "@b your turn")
    harness.go_on()
    harness.go_on()
    assert [(entry.author, entry.agents) for entry in shown(harness, "continued")] == [("ada", ["b"])]
