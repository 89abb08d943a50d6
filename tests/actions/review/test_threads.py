"""Search, review, spending and the audit log across a channel and its threads."""

import pytest

from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.reviews import review_turn
from orchestra.live.drafts import Drafts
from orchestra.protocol.turns import Usage
from orchestra.queries.people.audit import entries
from orchestra.queries.review.chains import chain_view
from orchestra.queries.review.inspection import inspect
from orchestra.queries.review.transcripts import transcript
from orchestra.queries.search import search
from orchestra.queries.spending.budgets import budget_views
from orchestra.queries.spending.report import spending
from orchestra.schemas.people import WhichEntries
from orchestra.schemas.reviews import WhichTranscripts
from orchestra.schemas.search import Search
from orchestra.schemas.spending import Period
from orchestra.store import search as index
from orchestra.store import search_query
from orchestra.store.tables import Alert
from support.action_harness import ADA, BOB, CHANNEL, EVE

MODEL = {"kind": "model", "model": "anthropic:claude-sonnet-4-5"}


def read(harness, query, *args):
    return harness.actions.database.read_now(query, *args)


def found(harness, by, **options):
    return [hit.text for hit in read(harness, search, by, Search(q="heron", **options)).items]


def two_requests(harness):
    harness.open("sam", "a", mode="secretary", secretary="sam")
    first, second = harness.thread("heron one"), harness.thread("heron two")
    for step in (
        lambda: first.call("sam", "dispatch", agents=["a"], instruction="heron backstage"),
        lambda: second.reply("sam", "heron reply"),
        lambda: first.call("sam", "ask_human", question="heron question"),
    ):
        harness.now = first.now = second.now = harness.now.replace(second=harness.now.second + 1)
        step()
    return first, second


@pytest.mark.parametrize("scope_terms", [64, 0])
def test_a_search_of_a_channel_covers_its_threads_in_the_lanes_that_one_may_read(harness, monkeypatch, scope_terms):
    monkeypatch.setattr(index, "PARTITION", 2)
    monkeypatch.setattr(search_query, "_SCOPE_TERMS", {"sqlite": scope_terms, "postgresql": scope_terms})
    first, second = two_requests(harness)
    front = ["heron one", "heron two", "heron reply", "heron question"]
    assert found(harness, BOB) == found(harness, BOB, channel=CHANNEL) == front
    assert (set(found(harness, ADA, channel=CHANNEL)), found(harness, EVE)) == ({*front, "heron backstage"}, [])
    monkeypatch.setattr(search_query, "_SCOPE_TERMS", {"sqlite": 2, "postgresql": 2})
    assert found(harness, BOB, channel=second.channel) == ["heron reply"]
    harness.do(delete_channel, ADA, first.channel)
    assert found(harness, ADA) == front[:3]


def test_a_channels_transcript_and_flags_cover_its_threads(harness):
    first, second = two_requests(harness)

    def listed(by, **filters):
        items = read(harness, transcript, by, WhichTranscripts(**filters)).items
        return [(entry.channel, message.text) for entry in items for message in entry.messages]

    roots = [(CHANNEL, "heron one"), (CHANNEL, "heron two")]
    reply, question = (second.channel, "heron reply"), (first.channel, "heron question")
    assert listed(BOB) == listed(BOB, channel=CHANNEL) == [*roots, reply, question]
    assert (listed(BOB, order="newest", limit=1), listed(BOB, channel=second.channel)) == ([question], [reply])
    assert (first.channel, "heron backstage") in listed(ADA) and listed(EVE) == []
    harness.do(review_turn, BOB, first.channel, first.turn("sam").id, "flagged")
    assert listed(BOB, channel=CHANNEL, review="flagged") == [question]


def test_a_turn_and_its_chain_lead_back_to_the_root_message_and_on_to_a_task(harness):
    harness.agent("a", permissions=["tasks.create"])
    root = harness.open("a", made=["a"]).say("@a begin", in_new_thread=True)
    thread = harness.inside(root.thread)
    thread.call("a", "task_create", name="task", prompt="Carry on.")
    turn = thread.read(inspect, Drafts(), thread.turn("a").id, by=BOB)
    assert [(each.message.channel, each.message.seq) for each in turn.inputs] == [(CHANNEL, root.seq)]
    assert [each.channel for each in turn.woke] == ["task"]
    for place in (harness, thread):
        chain = place.read(chain_view, harness.now, root.chain, 0, 10, by=BOB)
        assert (chain.channel, chain.opening.message.text) == (root.thread, "@a begin")
        assert [cause.channel for cause in chain.items[1].causes] == [root.thread]


def test_an_admins_reads_of_many_threads_are_one_entry_under_their_channel(harness):
    first, _ = two_requests(harness)
    first.stop()
    harness.change(owner="bob", members=[])
    harness.audit_admin_reads()
    found(harness, ADA)
    first.events()
    log = read(harness, entries, ADA, WhichEntries(channel=CHANNEL)).items
    assert [each.channel for each in log if each.what == "channel.read"] == [CHANNEL]
    assert [each.channel for each in log if each.what == "channel.stopped"] == [first.channel]


def test_threads_spend_from_their_channels_budget_and_count_in_its_row(harness):
    harness.agent("a", runner=MODEL)
    harness.open("a", made=["a"], budget_tokens=100)
    spenders = [harness.thread("@a go") for _ in range(2)]
    for thread in spenders:
        thread.reply("a", "Done.", usage=Usage(input_tokens=49, output_tokens=1))
    held = [harness.thread("@a more", by=BOB) for _ in range(2)]
    assert [thread.turns for thread in held] == [["a held"]] * 2
    assert "this channel's budget of 100 tokens is spent" in held[1].notes[0]
    assert len([each for each in harness.rows(Alert, kind="budget") if each.turn_id]) == 1
    assert [(each.scope, each.spent) for each in held[0].read(budget_views, harness.now, by=BOB)] == [("channel", 100)]
    harness.do(delete_channel, ADA, spenders[0].channel)
    for caller, period in ((ADA, Period()), (BOB, Period()), (BOB, Period(channel=CHANNEL))):
        shares = read(harness, spending, caller, period, harness.now).by_channel
        assert [(share.name, share.tokens) for share in shares] == [(CHANNEL, 100)]
    assert read(harness, spending, BOB, Period(channel=spenders[1].channel), harness.now).total.tokens == 50
    harness.change(budget_tokens=200)
    assert [thread.working for thread in held] == [["a"]] * 2


def test_a_budget_counts_a_task_that_was_opened_in_a_thread_and_that_tasks_threads(harness):
    harness.agent("a", runner=MODEL, permissions=["tasks.create"])
    first = harness.open("a", made=["a"], budget_usd=10).thread("@a go")
    first.call("a", "task_create", name="task", prompt="Carry on.")
    task = harness.inside("task")
    for place in (first, task, task.thread("@a more")):
        place.reply("a", "Done.", usage=Usage(cost_usd=1))
    assert [each.spent for each in harness.read(budget_views, harness.now)] == [3]
    harness.do(delete_channel, ADA, first.channel)
    assert [each.spent for each in harness.read(budget_views, harness.now)] == [3]
