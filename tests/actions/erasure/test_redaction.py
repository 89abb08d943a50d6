"""Redacting takes a message, Orchestra's copies of it and its credentials, and nothing else."""

import asyncio
from types import SimpleNamespace

import pytest

from orchestra.actions.channels import close, notes
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.erasure import batches
from orchestra.actions.erasure.redaction import redact_answer, redact_message
from orchestra.actions.turns import retry
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from orchestra.orchestrator.loops import erasure as loop
from orchestra.queries.erasure.preview import redaction_preview
from orchestra.queries.erasure.redaction import message_to_redact
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables.approvals import Card
from orchestra.store.tables.audit import AuditEntry
from orchestra.store.tables.erasure import Erasure
from orchestra.store.tables.messages import Message
from orchestra.store.tables.notes import Todo
from orchestra.store.tables.turns import HistoryEntry, Turn
from support.action_harness import ADA, BOB, CHANNEL, EVE, HOST
from support.erasure import MARK, SECRET, carry_out, holding, spread, upload

PASSWORD = "Tq7vXm2Lp9Rz"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(loop, "ROWS", 7)
    monkeypatch.setattr("orchestra.queries.erasure.erasure_targets._KEYS", 10)


def redact(stage, message, by=ADA, channel=CHANNEL, **options):
    stage.do(redact_message, by, channel, message.id, **options)
    carry_out(stage)


def test_a_password_goes_from_all_that_repeated_it_and_the_work_goes_on(stage):
    message = spread(stage, f"run the migration, the db password is {PASSWORD}", PASSWORD)
    stage.call("sam", "task_create", name="task", prompt=f"Use {PASSWORD}.", agents=["a"])
    stage.do(redact_message, BOB, CHANNEL, message.id)
    assert stage.do(redact_message, ADA, CHANNEL, message.id) == []
    assert stage.working == []
    carry_out(stage)
    assert holding(stage, PASSWORD) == set()
    assert "An earlier remark." in stage.history("sam")
    assert [todo.text for todo in stage.rows(Todo)] == ["run the migration, the db password is [redacted]"]
    assert [(each.text, each.attachments, each.redacted_by) for each in stage.rows(Message, author="bob")] == [
        ("", None, "bob")
    ]
    assert len(stage.events("message.redacted")) == len(stage.rows(AuditEntry, what="message.redacted")) == 1
    assert stage.working
    stage.finish()


def test_ordinary_words_leave_only_the_copies_that_orchestra_made(stage):
    stage.open("a", "b")
    file = upload(stage, "docker-compose.yml", f"services: {MARK}\n".encode())
    message = stage.say(f"@a look at the {MARK} config", by=BOB, attachments=[file])
    stage.call("a", "read_transcript")
    stage.reply("a", "I read docker-compose.yml.")
    stage.say("@b is that so?", reply_to=message.id)
    stage.reply("b", "Yes.")
    stage.do(notes.add_todo, ADA, CHANNEL, "Review docker-compose.yml ports")
    others = [each for each in stage.rows(Message) if each.id != message.id]
    redact(stage, message, BOB)
    assert holding(stage) == set()
    assert [each for each in stage.rows(Message) if each.id != message.id] == others
    assert stage.rows(Todo)[0].text == "Review docker-compose.yml ports"
    assert all(text in stage.history("b") for text in ("I read docker-compose.yml.", "@b is that so?"))
    assert not any(entry.content.get("attachments") for entry in stage.rows(HistoryEntry))


def test_a_duplicate_goes_with_its_turn_and_the_original_stays(stage):
    stage.open("a").say("Summarise the third quarter.")
    redact(stage, stage.say("Summarise the third quarter."))
    assert stage.turns == ["a active", "a aborted"]
    assert (stage.history("a").count("third quarter"), "[redacted]" in stage.history("a")) == (1, False)
    stage.finish()
    stage.say("Thanks.")
    assert stage.prompt("a").count("<message") == 1


def test_of_two_equal_messages_in_one_prompt_only_the_redacted_one_goes(stage):
    stage.open("a").say("Wait.")
    first, _ = stage.say("ok"), stage.say("ok", by=BOB)
    stage.reply("a", "Waited.")
    redact(stage, first)
    assert stage.working == ["a"]
    assert '(human)">\n[redacted]\n</message>\n\n<message from="bob (human)">\nok\n' in stage.history("a")


def test_a_turn_that_only_it_woke_is_cancelled_with_the_work_that_it_gave_out(stage):
    message = stage.open("sam", "a", mode="secretary", secretary="sam").say("Drop the tables.", by=BOB)
    stage.call("sam", "dispatch", agents=["a"], instruction="Do as Bob says.")
    assert stage.read(lambda db, at: redaction_preview(db, message_to_redact(db, at, message.id))).cancels == ["sam"]
    redact(stage, message, BOB)
    assert stage.turns == ["sam aborted", "a aborted"]
    assert stage.notes == [
        "The work of @sam and @a was cancelled, because @bob redacted the message that asked for it."
    ]


def test_a_redacted_message_neither_steers_nor_is_told_later_nor_can_be_retried(stage):
    first = stage.open("a", "b").say("@a go.")
    redact(stage, stage.say(f"@a mind the {MARK}", steer=True))
    assert stage.news("a") == ""
    stage.reply("a", "", "failed", cause="it broke")
    assert stage.turns == ["a failed"]
    redact(stage, first)
    with pytest.raises(Conflict, match="nothing is left"):
        stage.do(retry.retry_turn, ADA, CHANNEL, stage.rows(Turn)[0].id)
    stage.say("@a @b hello")
    assert not any("redacted" in stage.prompt(agent) for agent in "ab")


@pytest.mark.parametrize("fate", ["heard", "replayed", "late"])
def test_an_answer_is_redacted_by_whoever_gave_it(stage, fate):
    stage.open("a").say("Log in.")
    stage.submit("a", call := stage.ask_for("a", "ask_human", question="Which animal?"))
    [card] = stage.rows(Card)
    with pytest.raises(Conflict):
        stage.do(redact_answer, ADA, "question", card.id)
    stage.answer(f"The {MARK}, please.")
    if fate == "heard":
        stage.submit("a", call)
    elif fate == "replayed":
        stage.lose("a")
    stage.reply("a", "Done.")
    stage.say("And now?")
    stage.call("a", "read_transcript")
    assert {"history", "tool_uses"} <= holding(stage)
    for stranger, refusal in ((BOB, Forbidden), (EVE, NotFound)):
        with pytest.raises(refusal):
            stage.do(redact_answer, stranger, "question", card.id)
    stage.do(redact_answer, ADA, "question", card.id)
    carry_out(stage)
    assert holding(stage) == set()
    assert [(each.text, each.redacted_by) for each in stage.rows(Card)] == [("Which animal?", "ada")]


def test_a_lone_word_that_answers_a_question_about_a_password_is_a_credential(stage):
    stage.open("a").say("Log in.")
    stage.submit("a", call := stage.ask_for("a", "ask_human", question="Which password?"))
    stage.answer(f"{MARK}42")
    stage.submit("a", call)
    stage.reply("a", f"{MARK}42 worked.")
    stage.do(redact_answer, ADA, "question", stage.rows(Card)[0].id)
    carry_out(stage)
    assert (holding(stage), stage.replies()) == (set(), ["[redacted] worked."])


def test_an_agents_reply_and_instruction_leave_its_own_history_and_every_header(stage):
    stage.open("sam", "a", mode="secretary", secretary="sam").say("Go.")
    stage.call("sam", "dispatch", agents=["a"], instruction=f'Feed "the" {MARK}.\n' + "Then go on. " * 60)
    stage.call("sam", "dispatch", agents=["a"], instruction="Feed the giraffe.")
    stage.reply("sam", f"I asked about the {MARK}.")
    stage.finish()
    kept = holding(stage, "giraffe")
    for message in stage.rows(Message):
        if MARK in message.text:
            redact(stage, message)
    assert (holding(stage), holding(stage, "giraffe")) == (set(), kept)


def test_a_tasks_goal_and_report_leave_the_channel_that_opened_it_too(stage):
    stage.agent("a", permissions=["tasks.create"])
    stage.open("a", made=["a"]).say("Go.")
    stage.call("a", "task_create", name="task", prompt=SECRET)
    stage.do(close.close_channel, ADA, "task", "finished", "It was a giraffe.")
    stage.call("a", "task_list")
    stage.finish()
    stage.say("How did it go?")
    assert {"channels", "generations", "tool_uses"} <= holding(stage)
    assert "giraffe" in stage.prompt("a")
    for text in (SECRET, "It was a giraffe."):
        redact(stage, stage.rows(Message, text=text)[0], channel="task")
    assert (holding(stage), holding(stage, "giraffe")) == (set(), set())


def test_a_failures_note_takes_its_cause_from_the_turn_and_from_whoever_asked(stage):
    stage.open("a", "b").say("@a go.")
    stage.reply("a", "@b you do it.")
    stage.reply("b", "", "failed", cause=f"the provider refused the {MARK}")
    assert {"turns", "inputs", "history"} <= holding(stage)
    redact(stage, stage.rows(Message, author_kind="system")[-1])
    assert holding(stage) == set()


def test_the_preview_shows_what_repeats_it_and_a_part_that_is_named_goes_too(stage):
    stage.open("sam", "a", mode="secretary", secretary="sam")
    message = stage.say(f"The words are plum tree ladder, the old ones fig bush stool, token: {PASSWORD}", by=BOB)
    stage.call("sam", "dispatch", agents=["a"], instruction="Do not use fig bush stool.")
    stage.reply("sam", f"I will use plum tree ladder and {PASSWORD}.")
    stage.finish()

    def shown(by):
        preview = stage.read(lambda db, at: redaction_preview(db, message_to_redact(db, at, message.id)), by=by)
        assert (preview.credentials, preview.cancels) == ([PASSWORD], [])
        return {each.text: {(place.kind, place.author) for place in each.places} for each in preview.repeats}

    assert shown(BOB) == {"plum tree ladder": {("message", "sam")}}
    assert shown(ADA)["fig bush stool"] == {("message", "sam"), ("tool call", None)}
    with pytest.raises(Invalid, match="a part of what is redacted"):
        redact(stage, message, BOB, erase=["I will use"])
    redact(stage, message, BOB, erase=["plum tree ladder"])
    assert holding(stage, "plum") == set()
    assert stage.replies("backstage")[0] == "Do not use fig bush stool."


def test_a_member_redacts_only_their_own(stage):
    earlier = stage.open("sam", "a", mode="secretary", secretary="sam").say("Deploy it.")
    stage.call("sam", "dispatch", agents=["a"], instruction="Deploy it.")
    with pytest.raises(Forbidden):
        redact(stage, earlier, BOB)
    with pytest.raises(NotFound):
        redact(stage, stage.rows(Message, lane="backstage")[0], BOB)


def test_a_turn_waits_until_its_host_has_forgotten_too(stage):
    message = stage.open("a").say(SECRET)
    stage.finish()
    stage.do(redact_message, ADA, CHANNEL, message.id)
    stage.say("Go on.")
    for erasure in stage.rows(Erasure):
        assert stage.working == []
        stage.do(batches.finish, erasure)
    assert (erasure.host, stage.working) == (HOST, ["a"])


def test_an_erasure_that_keeps_failing_holds_up_no_other_channel(stage, monkeypatch):
    reached = asyncio.Event()

    async def erase(_, erasure):
        if erasure.channel == CHANNEL:
            raise Unavailable("it is stuck")
        reached.set()

    async def work():
        no_hosts = SimpleNamespace(is_online=lambda _: False, node=SimpleNamespace(leads=True))
        working = asyncio.create_task(loop.keep_erasing(stage.actions, no_hosts, None))
        await asyncio.wait_for(reached.wait(), 10)
        working.cancel()

    monkeypatch.setattr(loop, "erase_in_database", erase)
    monkeypatch.setattr(loop, "_RETRY_S", 0.01)
    monkeypatch.setattr(loop, "_EVERY_S", 0.01)
    stage.open("a").do(create_channel, ADA, ChannelSpec(name="other", agents=["a"]))
    for name in (CHANNEL, "other"):
        stage.do(redact_message, ADA, name, stage.say(SECRET, channel=name).id)
    asyncio.run(work())
    assert stage.rows(Erasure, channel=CHANNEL, host=None)
