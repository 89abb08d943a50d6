"""Questions, approvals and the responses to them are part of the conversation, wherever it is read."""

import csv
import io
import json

import pytest
import sqlalchemy as sa
from alembic import command

from orchestra.actions.approvals import approval_decisions
from orchestra.core.errors import Invalid
from orchestra.orchestrator.link import long_polls
from orchestra.protocol.tool_calls import TranscriptQuery
from orchestra.queries.channels import exports
from orchestra.queries.review.transcripts import transcript
from orchestra.queries.search import chains_of, search
from orchestra.schemas.reviews import WhichTranscripts
from orchestra.schemas.search import Search
from orchestra.store import search as index
from orchestra.store.engine import for_writing, migration_config
from orchestra.store.tables import Card, CardItem
from orchestra.text.exports import LAYOUTS, Heading
from support.action_harness import ADA, BOB, CHANNEL, EVE, HOST, update_agent

IN_FRONT = [
    ("message", "bob", "Plan the launch"),
    ("question", "sam", "Which launch region?"),
    ("message", "bob", "@ada the launch is yours"),
    ("answer", "ada", "Launch in Hokkaido"),
]
INSTRUCTION = ("message", "sam", "Prepare the launch")
BY_RULE = ("approval", "coder", "ls launch")
APPROVAL = [("approval", "coder", "rm -r launch"), ("decision", "ada", "Keep the launch <files>")]
LAST = ("message", "bob", "@ada launch done?")


@pytest.fixture
def conversation(harness):
    """A Secretary's question in front, and two of its crew's approvals backstage."""
    harness.agent("coder", permissions=["shell"], allow=["ls *"])
    harness.open("sam", "coder", made=["coder"], mode="secretary", secretary="sam")
    for step in (
        lambda: harness.say("Plan the launch", by=BOB),
        lambda: harness.call("sam", "ask_human", question="Which launch region?", options=["Kyūshū", "=Honshu"]),
        lambda: harness.say("@ada the launch is yours", by=BOB),
        lambda: harness.answer("Launch in Hokkaido"),
        lambda: harness.call("sam", "dispatch", agents=["coder"], instruction="Prepare the launch"),
        lambda: harness.call("coder", "shell", command="ls launch"),
        lambda: harness.call("coder", "shell", command="rm -r launch"),
        lambda: harness.do(
            approval_decisions.decide, ADA, harness.rows(Card)[-1].id, accept=False, comment=APPROVAL[1][2]
        ),
        lambda: harness.say(LAST[2], by=BOB),
    ):
        harness.wait(1)
        step()
    return harness


def brief(items):
    return [(item.kind, item.author, item.text) for item in items]


def page(harness, q, by=ADA, **options):
    return harness.actions.database.read_now(search, by, Search(q=q, **options))


def exported(harness, by=ADA):
    def read(db, access):
        ahead = exports.plan_export_batch(db, access, exports.lanes_of(access), 0, access.channel.seq)
        return [item for ids in ahead.pieces for item in exports.read_export_piece(db, access, ids)]

    return harness.read(read, by=by)


def timeline(harness, by=ADA, **filters):
    items, after = [], {}
    while True:
        found = harness.actions.database.read_now(transcript, by, WhichTranscripts(limit=1, **filters, **after))
        items += [message for entry in found.items for message in entry.messages]
        if not found.next:
            return items
        after = {"after": found.next}


def test_each_reader_gets_the_items_that_they_may_read_in_order(conversation):
    everything = [*IN_FRONT, INSTRUCTION, *APPROVAL, LAST]
    assert brief(page(conversation, "launch").items) == brief(timeline(conversation)) == everything
    assert brief(exported(conversation)) == [*IN_FRONT, INSTRUCTION, BY_RULE, *APPROVAL, LAST]
    for read in (page(conversation, "launch", BOB).items, timeline(conversation, BOB), exported(conversation, BOB)):
        assert brief(read) == [*IN_FRONT, LAST]
    assert page(conversation, "files OR rm", BOB, limit=1).next is None
    assert page(conversation, "launch", EVE).items == timeline(conversation, EVE) == []

    conversation.do(update_agent, ADA, "coder", {"approvers": ["bob", "eve"]})
    assert (
        brief(page(conversation, "launch", BOB).items)
        == brief(timeline(conversation, BOB))
        == [*IN_FRONT, *APPROVAL, LAST]
    )
    assert brief(exported(conversation, BOB)) == [*IN_FRONT, BY_RULE, *APPROVAL, LAST]
    assert page(conversation, "launch", EVE).items == []


@pytest.mark.parametrize("limit", [1, 2, 3])
@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_pages_of_a_search_hold_each_item_once(conversation, order, limit):
    pages = [page(conversation, "launch", order=order, limit=limit)]
    while pages[-1].next:
        pages.append(page(conversation, "launch", order=order, limit=limit, after=pages[-1].next))
    found = brief(item for each in pages for item in each.items)
    assert found[:: 1 if order == "oldest" else -1] == [*IN_FRONT, INSTRUCTION, *APPROVAL, LAST]
    with pytest.raises(Invalid, match="after"):
        page(conversation, "launch", after=-1)


def test_items_are_found_by_the_rules_for_messages(conversation):
    expected = {"KYUSHU": ["question"], "hokk": ["answer"], '"hokk"': [], "shell rm": ["approval"], "%": []}
    expected |= {'"region kyushu"': [], "region hokkaido": [], "region OR hokkaido": ["question", "answer"]}
    assert {q: [item.kind for item in page(conversation, q).items] for q in expected} == expected
    assert page(conversation, " ".join(chr(0x4E00 + number) for number in range(500))).items == []


def test_every_format_says_who_asked_what_and_how_it_ended(conversation):
    items = exported(conversation)
    heading = Heading(CHANNEL, ["front"], "ada", conversation.now)
    files = {name: it.opening(heading) + "".join(map(it.entry, items)) for name, it in LAYOUTS.items()}
    lines = [json.loads(line) for line in files["jsonl"].splitlines()]
    assert len({line["id"] for line in lines}) == len(lines)
    assert (lines[3]["reply_to"], lines[3]["card"]["seq"]) == (lines[1]["id"], lines[1]["seq"])
    rows = list(csv.DictReader(io.StringIO(files["csv"].removeprefix("\ufeff"), newline="")))
    assert [(row["kind"], row["state"], row["tool"], row["options"]) for row in (rows[0], rows[1], rows[7])] == [
        ("message", "", "", ""),
        ("question", "answered", "", "Kyūshū\n=Honshu"),
        ("decision", "declined", "shell", ""),
    ]
    for name in ("md", "html"):
        for words in ("Which launch region?", "Kyūshū", "Hokkaido", "accepted by the allow list", "decision, declined"):
            assert words in files[name]
    assert "&lt;files&gt;" in files["html"]


def test_a_filter_on_turns_lists_what_they_asked_and_one_on_a_human_their_responses(conversation):
    assert brief(timeline(conversation, agent="coder")) == APPROVAL
    assert brief(timeline(conversation, BOB, agent="coder")) == []
    assert brief(timeline(conversation, human="ada")) == [IN_FRONT[3], APPROVAL[1]]


def test_agents_read_them_in_their_transcripts(conversation):
    front = conversation.call("coder", "read_transcript", query="KYŪSHŪ").text
    assert "Which launch region?\nOption: Kyūshū" in front and "Hokkaido" not in front
    latest = conversation.call("sam", "read_transcript", lane="backstage", limit=1).text
    assert 'from="ada (human)"' in latest and "was declined]\nKeep the launch" in latest and "rm -r" not in latest
    query = TranscriptQuery(generation=conversation.turn("coder").generation_id, lane="front", after=0)
    lines = conversation.actions.database.read_now(long_polls._lines, HOST, query)
    assert [line.author for line in lines] == ["bob", "sam", "bob", "ada", "bob"]
    assert lines[3].text == f"[Answer to the question at seq {lines[1].seq}]\nLaunch in Hokkaido"


def test_a_card_is_found_by_its_new_text_and_not_by_its_old(conversation):
    question = conversation.rows(Card)[0]
    conversation.do(lambda ctx: index.index_card(ctx.db, ctx.db.update(question, answer="Okinawa", options=[])))
    assert [item.text for item in page(conversation, "region OR okinawa").items] == ["Which launch region?", "Okinawa"]
    assert not any("hokkaido" in item.terms or "honshu" in item.terms for item in conversation.rows(CardItem))


def test_the_migration_gives_stored_cards_the_items_that_new_ones_get(conversation):
    conversation.wait(1)
    conversation.call("sam", "ask_human", question="Still pending?")
    written = conversation.rows(CardItem)
    with for_writing(conversation.actions.database.engine).begin() as connection:
        head = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
        connection.execute(sa.text("DROP TABLE card_items"))
        connection.execute(sa.text("DROP INDEX inputs_of_a_message"))
        command.stamp(migration_config(connection), "0010")
        command.upgrade(migration_config(connection), "0011")
        command.stamp(migration_config(connection), head)
    assert conversation.rows(CardItem) == written


def test_a_hit_knows_its_chain_unless_it_woke_nobody(conversation):
    hits = page(conversation, "launch").items
    chains = conversation.actions.database.read_now(chains_of, hits)
    assert [hit.text for hit in hits if hit.id not in chains] == [IN_FRONT[2][2], LAST[2]]
    assert set(chains.values()) == {conversation.turn("sam").chain_id}
