"""Each rule of `orchestra check` is shown a breach, planted in a database that kept every promise."""

from contextlib import closing

import pytest

from orchestra.actions.channels.message_edits import edit_message
from orchestra.cli.check import check
from orchestra.queries.invariants import INVARIANTS, breaches, breaches_of
from orchestra.settings import Settings
from orchestra.store.rows import Transaction
from orchestra.store.tables import (
    Attachment,
    Channel,
    Dispatch,
    EventRow,
    Input,
    Job,
    Membership,
    Message,
    RosterEntry,
    ToolUse,
    Turn,
)
from support.action_harness import ADA, CHANNEL, ActionHarness
from support.released import rows_of


def play(harness):
    """Returns some of its rows, by name."""

    def newest(table, **filters):
        return harness.rows(table, **filters)[-1]

    for agent in ("sam", "coder", "tester"):
        harness.agent(agent, permissions=["shell"], approvals="auto")
    roster = ["sam", "coder", "tester"]
    harness.open(*roster, made=roster, mode="secretary", secretary="sam", max_chain_turns=4)
    edited = harness.do(edit_message, ADA, CHANNEL, harness.say("@bob Helo.").id, "@bob Hello.")
    request = harness.say("Build the zebra.")
    harness.call("sam", "dispatch", agents=["coder"], instruction="Build the zebra.")
    harness.reply("sam", "On it.")
    harness.call("coder", "shell", command="make zebra", background=True)
    harness.reply("coder", "Building the zebra.")
    harness.end_job(newest(Job), "A zebra.")
    harness.reply("coder", "Built the zebra.")
    harness.call("sam", "dispatch", agents=["tester"], instruction="Test the zebra.")
    harness.reply("sam", "Testing.")
    harness.go_on()
    harness.call("tester", "shell", command="test zebra", background=True)
    harness.stop()
    harness.reply("tester", "", "stopped")
    harness.say("Paint the zebra.")
    harness.restart("sam")
    harness.call("sam", "dispatch", agents=["coder"], instruction="Paint the zebra.")
    harness.say("In stripes.", steer=True)
    report = newest(Message, text="Built the zebra.")
    return {
        "request": newest(Message, id=request.id),
        "report": report,
        "edited": edited,
        "answer": newest(Message, text="Testing."),
        "done": newest(Turn, id=report.turn_id),
        "stopped": newest(Turn, agent="tester"),
        "active": harness.turn("sam"),
        "crew": harness.turn("coder"),
        "rider": newest(Input),
        "restart": started(harness, "sam"),
        **dict(zip(("ended_job", "stopped_job"), harness.rows(Job), strict=True)),
        **dict(zip(("completed", "halted", "open"), harness.rows(Dispatch), strict=True)),
    }


def started(harness, agent):
    return [event for event in harness.rows(EventRow, kind="agent.turn_started") if event.fields["agent"] == agent][-1]


def copy(db, row, **changes):
    values = row._asdict() | changes
    values.pop("id", None)
    return db.insert(row.__model__, **values)


def events(db, kind, **fields):
    return [event for event in db.find(EventRow, kind=kind) if fields.items() <= event.fields.items()]


def append(db, event):
    return copy(db, event, seq=db.find(EventRow)[-1].seq + 1)


def sql(db, statement):
    db.connection.exec_driver_sql(statement)


def plants(db, it):
    """By a part of the fault that it should cause: what to do, and the id that should then be named."""
    request, report, answer, done, stopped, active = (
        it[name] for name in ("request", "report", "answer", "done", "stopped", "active")
    )
    last, [boundary] = db.find(EventRow)[-1].seq, events(db, "agent.turn_complete", turn_id=done.id)
    [asked], [reported] = (db.find(Input, message_id=message.id) for message in (request, report))
    [woken] = events(db, "agent.woken", message_id=report.id)[:1]
    [ended] = events(db, "dispatch.ended", turn_id=done.id)
    result, restart = db.one(Input, job_id=it["ended_job"].id), it["restart"]

    def rewrite(event, **fields):
        db.update(event, fields=event.fields | fields)

    def hold_during_a_call():
        db.update(db.find(ToolUse, turn_id=active.id)[-1], ended_at=None)
        db.update(append(db, restart), kind="budget.held")

    return [
        ("without a gap", lambda: db.delete(EventRow, seq=1), last),
        ("without a gap", lambda: db.delete(EventRow, seq=last), last),
        ("announced, and is missing", lambda: db.delete(Message, id=answer.id), answer.id),
        ("not announced exactly once", lambda: db.delete(EventRow, seq=request.seq), request.id),
        ("not announced exactly once", lambda: append(db, db.one(EventRow, seq=request.seq)), request.id),
        ("lost its text", lambda: db.update(request, text=""), request.id),
        ("lost an earlier version", lambda: db.update(request, edits=1), request.id),
        ("kept an earlier version", lambda: db.update(db.one(Message, edits=1), redacted_by="ada"), it["edited"].id),
        ("shown as a direct", lambda: sql(db, "UPDATE channels SET direct_human = 'ada' WHERE name = 'room'"), 1),
        ("more than one reply", lambda: copy(db, answer, seq=last + 1), answer.turn_id),
        ("to one agent twice", lambda: copy(db, asked, turn_id=active.id), request.id),
        ("every agent that it woke", lambda: db.delete(Input, id=asked.id), request.id),
        ("woken, and is missing", lambda: rewrite(woken, turn_id=999_999), 999_999),
        ("its agent has none", lambda: db.update(it["rider"], agent="tester"), it["rider"].id),
        ("one boundary", lambda: db.delete(EventRow, seq=boundary.seq), done.id),
        ("one boundary", lambda: append(db, boundary), done.id),
        ("one boundary", lambda: rewrite(boundary, outcome="failed"), done.id),
        ("one boundary", lambda: rewrite(append(db, boundary), turn_id=active.id), active.id),
        ("time of ending", lambda: db.update(done, ended_at=None), done.id),
        ("same attempt twice", lambda: append(db, restart), active.id),
        ("overtaken", lambda: rewrite(append(db, restart), turn_id=answer.turn_id), answer.turn_id),
        ("a tool call had no result", hold_during_a_call, active.id),
        ("neither interrupted nor aborted", lambda: db.update(stopped, state=done.state), stopped.id),
        ("did not complete", lambda: db.update(answer, turn_id=stopped.id), answer.id),
        ("after it was stopped", lambda: rewrite(append(db, woken), cause_turn_id=stopped.id), stopped.id),
        ("after it was stopped", lambda: rewrite(append(db, restart), turn_id=stopped.id), stopped.id),
        ("after it was stopped", lambda: copy(db, report, turn_id=stopped.id, seq=last + 1), stopped.id),
        ("but stopped ones", lambda: db.update(asked, stopped=True), asked.turn_id),
        ("goes on, though its dispatch", lambda: db.update(it["open"], state="stopped"), it["crew"].id),
        ("goes on, though its dispatch", lambda: sql(db, "UPDATE channels SET status = 'finished'"), active.id),
        ("runs on", lambda: db.update(it["stopped_job"], state="running"), it["stopped_job"].id),
        ("without a live generation", lambda: sql(db, "UPDATE generations SET retired_at = started_at"), active.id),
        ("generation was retired", lambda: rewrite(restart, generation=1), restart.seq),
        ("one ending", lambda: append(db, ended), it["completed"].id),
        ("one ending", lambda: db.update(it["open"], state="completed"), it["open"].id),
        ("no work is left", lambda: db.update(it["crew"], dispatch_id=None), it["open"].id),
        ("did not wake the Secretary", lambda: append(db, ended), done.id),
        ("did not reach the Secretary", lambda: db.delete(Input, id=reported.id), report.id),
        ("the Secretary twice", lambda: copy(db, reported), report.id),
        ("one result", lambda: db.delete(Input, id=result.id), it["ended_job"].id),
        ("one result", lambda: copy(db, result), it["ended_job"].id),
        ("allowances", lambda: db.delete(EventRow, kind="chain.continued"), done.chain_id),
        ("is in the front lane", lambda: db.update(report, lane="front"), report.id),
        ("its event is not", lambda: db.update(db.one(EventRow, seq=report.seq), lane="front"), report.id),
        ("agent has left the channel", lambda: sql(db, "UPDATE seats SET position = NULL"), active.id),
        ("quotes one", lambda: db.update(request, reply_to=report.id), request.id),
        ("works backstage", lambda: sql(db, "UPDATE events SET lane = 'front'"), active.id),
        ("works backstage", lambda: db.update(it["stopped_job"], lane="front"), stopped.id),
    ]


def file_plants(db, turn):
    file = {"id": 7, "channel_id": turn.channel_id, "uploader": turn.agent, "name": "a", "media_type": "", "size": 1}
    file["created_at"] = turn.ended_at
    return [
        ("neither posted nor discarded", lambda: db.insert(Attachment, **file, turn_id=turn.id), turn.id),
        ("has lost its bytes", lambda: db.insert(Attachment, **file, content_id=6), 7),
    ]


def thread_plants(db, thread):
    root = db.one(Message, id=thread.root_message_id)
    breaches = [
        ("does not hang from", lambda: db.update(root, thread_id=None)),
        ("though its channel is closed", lambda: db.update(db.one(Channel, name=CHANNEL), status="finished")),
        ("settings or a roster", lambda: db.update(thread, backstage="members")),
        ("settings or a roster", lambda: db.insert(RosterEntry, channel_id=thread.id, agent="sam", position=0)),
        ("is followed by", lambda: db.insert(Membership, channel_id=thread.id, human="eve")),
    ]
    return [(fault, plant, root.id) for fault, plant in breaches]


def found(harness):
    return harness.actions.database.read_now(breaches)


def test_each_rule_names_the_row_of_a_planted_breach(harness):
    rows, tried = play(harness), set()
    assert found(harness) == []

    def try_each(name, plants_in):
        with harness.actions.database.engine.begin() as connection:
            db = Transaction(connection)
            for fault, plant, row in plants_in(db):
                [(invariant, rule)] = [(each, it) for each in INVARIANTS for it in each.rules if fault in it.fault]
                with connection.begin_nested() as savepoint:
                    plant()
                    assert f"#{name}: {rule.fault.format(row)}" in map(str, breaches_of(db, invariant)), fault
                    savepoint.rollback()
                tried.add(rule)

    try_each(CHANNEL, lambda db: plants(db, rows))
    try_each(CHANNEL, lambda db: file_plants(db, rows["done"]))
    [thread] = harness.rows(Channel, name=harness.thread("@bob A word.").channel)
    assert found(harness) == []
    try_each(thread.name, lambda db: thread_plants(db, thread))
    assert tried == {rule for invariant in INVARIANTS for rule in invariant.rules}


def test_a_limit_that_was_lowered_afterwards_is_no_breach(harness):
    play(harness)
    harness.wait(1)
    harness.change(max_chain_turns=1)
    assert found(harness) == []


def test_the_command_fails_on_a_breach_and_prints_no_text(new_settings, monkeypatch, capsys):
    settings = new_settings()
    monkeypatch.setenv(
        "ORCHESTRA_DATABASE_URL", settings.database_url.get_secret_value() if settings.database_url else ""
    )
    with closing((harness := ActionHarness(settings)).actions.database) as database:
        request = play(harness)["request"]
        assert check(settings.data) == 0
        printed = capsys.readouterr().out
        assert (printed.count("holds"), printed.count("A database cannot show")) == (7, 7)
        database.write(lambda db: copy(db, db.one(Input, message_id=request.id))).result()
    assert check(settings.data) == 1
    printed = capsys.readouterr().out
    assert f"#room: message {request.id} was given to one agent twice" in printed
    assert (printed.count("holds"), printed.count("zebra")) == (6, 0)


def test_a_folder_with_no_database_is_not_called_sound(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("ORCHESTRA_DATABASE_URL", raising=False)
    assert check(tmp_path / "mistyped") == 2
    assert "there is no database in" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_an_empty_database_is_not_called_sound_and_stays_empty(kind, request, tmp_path, monkeypatch, capsys):
    url = request.getfixturevalue("postgres").new_database() if kind == "postgresql" else ""
    monkeypatch.setenv("ORCHESTRA_DATABASE_URL", url)
    (tmp_path / "orchestra.db").touch()
    assert check(tmp_path) == 2
    assert "holds no installation" in capsys.readouterr().err
    assert rows_of(Settings(data=tmp_path)) == {}
