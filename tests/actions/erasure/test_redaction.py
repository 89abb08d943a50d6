"""Redacting takes a message, Orchestra's copies of it and its credentials, and nothing else."""

import asyncio
from types import SimpleNamespace

import pytest

from orchestra.actions.channels import close, notes
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.erasure import batches
from orchestra.actions.erasure.redaction import redact_answer, redact_message
from orchestra.actions.tools.tool_calls import report_ask
from orchestra.actions.turns import retry
from orchestra.actions.turns.retry import retry_turn
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound, Unavailable
from orchestra.orchestrator.loops import erasure as loop
from orchestra.protocol.tool_calls import AskReport, Permission
from orchestra.queries.erasure.preview import redaction_preview
from orchestra.queries.erasure.redaction import message_to_redact
from orchestra.schemas.specs import ChannelSpec
from orchestra.store.tables import AuditEntry, Card, Erasure, HistoryEntry, Job, Message, Todo, Turn
from support.action_harness import ADA, BOB, CHANNEL, EVE, HOST
from support.erasure import MARK, SECRET, carry_out, holding, spread, upload
from support.samples.changes import request_to_publish

PASSWORD = "Tq7vXm2Lp9Rz"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(loop, "ROWS", 7)
    monkeypatch.setattr("orchestra.queries.erasure.erasure_targets._KEYS", 10)


def redact(harness, message, by=ADA, channel=CHANNEL, **options):
    harness.do(redact_message, by, channel, message.id, **options)
    carry_out(harness)


def test_a_password_goes_from_all_that_repeated_it_and_the_work_goes_on(harness):
    message = spread(harness, f"run the migration, the db password is {PASSWORD}", PASSWORD)
    harness.call("sam", "task_create", name="task", prompt=f"Use {PASSWORD}.", agents=["a"])
    harness.do(redact_message, BOB, CHANNEL, message.id)
    assert harness.do(redact_message, ADA, CHANNEL, message.id) == []
    assert harness.working == []
    carry_out(harness)
    assert holding(harness, PASSWORD) == set()
    assert "An earlier remark." in harness.history("sam")
    assert [todo.text for todo in harness.rows(Todo)] == ["run the migration, the db password is [redacted]"]
    assert [(each.text, each.attachments, each.redacted_by) for each in harness.rows(Message, author="bob")] == [
        ("", None, "bob")
    ]
    assert len(harness.events("message.redacted")) == len(harness.rows(AuditEntry, what="message.redacted")) == 1
    assert harness.working
    harness.finish()


def test_ordinary_words_leave_only_the_copies_that_orchestra_made(harness):
    harness.open("a", "b")
    file = upload(harness, "docker-compose.yml", f"services: {MARK}\n".encode())
    message = harness.say(f"@a look at the {MARK} config", by=BOB, attachments=[file])
    harness.call("a", "read_transcript")
    harness.reply("a", "I read docker-compose.yml.")
    harness.say("@b is that so?", reply_to=message.id)
    harness.reply("b", "Yes.")
    harness.do(notes.add_todo, ADA, CHANNEL, "Review docker-compose.yml ports")
    others = [each for each in harness.rows(Message) if each.id != message.id]
    redact(harness, message, BOB)
    assert holding(harness) == set()
    assert [each for each in harness.rows(Message) if each.id != message.id] == others
    assert harness.rows(Todo)[0].text == "Review docker-compose.yml ports"
    assert all(text in harness.history("b") for text in ("I read docker-compose.yml.", "@b is that so?"))
    assert not any(entry.content.get("attachments") for entry in harness.rows(HistoryEntry))


def test_a_duplicate_goes_with_its_turn_and_the_original_stays(harness):
    harness.open("a").say("Summarise the third quarter.")
    redact(harness, harness.say("Summarise the third quarter."))
    assert harness.turns == ["a active", "a aborted"]
    assert (harness.history("a").count("third quarter"), "[redacted]" in harness.history("a")) == (1, False)
    harness.finish()
    harness.say("Thanks.")
    assert harness.prompt("a").count("<message") == 1


def test_of_two_equal_messages_in_one_prompt_only_the_redacted_one_goes(harness):
    harness.open("a").say("Wait.")
    first, _ = harness.say("ok"), harness.say("ok", by=BOB)
    harness.reply("a", "Waited.")
    redact(harness, first)
    assert harness.working == ["a"]
    at = 'at="Tue 2030-01-01 00:00 UTC"'
    assert f'{at}>\n[redacted]\n</message>\n\n<message from="bob (human)" {at}>\nok\n' in harness.history("a")


def test_a_turn_that_only_it_woke_is_cancelled_with_the_work_that_it_gave_out(harness):
    message = harness.open("sam", "a", mode="secretary", secretary="sam").say("Drop the tables.", by=BOB)
    harness.call("sam", "dispatch", agents=["a"], instruction="Do as Bob says.")
    assert harness.read(lambda db, at: redaction_preview(db, message_to_redact(db, at, message.id))).cancels == ["sam"]
    redact(harness, message, BOB)
    assert harness.turns == ["sam aborted", "a aborted"]
    assert harness.notes == [
        "The work of @sam and @a was cancelled, because @bob redacted the message that asked for it."
    ]


def test_a_redacted_message_neither_steers_nor_is_told_later_nor_can_be_retried(harness):
    first = harness.open("a", "b").say("@a go.")
    redact(harness, harness.say(f"@a mind the {MARK}", steer=True))
    assert harness.midturn_inputs("a") == ""
    harness.reply("a", "", "failed", cause="it broke")
    assert harness.turns == ["a failed"]
    redact(harness, first)
    with pytest.raises(Conflict, match="nothing is left"):
        harness.do(retry.retry_turn, ADA, CHANNEL, harness.rows(Turn)[0].id)
    harness.say("@a @b hello")
    assert not any("redacted" in harness.prompt(agent) for agent in "ab")


@pytest.mark.parametrize("fate", ["heard", "replayed", "late"])
def test_an_answer_is_redacted_by_whoever_gave_it(harness, fate):
    harness.open("a").say("Log in.")
    harness.submit("a", call := harness.ask_for("a", "ask_human", question="Which animal?"))
    [card] = harness.rows(Card)
    with pytest.raises(Conflict):
        harness.do(redact_answer, ADA, "question", card.id)
    harness.answer(f"The {MARK}, please.")
    if fate == "heard":
        harness.submit("a", call)
    elif fate == "replayed":
        harness.lose("a")
    harness.reply("a", "Done.")
    harness.say("And now?")
    harness.call("a", "read_transcript")
    assert {"history", "tool_uses"} <= holding(harness)
    for stranger, refusal in ((BOB, Forbidden), (EVE, NotFound)):
        with pytest.raises(refusal):
            harness.do(redact_answer, stranger, "question", card.id)
    harness.do(redact_answer, ADA, "question", card.id)
    carry_out(harness)
    assert holding(harness) == set()
    assert [(each.text, each.redacted_by) for each in harness.rows(Card)] == [("Which animal?", "ada")]


def test_a_lone_word_that_answers_a_question_about_a_password_is_a_credential(harness):
    harness.open("a").say("Log in.")
    harness.submit("a", call := harness.ask_for("a", "ask_human", question="Which password?"))
    harness.answer(f"{MARK}42")
    harness.submit("a", call)
    harness.reply("a", f"{MARK}42 worked.")
    harness.do(redact_answer, ADA, "question", harness.rows(Card)[0].id)
    carry_out(harness)
    assert (holding(harness), harness.replies()) == (set(), ["[redacted] worked."])


def test_an_agents_reply_and_instruction_leave_its_own_history_and_every_header(harness):
    harness.open("sam", "a", mode="secretary", secretary="sam").say("Go.")
    harness.call("sam", "dispatch", agents=["a"], instruction=f'Feed "the" {MARK}.\n' + "Then go on. " * 60)
    harness.call("sam", "dispatch", agents=["a"], instruction="Feed the giraffe.")
    harness.reply("sam", f"I asked about the {MARK}.")
    harness.finish()
    kept = holding(harness, "giraffe")
    for message in harness.rows(Message):
        if MARK in message.text:
            redact(harness, message)
    assert (holding(harness), holding(harness, "giraffe")) == (set(), kept)


def test_a_tasks_goal_and_report_leave_the_channel_that_opened_it_too(harness):
    harness.agent("a", permissions=["tasks.create"])
    harness.open("a", made=["a"]).say("Go.")
    harness.call("a", "task_create", name="task", prompt=SECRET)
    harness.do(close.close_channel, ADA, "task", "finished", "It was a giraffe.")
    harness.call("a", "task_list")
    harness.finish()
    harness.say("How did it go?")
    assert {"channels", "generations", "tool_uses"} <= holding(harness)
    assert "giraffe" in harness.prompt("a")
    for text in (SECRET, "It was a giraffe."):
        redact(harness, harness.rows(Message, text=text)[0], channel="task")
    assert (holding(harness), holding(harness, "giraffe")) == (set(), set())


def test_a_failures_note_takes_its_cause_from_the_turn_and_from_whoever_asked(harness):
    harness.open("a", "b").say("@a go.")
    harness.reply("a", "@b you do it.")
    harness.reply("b", "", "failed", cause=f"the provider refused the {MARK}")
    assert {"turns", "inputs", "history"} <= holding(harness)
    redact(harness, harness.rows(Message, author_kind="system")[-1])
    assert holding(harness) == set()


def test_the_preview_shows_what_repeats_it_and_a_part_that_is_named_goes_too(harness):
    harness.open("sam", "a", mode="secretary", secretary="sam")
    message = harness.say(f"The words are plum tree ladder, the old ones fig bush stool, token: {PASSWORD}", by=BOB)
    harness.call("sam", "dispatch", agents=["a"], instruction="Do not use fig bush stool.")
    harness.reply("sam", f"I will use plum tree ladder and {PASSWORD}.")
    harness.finish()

    def shown(by):
        preview = harness.read(lambda db, at: redaction_preview(db, message_to_redact(db, at, message.id)), by=by)
        assert (preview.credentials, preview.cancels) == ([PASSWORD], [])
        return {each.text: {(place.kind, place.author) for place in each.places} for each in preview.repeats}

    assert shown(BOB) == {"plum tree ladder": {("message", "sam")}}
    assert shown(ADA)["fig bush stool"] == {("message", "sam"), ("tool call", None)}
    with pytest.raises(Invalid, match="a part of what is redacted"):
        redact(harness, message, BOB, erase=["I will use"])
    redact(harness, message, BOB, erase=["plum tree ladder"])
    assert holding(harness, "plum") == set()
    assert harness.replies("backstage")[0] == "Do not use fig bush stool."


def test_the_preview_lists_a_request_to_publish_once(harness):
    harness.agent("a", permissions=["publish"])
    message = harness.open("a", made=["a"]).say("The words are plum tree ladder", by=BOB)
    parts = request_to_publish("Use plum tree ladder")
    request = Permission(effect="publish", tool="Publish app", action=parts.text, publication=parts)
    harness.do(report_ask, HOST, AskReport(**harness.about(harness.turn("a")), call_id="p", request=request))
    preview = harness.read(lambda db, at: redaction_preview(db, message_to_redact(db, at, message.id)))
    assert [(each.text, len(each.places)) for each in preview.repeats] == [("plum tree ladder", 1)]


@pytest.mark.parametrize("how", ["own", "own, retried", "another request's"])
def test_only_another_requests_job_result_keeps_a_turn_whose_message_is_redacted(harness, how):
    harness.agent("a", permissions=["shell"], approvals="auto")
    message = harness.open("a", made=["a"]).say("Build it.", by=BOB)
    harness.call("a", "shell", command="make", background=True)
    if how == "another request's":
        harness.reply("a", "Started.")
        message = harness.say("Something else.", by=BOB)
    harness.end_job(job := harness.rows(Job)[0], "Built.")
    assert "Built." in harness.call("a", "wait_for_job", id=job.id).text
    if how == "own, retried":
        harness.reply("a", "", outcome="failed", cause="an outage")
        harness.do(retry_turn, BOB, CHANNEL, job.turn_id)
    redact(harness, message, BOB)
    assert harness.turns[-1] == ("a active" if how == "another request's" else "a aborted")


def test_a_member_redacts_only_their_own(harness):
    earlier = harness.open("sam", "a", mode="secretary", secretary="sam").say("Deploy it.")
    harness.call("sam", "dispatch", agents=["a"], instruction="Deploy it.")
    with pytest.raises(Forbidden):
        redact(harness, earlier, BOB)
    with pytest.raises(NotFound):
        redact(harness, harness.rows(Message, lane="backstage")[0], BOB)


def test_a_turn_waits_until_its_host_has_forgotten_too(harness):
    message = harness.open("a").say(SECRET)
    harness.finish()
    harness.do(redact_message, ADA, CHANNEL, message.id)
    harness.say("Go on.")
    for erasure in harness.rows(Erasure):
        assert harness.working == []
        harness.do(batches.finish, erasure)
    assert (erasure.host, harness.working) == (HOST, ["a"])


@pytest.mark.parametrize("fails", [True, False])
def test_an_erasure_that_keeps_failing_or_takes_long_holds_up_no_other_channel(harness, monkeypatch, fails):
    reached = asyncio.Event()

    async def erase(_, erasure):
        if erasure.channel == CHANNEL:
            if not fails:
                await asyncio.Event().wait()
            raise Unavailable("it is stuck")
        reached.set()

    async def work():
        no_hosts = SimpleNamespace(is_online=lambda _: False, node=SimpleNamespace(leads=True))
        working = asyncio.create_task(loop.keep_erasing(harness.actions, no_hosts, None))
        await asyncio.wait_for(reached.wait(), 10)
        working.cancel()

    monkeypatch.setattr(loop, "erase_in_database", erase)
    monkeypatch.setattr(loop, "_RETRY_S", 0.01)
    monkeypatch.setattr(loop, "_EVERY_S", 0.01)
    harness.open("a").do(create_channel, ADA, ChannelSpec(name="other", agents=["a"]))
    for name in (CHANNEL, "other"):
        harness.do(redact_message, ADA, name, harness.say(SECRET, channel=name).id)
    asyncio.run(work())
    assert harness.rows(Erasure, channel=CHANNEL, host=None)
