"""A lane's history among cards and tool calls, on both databases."""

from orchestra.actions import calls
from orchestra.feed import timeline
from orchestra.feed.turns import seats
from orchestra.protocol.work import AskReport, Permission
from support.stage import ADA, BOB, HOST


def ask(stage, agent, command):
    request = Permission(effect="execute", tool="Bash", action=command)
    stage.do(calls.report_ask, HOST, AskReport(**stage.about(stage.turn(agent)), call_id=command, request=request))


def pages(stage, lane, by=ADA):
    found, before = [], 10**6
    while before:
        page = stage.read(timeline.history, lane, before, 2, by=by)
        found, before = [page.entries, *found], page.older
    return found


def test_many_cards_are_paged_and_history_agrees_with_the_events(stage, monkeypatch):
    monkeypatch.setattr(timeline, "CARDS_PER_PAGE", 3)
    stage.agent("coder", approvals="auto")
    stage.open("coder", made=["coder"])
    for round in range(2):
        stage.say("Go.")
        for number in range(7):
            ask(stage, "coder", f"echo {round} {number}")
        stage.call("coder", "todo_list")
        stage.reply("coder", "PASS" if round else "Done.")

    paged = pages(stage, "front")
    assert max(sum(entry.kind == "asked" for entry in page) for page in paged) == 3
    entries = [entry for page in paged for entry in page]
    assert [entry.kind for entry in entries] == [
        *("said", *["asked"] * 7, "said"),
        *("said", *["asked"] * 7, "called"),
    ]
    assert entries == stage.read(timeline.entries_after, 0, 1000)[0]


def test_a_secretarys_work_is_backstage_before_any_dispatch_and_in_front_for_its_approver(stage):
    stage.agent("sam", approvers=["bob"])
    stage.open("sam", made=["sam"], mode="secretary", secretary="sam")
    stage.say("Go.")
    ask(stage, "sam", "ls")
    assert [seat.waits_for for seat in stage.read(seats)] == ["approval"]
    stage.call("sam", "todo_list")
    stage.reply("sam", "PASS")

    assert [seat.waits_for for seat in stage.read(seats)] == [None]
    assert [[entry.kind for entry in page] for page in pages(stage, "backstage")] == [["asked", "called"]]
    assert [[entry.kind for entry in page] for page in pages(stage, "front")] == [["said"]]
    assert [[entry.kind for entry in page] for page in pages(stage, "front", BOB)] == [["said", "asked"]]
