import random
from datetime import timedelta

import pytest

from orchestra.actions import reviews
from orchestra.actions.channels import messages
from orchestra.actions.channels.settings import create_channel
from orchestra.core import limits
from orchestra.core.errors import Conflict, Forbidden, Invalid, NotFound
from orchestra.queries.review import transcripts
from orchestra.schemas.reviews import NewNote, WhichTranscripts
from orchestra.schemas.specs import ChannelSpec
from orchestra.schemas.validation_errors import validated
from orchestra.store.tables import AuditEntry, Channel, Message, Turn
from support.action_harness import ADA, BOB, CHANNEL, EVE


def page(harness, by=ADA, **filters):
    return harness.actions.database.read_now(transcripts.transcript, by, validated(WhichTranscripts, filters))


def lines(harness, by=ADA, **filters):
    """Through every page."""
    found = page(harness, by, **filters)
    told = [
        " | ".join(message.text for message in entry.messages) or f"{entry.turn.agent} {entry.turn.state}"
        for entry in found.items
    ]
    return told + (lines(harness, by, **filters | {"after": found.next}) if found.next else [])


def open_another(harness, name, by=EVE, **fields):
    harness.do(create_channel, by, ChannelSpec(name=name, agents=["sam"], **fields))


@pytest.fixture
def secretary_channel(harness):
    harness.open("sam", "b", mode="secretary", secretary="sam")
    open_another(harness, "other", mention_only=True)
    for step in (
        lambda: harness.say("please", by=BOB),
        lambda: harness.call("sam", "dispatch", agents=["b"], instruction="Do it."),
        lambda: harness.reply("sam", "Asked."),
        lambda: harness.do(messages.post_message, EVE, "other", "elsewhere"),
        lambda: harness.reply("b", "Did it."),
        lambda: harness.reply("sam", "PASS"),
        lambda: harness.say("again"),
        lambda: harness.reply("sam", ""),
    ):
        harness.wait(4 * 3600)
        step()
    return harness


FAILURE = "@sam's turn failed: the model's reply was empty"


def test_everyone_gets_the_channels_and_lanes_that_they_may_read_in_one_timeline(secretary_channel):
    front = ["please", "Asked.", "sam passed", "again", "sam failed", FAILURE]
    assert lines(secretary_channel) == ["please", "Do it.", "Asked.", "elsewhere", "Did it.", *front[2:]]
    assert lines(secretary_channel, BOB) == front
    assert lines(secretary_channel, EVE) == ["elsewhere"]
    assert lines(secretary_channel, BOB, agent="b") == ["b completed"]
    assert lines(secretary_channel, EVE, human="bob") == []
    with pytest.raises(NotFound):
        page(secretary_channel, EVE, channel=CHANNEL)


@pytest.mark.parametrize("few_chains", [0, 10])
def test_filters_combine_and_take_what_people_type(secretary_channel, monkeypatch, few_chains):
    monkeypatch.setattr(transcripts, "_FEW_CHAINS", few_chains)
    assert lines(secretary_channel, channel=" #Other", agent="", since="") == ["elsewhere"]
    assert lines(secretary_channel, agent="@B") == ["Did it."]
    assert lines(secretary_channel, human="bob", limit=1) == ["please", "Do it. | Asked.", "Did it.", "sam passed"]
    assert lines(secretary_channel, human="bob", agent="sam", order="newest") == ["sam passed", "Do it. | Asked."]
    assert lines(secretary_channel, outcome=" Failed") == [FAILURE]
    assert lines(secretary_channel, outcome="failed", human="bob") == lines(secretary_channel, outcome="Stopped") == []
    assert lines(secretary_channel, since="2030-01-02") == ["again", "sam failed", FAILURE]
    assert lines(secretary_channel, until="2029-12-31", zone="America/Los_Angeles") == ["please"]


def test_an_admin_who_is_shown_a_channel_that_they_are_not_in_is_audited(secretary_channel):
    def admin_reads(**filters):
        def read(db):
            transcripts.transcript(db, ADA, WhichTranscripts(**filters))
            return {channel for _, channel in db.admin_reads}

        return secretary_channel.actions.database.read_now(read)

    assert (admin_reads(agent="b"), admin_reads()) == (set(), {secretary_channel.rows(Channel, name="other")[0].id})


def test_a_bad_filter_is_refused_by_name(secretary_channel):
    for name, value in {"outcome": "odd", "since": "soon", "zone": "../x", "after": "1", "until": "9999-12-31"}.items():
        with pytest.raises(Invalid, match=f"^{name}: "):
            page(secretary_channel, **{name: value})
    with pytest.raises(Invalid, match="is after the last"):
        page(secretary_channel, since="2030-01-02", until="2030-01-01")
    with pytest.raises(NotFound, match="no agent 'bob'"):
        page(secretary_channel, agent="bob")


def test_pages_of_any_size_give_each_entry_once_whatever_the_clock_did(harness):
    harness.open("sam", mention_only=True)
    for name in "xyz":
        open_another(harness, name, mention_only=True)
    dice, start = random.Random(1), harness.now
    for number in range(30):
        harness.now = start + timedelta(seconds=dice.randrange(6))
        harness.do(
            messages.post_message, ADA, dice.choice([CHANNEL, *"xxxyz"]), f"{number}{dice.choice(['', ' @sam'])}"
        )
    rows = [(row.created_at, 0, row.id, row.text) for row in harness.rows(Message)]
    rows += [(row.created_at, 1, row.id, f"sam {row.state}") for row in harness.rows(Turn)]
    expected = [row[-1] for row in sorted(rows)]
    for limit in (1, 4, 100):
        assert lines(harness, limit=limit) == expected
        assert lines(harness, limit=limit, order="newest") == expected[::-1]


def test_a_flag_is_anyones_to_raise_and_a_managers_to_settle(secretary_channel):
    turn = secretary_channel.rows(Turn)[0]

    def mark(by, state):
        return secretary_channel.do(reviews.review_turn, by, CHANNEL, turn.id, state).state

    assert mark(BOB, "flagged") == mark(ADA, "flagged") == "flagged"
    assert lines(secretary_channel, review="flagged") == ["Do it. | Asked."]
    assert (lines(secretary_channel, BOB, review="flagged"), lines(secretary_channel, EVE, review="flagged")) == (
        ["Asked."],
        [],
    )
    with pytest.raises(Forbidden):
        mark(BOB, "reviewed")
    with pytest.raises(NotFound):
        mark(EVE, "flagged")
    assert mark(ADA, "reviewed") == "reviewed"
    [entry] = page(secretary_channel, review="reviewed").items
    assert (entry.turn.review.flagged_by, entry.turn.review.reviewed_by) == ("bob", "ada")
    assert lines(secretary_channel, review="flagged") == []
    with pytest.raises(Forbidden):
        mark(BOB, "none")
    assert [mark(BOB, "flagged"), mark(BOB, "none"), mark(ADA, "none")] == ["flagged", "reviewed", "none"]
    mark(ADA, "flagged")
    with pytest.raises(Forbidden):
        mark(BOB, "none")
    deeds = [
        (entry.actor, entry.what) for entry in secretary_channel.rows(AuditEntry) if entry.what.startswith("turn.")
    ]
    assert deeds[:2] == [("bob", "turn.flagged"), ("ada", "turn.reviewed")]


def test_a_note_is_for_its_author_and_the_managers(secretary_channel, monkeypatch):
    secretary_channel.change(backstage="members")
    turn, seq = secretary_channel.rows(Turn)[0], secretary_channel.rows(Channel)[0].seq
    own, other = (secretary_channel.do(reviews.add_note, by, CHANNEL, turn.id, f"by {by.handle}") for by in (BOB, ADA))

    def notes(by):
        return [note.text for note in page(secretary_channel, by, agent="sam").items[0].turn.review.notes]

    assert (notes(ADA), notes(BOB), secretary_channel.rows(Channel)[0].seq) == (["by bob", "by ada"], ["by bob"], seq)
    with pytest.raises(NotFound):
        secretary_channel.do(reviews.delete_note, BOB, CHANNEL, other.id)
    with pytest.raises(NotFound):
        secretary_channel.do(reviews.add_note, EVE, "other", turn.id, "through my own channel")
    monkeypatch.setattr(limits, "REVIEW_NOTES", 1)
    with pytest.raises(Conflict, match="at most 1 notes"):
        secretary_channel.do(reviews.add_note, BOB, CHANNEL, turn.id, "more")
    with pytest.raises(Invalid, match="at most 5,000 characters"):
        validated(NewNote, {"text": "x" * 5001})
    secretary_channel.do(reviews.delete_note, BOB, CHANNEL, own.id)
    assert notes(ADA) == ["by ada"]


@pytest.mark.parametrize("new_settings", ["sqlite"], indirect=True)
def test_the_indexes_for_looking_back_do_not_draw_a_wake_away_from_the_unfinished_turns(harness):
    with harness.actions.database.engine.connect() as connection:
        for also in ("agent = 'a'", "state = 'held' AND chain_id = 1", "agent = 'a' AND state IN ('queued', 'held')"):
            query = f"EXPLAIN QUERY PLAN SELECT * FROM turns WHERE ended_at IS NULL AND channel_id = 1 AND {also}"
            assert "unfinished_turns" in connection.exec_driver_sql(query).one()[-1]
