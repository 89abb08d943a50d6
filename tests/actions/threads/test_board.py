import pytest

from orchestra.actions.channels import close
from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.erasure.channel_deletion import expire
from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.turns.retry import retry_turn
from orchestra.queries.threads.board import channel_board, own_board
from orchestra.queries.threads.listing import threads_of
from orchestra.queries.threads.summaries import summaries_of
from orchestra.schemas.board import BoardQuery
from orchestra.store.tables import Job, Message, Turn
from support.action_harness import ADA, BOB, EVE
from support.erasure import carry_out


def board(harness, by=ADA, *, own=False, **query):
    """The titles in each stage that has any."""
    if own:
        found = harness.actions.database.read_now(own_board, by, BoardQuery(**query))
    else:
        found = harness.read(channel_board, BoardQuery(**query), by=by)
    assert all(thread.stage == stage for stage, page in found.stages.items() for thread in page.items)
    return {stage: [thread.title for thread in page.items] for stage, page in found.stages.items() if page.items}


def summary(harness, by=ADA):
    [found] = harness.read(lambda db, at: summaries_of(db, at, threads_of(db, at.channel.id)), by=by)
    assert board(harness, by) == {found.stage: [found.title]}
    return found


def standing(harness):
    return (found := summary(harness)).stage, found.waits_for, found.working


def test_a_card_moves_with_its_threads_turns(harness):
    thread = harness.open("a").thread("Fix **the** [build](https://example.com)")
    assert standing(harness) == ("working", "", ("a",))
    thread.call("a", "ask_human", question="Which?")
    assert standing(harness) == ("needs_human", "an answer", ())
    thread.answer("That")
    thread.reply("a", "# It is\n`fixed`")
    found = summary(harness)
    assert (found.stage, found.title, found.started_by) == ("done", "Fix the build", "ada")
    assert (found.replies, found.latest_author, found.latest_line) == (1, "a", "It is fixed")


@pytest.mark.parametrize(
    ("reply", "line"),
    [
        ("**@You** it is fixed", "@ada it is fixed"),
        ("@bob, I told @you.", "@bob, I told @ada."),
        ("Write `@you`, @bob", "Write @you, @bob"),
    ],
)
def test_the_latest_line_names_whom_an_agents_you_reached(harness, reply, line):
    harness.open("a").thread("Fix it").reply("a", reply)
    assert summary(harness, BOB).latest_line == line


def test_held_work_needs_a_human_and_a_job_is_waited_for(harness):
    harness.agent("b", permissions=["shell"], approvals="auto")
    thread = harness.open("a", "b", made=["b"], max_chain_turns=1).thread("@a go")
    thread.reply("a", "@b can you?")
    assert standing(harness) == ("needs_human", "someone to continue it", ())
    thread.stop()
    harness.change(max_chain_turns=10)
    thread.say("@b build it")
    thread.call("b", "shell", command="make", background=True)
    thread.reply("b", "Started.")
    assert standing(harness) == ("waiting", "a job", ())
    thread.end_job(harness.rows(Job)[0], "ok")
    thread.finish()
    assert standing(harness) == ("done", "", ())


@pytest.mark.parametrize("taken_up", ["retry", "message", "resolve"])
def test_a_failure_needs_a_human_until_one_takes_it_up(harness, taken_up):
    thread = harness.open("a", "b").thread("@a @b go")
    thread.reply("a", "")
    thread.reply("b", "Done.")
    assert standing(harness) == ("needs_human", "a retry of a failed turn", ())
    if taken_up == "retry":
        harness.do(retry_turn, ADA, thread.channel, harness.rows(Turn, agent="a")[0].id)
        thread.reply("a", "PASS")
    elif taken_up == "message":
        thread.say("@bob never mind")
    else:
        harness.do(close.close_channel, BOB, thread.channel, "finished", "")
    assert (summary(harness).stage, summary(harness).is_resolved) == ("done", taken_up == "resolve")


def test_redacted_text_leaves_the_summary_and_its_question_is_no_longer_open(harness):
    thread = harness.open("a").thread("The password is hunter2")
    thread.say("@bob look")
    thread.reply("a", "Shall I use it?")
    assert standing(harness) == ("needs_human", "an answer", ())
    root, _, reply = harness.rows(Message, author_kind=("human", "agent"))
    harness.do(redact_message, ADA, thread.channel, reply.id)
    harness.do(redact_message, ADA, harness.channel, root.id)
    found = summary(harness)
    assert (found.stage, found.title, found.replies, found.latest_line) == (
        "done",
        "A redacted message",
        1,
        "@bob look",
    )


def test_a_question_that_has_expired_no_longer_needs_a_human(harness):
    thread = harness.open("a").thread("Go")
    thread.reply("a", "Which?")
    harness.wait(60)
    harness.do(expire, thread._here["channel_id"], harness.now, has_any=True)
    carry_out(harness)
    assert (summary(harness).stage, summary(harness).latest_line) == ("done", "")


def test_a_summary_holds_nothing_from_backstage(harness):
    thread = harness.open("sam", "coder", mode="secretary", secretary="sam", backstage="owner").thread("Go", by=BOB)
    thread.call("sam", "dispatch", agents=["coder"], instruction="SECRET")
    thread.reply("sam", "On it.")
    assert standing(harness) == ("working", "", ("coder",))
    thread.reply("coder", "SECRET?")
    thread.reply("sam", "PASS")
    found = summary(harness, BOB)
    assert (found.stage, found.replies, found.latest_line) == ("done", 1, "On it.")
    assert "SECRET" not in repr(found)


def test_a_pull_request_is_listed_once(harness):
    thread = harness.open().thread("Go")

    def publish(ctx):
        with lock_channel_as(ctx, ADA, thread.channel) as locked:
            for link in ("https://example.com/pull/1", None, "https://example.com/pull/1"):
                locked.post("system", "system", "Published.", note="published", link=link)

    harness.do(publish)
    assert (summary(harness).pull_requests, summary(harness).replies) == (("https://example.com/pull/1",), 0)


@pytest.mark.parametrize("own", [False, True])
def test_each_stage_is_paged_by_its_newest_reply(harness, own):
    harness.open("a")
    threads = [harness.thread(f"t{number}") for number in range(7)]
    for number, text in ((1, "Done."), (0, "Done."), (2, "Done."), (3, "Which?"), (5, "Which?")):
        threads[number].reply("a", text)
    threads[4].call("a", "ask_human", question="Which?")
    assert board(harness, own=own, limit=2) == {"needs_human": ["t5", "t3"], "working": ["t6"], "done": ["t2", "t0"]}
    first = harness.read(channel_board, BoardQuery(limit=2)).stages
    assert first["working"].next is None
    for stage, rest in (("needs_human", "t4"), ("done", "t1")):
        assert board(harness, own=own, stage=stage, after=first[stage].next) == {stage: [rest]}


def test_ones_own_board_has_the_followed_threads_of_ones_own_channels(harness):
    harness.open("a").open("a", made=["a"], name="other", members=["bob", "eve"])
    harness.thread("Mine", by=BOB).reply("a", "Done.")
    harness.thread("Not mine")
    harness.inside("other").thread("Also mine", by=BOB)
    assert board(harness, BOB, own=True) == {"working": ["Also mine"], "done": ["Mine"]}
    assert board(harness, BOB) == {"working": ["Not mine"], "done": ["Mine"]}
    assert board(harness, BOB, unread=True) == board(harness, BOB, own=True, unread=True) == {"done": ["Mine"]}
    assert board(harness, EVE, own=True) == {}
