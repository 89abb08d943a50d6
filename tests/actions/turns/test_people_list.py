"""What `people_list` tells an agent of the others' progress."""

import pytest

from orchestra.actions.erasure.redaction import erase_text, redact_message
from orchestra.actions.tools.tool_calls import report_activity
from orchestra.actions.turns.place_waits import report_place
from orchestra.actions.turns.request_queue import queue_request
from orchestra.core.text.sizes import estimate_tokens
from orchestra.protocol.request_queue import RequestReport
from orchestra.protocol.tool_calls import ActivityReport, PlaceReport, PlanStep
from orchestra.store.tables import Dispatch, Job, Message
from support.action_harness import ADA, BOB, CHANNEL, HOST
from support.erasure import carry_out


def office(harness, instruction="Fix the\nlogin.", **b):
    harness.agent("b", **{"permissions": ["shell", "tasks.create"], "allow": ["make"]} | b)
    harness.open("sam", "b", "c", made="b", mode="secretary", secretary="sam").say("go", by=BOB)
    harness.call("sam", "dispatch", agents=["b"], instruction=instruction)
    return harness


def progress(harness, reader="sam"):
    return harness.call(reader, "people_list").text.partition("approval.\n\n")[2].partition("\n</")[0].splitlines()


def test_it_has_the_request_the_plan_the_latest_words_and_calls_the_jobs_and_the_card(harness):
    office(harness, approvers=["ada", "bob"]).call("b", "set_status", "Old words.", status="fixing")
    plan = [PlanStep(text=state[:4], state=state) for state in ("completed", "in_progress", "pending")]
    harness.do(report_activity, HOST, ActivityReport(**harness.about(harness.turn("b")), plan=plan))
    harness.call("b", "shell", command="make", background=True)
    harness.wait(60)
    harness.call("b", "todo_remove", id=7)
    harness.call("b", "shell", "Now I\ninstall.", command='echo "é"')
    [dispatch], [job] = harness.rows(Dispatch), harness.rows(Job)
    at, later = "Tue 2030-01-01 00:00 UTC", "Tue 2030-01-01 00:01 UTC"
    assert progress(harness) == [
        f"b, dispatch {dispatch.id}, for bob, asked {at}: waiting since {later} for an approval from ada or bob",
        "- Asked: Fix the login.",
        '- To approve: echo "é"',
        "- Its status: fixing",
        "- Last said: Now I install.",
        "- Its plan has 1 of 3 steps done",
        "- Step in progress: in_p",
        "- Step pending: pend",
        f"- Running since {at}, job {job.id}: make",
        f"- Call at {at}, done: shell command=make, background=True",
        f"- Call at {later}, failed: todo_remove id=7",
        f'- Call at {later}, not yet run: shell command=echo "é"',
    ]
    assert "c: agent [no workspace], idle" in harness.call("sam", "people_list").text


def test_a_dispatch_keeps_its_request_while_it_waits_for_a_job_and_after_the_job_wakes_it(harness):
    office(harness).call("b", "shell", command="make", background=True)
    harness.reply("b", "Building.")
    headline, *details = progress(harness)
    assert headline.endswith("waiting for its jobs")
    assert details[:2] == ["- Asked: Fix the login.", "- Interim reply: Building."]
    harness.end_job(harness.rows(Job)[0], "ok")
    assert progress(harness)[1:] == details[:2]


def test_a_peer_learns_nothing_of_work_that_began_backstage(harness):
    office(harness, "SECRET instruction").call("b", "set_status", "SECRET words", status="SECRET status")
    harness.reply("sam", "Asked.")
    harness.change(mode="open", secretary=None)
    harness.say("@sam @c status?")
    assert harness.turn("b").role == "crew"
    assert "SECRET" not in harness.call("sam", "people_list").text
    assert progress(harness)[1:] == ["- Asked: @sam @c status?"]


@pytest.mark.parametrize("window", [4096, 200_000])
def test_it_fits_the_readers_window_and_names_every_busy_agent(harness, window):
    crew = [f"agent{number}" for number in range(8)]
    harness.agent("sam", runner={"kind": "model", "model": "openai:m", "context_tokens": window})
    harness.open("sam", *crew, made=["sam"], mode="secretary", secretary="sam", max_chain_turns=100).say("go")
    for number in range(7):
        harness.call("sam", "dispatch", agents=crew, instruction=f"{number} {'long ' * 3000}")
    lines = progress(harness)
    assert estimate_tokens("\n".join(lines)) < min(window // 4, 6000) * 1.1
    assert {line.partition(",")[0] for line in lines if ", dispatch " in line} == set(crew)
    assert sum("more pieces of work" in line for line in lines) == len(crew)


def test_erasure_reaches_what_it_quoted(harness):
    office(harness, f"Use the walrus plan. {'More. ' * 100}").call("b", "todo_add", "I use heron-77.", text="heron-77")
    harness.call("b", "task_create", name="side", prompt="An otter goal.", agents=["c"])
    said = "\n".join(progress(harness))
    assert ("walrus" in said, said.count("heron-77"), "otter" in said) == (True, 2, False)
    harness.do(redact_message, ADA, CHANNEL, harness.rows(Message, author="sam")[0].id)
    harness.do(erase_text, ADA, CHANNEL, "heron-77")
    carry_out(harness)
    assert "- Asked: [redacted]\n" in harness.history("sam")
    assert not [word for word in ("walrus", "heron") if word in harness.history("sam")]


@pytest.mark.parametrize(("provider", "place"), [("lab", "at its provider"), (None, "on its host")])
def test_it_says_where_a_turn_waits_for_room(harness, provider, place):
    turn = office(harness).turn("b")
    if provider:
        harness.do(queue_request, HOST, RequestReport(**harness.about(turn), provider=provider))
    harness.do(report_place, HOST, PlaceReport(**harness.about(turn), waits=True))
    assert progress(harness)[0].endswith(f"waiting for room {place}")
