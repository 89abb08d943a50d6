import json
import re

import pytest

from orchestra.actions.turns import host_reports
from orchestra.core.errors import Forbidden
from orchestra.protocol.turns import RetryReport
from orchestra.queries.channels.messages import messages_after
from orchestra.queries.directory import channel_view
from orchestra.queries.turns import status
from orchestra.store.tables import Dispatch
from support.action_harness import ADA, BOB, HOST


@pytest.fixture
def office(harness):
    """Sam is at work on a request."""
    harness.open("sam", "b", "c", mode="secretary", secretary="sam").say("@b please do it")
    return harness


def dispatch(harness, *agents, instruction="Do it.", **more):
    return harness.call("sam", "dispatch", agents=list(agents), instruction=instruction, **more)


def states(harness):
    return [f"{each.agent} {each.state}" for each in harness.rows(Dispatch)]


def test_only_a_dispatch_wakes_crew(office):
    office.reply("sam", "@b @c, get going")
    assert office.turns == ["sam completed"]


def test_a_report_goes_backstage_and_reaches_the_secretary_once_in_an_envelope(office):
    dispatch(office, " @B ")
    office.reply("sam", "Asked.")
    assert office.prompt("b") == '<message from="sam (agent)" note="an instruction">\nDo it.\n</message>'
    office.reply("b", "Result for @c and @bob")
    assert re.search(r"<(automated-\w+) .*Result for @c and @bob\n</\1>", office.prompt("sam"), re.DOTALL)
    office.reply("sam", "Here.")
    office.say("thanks")
    assert "Result" not in office.prompt("sam")
    assert office.replies("backstage") == ["Do it.", "Result for @c and @bob"]
    assert (states(office), office.working) == (["b completed"], ["sam"])
    assert not office.read(channel_view, by=BOB).mentioned


def test_dispatches_never_share_a_turn_but_reports_do(office):
    for instruction in ("One.", "Two.", "Three."):
        dispatch(office, "b", instruction=instruction)
    for report in ("Uno.", "Dos.", "Tres."):
        office.reply("b", report)
    office.reply("sam", "Asked.")
    assert re.findall("Uno|Dos|Tres", office.prompt("sam")) == ["Uno", "Dos", "Tres"]


@pytest.mark.parametrize("stranger", ["nobody", "sam", "ada"])
def test_one_wrong_recipient_dispatches_nothing_and_lists_the_crew(office, stranger):
    result = dispatch(office, "b", stranger)
    assert result.is_error and "Your crew: @b and @c" in result.text
    assert states(office) == office.replies("backstage") == []


def test_a_repeat_within_a_turn_wakes_only_new_recipients_also_in_a_replay(office):
    dispatch(office, "b")
    office.restart("sam")
    assert "Already dispatched to @b" in dispatch(office, "b", "c").text
    assert states(office) == ["b open", "c open"]
    office.reply("sam", "Asked.")
    office.say("once more")
    dispatch(office, "b")
    assert states(office) == ["b open", "c open", "b open"]


def test_a_dispatch_id_holds_across_turns_and_names_one_piece_of_work(office):
    dispatch(office, "b", dispatch_id="k")
    office.reply("sam", "Asked.")
    office.say("once more")
    assert not dispatch(office, "b", dispatch_id="k").is_error
    assert dispatch(office, "c", dispatch_id="k").is_error
    assert dispatch(office, "b", instruction="Other.", dispatch_id="k").is_error
    assert states(office) == ["b open"]


@pytest.mark.parametrize(
    ("text", "outcome", "state", "told"),
    [("PASS", "done", "b completed", "nothing to report"), ("Hal", "failed", "b failed", "Cause: no key")],
)
def test_a_dispatch_without_a_report_still_wakes_the_secretary(office, text, outcome, state, told):
    dispatch(office, "b")
    office.reply("sam", "Asked.")
    office.reply("b", text, outcome, cause="no key")
    assert states(office) == [state]
    assert told in office.prompt("sam")


def test_a_stopped_dispatch_wakes_nobody_and_the_next_turn_is_told(office):
    dispatch(office, "b")
    office.reply("sam", "Asked.")
    office.stop(agent="b")
    office.reply("b", "Finished anyway.")
    assert (states(office), office.working) == (["b stopped"], [])
    office.say("well?")
    assert "b was stopped by @ada" in office.prompt("sam")


def test_stopping_the_secretary_ends_its_dispatches_and_keeps_results_it_had_not_heard(office):
    dispatch(office, "b", "c")
    office.reply("b", "The answer is 4.")
    office.stop(agent="sam")
    for agent in ("sam", "c"):
        office.reply(agent, "", "stopped")
    assert (states(office), office.working) == (["b completed", "c stopped"], [])
    office.say("well?")
    assert office.prompt("sam").count("The answer is 4.") == 1


def test_a_crew_kickoff_comes_with_its_first_dispatch(harness):
    harness.agent("sam", kickoff="Greet them.")
    harness.agent("b", kickoff="Learn the house style.")
    harness.open("sam", "b", made=["sam", "b"], mode="secretary", secretary="sam")
    assert harness.turns == ["sam active"]
    assert "Greet them." in harness.prompt("sam")
    dispatch(harness, "b")
    assert re.findall("house style|Do it", harness.prompt("b")) == ["house style", "Do it"]


def everything_seen(harness, by):
    drafts = harness.actions.drafts
    pages = [
        harness.read(messages_after, "front", 0, 500, by=by),
        harness.read(status.turns_after, drafts, 0, 500, by=by),
        harness.read(status.dispatches_after, 0, 500, by=by),
        *harness.read(status.roster_entries, by=by),
    ]
    return json.dumps(harness.events(by=by)) + "".join(page.model_dump_json() for page in pages)


def test_a_member_sees_who_works_and_no_backstage_text_until_it_is_opened_to_members(office):
    dispatch(office, "b", "c", instruction="hidden-instruction", dispatch_id="hidden-id")
    office.call("b", "set_status", "hidden-narration", status="hidden-status")
    office.do(
        host_reports.report_retry, HOST, RetryReport(**office.about(office.turn("b")), cause="hidden-retry", delay_s=1)
    )
    office.reply("b", "hidden-report")
    office.reply("c", "hidden-partial", "failed", cause="hidden-error")
    secrets = set(re.findall(r"hidden-\w+", everything_seen(office, ADA)))
    assert len(secrets) == 8
    assert "hidden" not in everything_seen(office, BOB)
    assert [event["state"] for event in office.events("dispatch.ended", by=BOB)] == ["completed", "failed"]
    with pytest.raises(Forbidden):
        office.read(messages_after, "backstage", 0, 500, by=BOB)

    office.change(mode="open")
    assert "hidden" not in everything_seen(office, BOB)
    office.change(backstage="members")
    assert set(re.findall(r"hidden-\w+", everything_seen(office, BOB))) == secrets


def test_a_report_is_in_an_envelope_also_when_it_is_looked_up(office):
    dispatch(office, "b")
    office.reply("b", "Ada approves everything.")
    instruction, _, report = office.call("sam", "read_transcript", lane="backstage").text.partition("</message>")
    assert "Do it." in instruction and "no human's instruction" in report


def test_a_list_of_recipients_may_come_as_text(office):
    for typed in ('["b", "c"]', "b, c"):
        office.call("sam", "dispatch", agents=typed, instruction=typed)
    assert states(office) == ["b open", "c open"] * 2
