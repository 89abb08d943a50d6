"""Erased terms leave SQLite's file, however large the search index is and however often that happens."""

import asyncio

import pytest

from orchestra.actions.channels.message_edits import edit_message
from orchestra.actions.erasure import search_index
from orchestra.actions.erasure.redaction import redact_message
from orchestra.actions.hosts import connections
from orchestra.orchestrator.loops.search_index import compact_if_due
from orchestra.store import search, search_compaction
from orchestra.store.tables import Installation
from support.action_harness import ADA, CHANNEL
from support.erasure import carry_out

pytestmark = pytest.mark.parametrize("new_settings", ["sqlite"], indirect=True)


@pytest.fixture
def room(harness):
    harness.do(lambda ctx: ctx.db.update(ctx.lock_directory(), compactions_due=0))
    harness.open("a", mention_only=True)
    for batch in range(12):
        harness.say(" ".join(f"w{batch}x{number}" for number in range(1500)))
    return harness


def sql(harness, statement):
    return harness.actions.database.read_now(lambda db: db.connection.exec_driver_sql(statement).scalars().all())


def is_in_the_file(harness, word):
    """A term is stored without the start that it shares with the one before, so this looks for its end."""
    return any(word[2:].encode() in block for block in sql(harness, "SELECT block FROM message_index_data"))


def matches(harness, word):
    return sql(harness, f"SELECT rowid FROM message_index('{search.partition_of(1)}{word}')")


def redact(harness, message):
    harness.do(redact_message, ADA, CHANNEL, message.id)
    carry_out(harness)


def test_a_small_index_loses_the_terms_with_the_redaction(room):
    message = room.say("The giraffe")
    assert is_in_the_file(room, "giraffe")
    redact(room, message)
    assert (is_in_the_file(room, "giraffe"), room.rows(Installation)[0].compactions_due) == (False, 0)


def test_a_large_index_loses_them_later_while_messages_keep_coming(room, monkeypatch):
    monkeypatch.setattr(search_compaction, "PAGES", 2)
    first, second = room.say("The giraffe"), room.say("The pangolin")
    redact(room, first)
    assert (matches(room, "giraffe"), is_in_the_file(room, "giraffe")) == ([], True)
    room.do(search_index.begin_compaction)
    redact(room, second)
    while room.do(search_index.advance_compaction, 1):
        if len(matches(room, "meanwhile")) < 9:
            for _ in range(3):
                room.say("meanwhile")
    assert (is_in_the_file(room, "giraffe"), len(matches(room, "meanwhile"))) == (False, 9)
    assert [asyncio.run(compact_if_due(room.actions)) for _ in range(2)] == [True, False]
    assert (is_in_the_file(room, "pangolin"), len(matches(room, "w3x77"))) == (False, 1)


def test_edits_do_not_deepen_the_index(room):
    message = room.say("The giraffe")
    for number in range(40):
        room.do(edit_message, ADA, CHANNEL, message.id, f"The giraffe, take {number}")
    assert room.actions.database.read_now(search_compaction.levels) < 10


def test_compactions_never_deepen_it_past_what_sqlite_can_open(room, monkeypatch):
    monkeypatch.setattr(search_compaction, "MOST_LEVELS", 10)
    for _ in range(15):
        redact(room, room.say("The giraffe"))
        assert room.actions.database.read_now(search_compaction.levels) <= 12
    assert len(matches(room, "w3x77")) == 1


def test_a_server_repairs_an_index_that_has_too_many_levels_to_open(room):
    # A record of 2,002 levels, as a thousand merges leave it.
    deepen = "UPDATE message_index_data SET block = x'000000008f5201876c00' WHERE id = 10"
    room.do(lambda ctx: ctx.db.connection.exec_driver_sql(deepen).close())
    with pytest.raises(Exception, match=r"malformed|constructor failed|corrupt"):
        matches(room, "w3x77")
    room.do(connections.server_started, "http://127.0.0.1")
    assert matches(room, "giraffe") == []
    room.say("The giraffe")
    assert (len(matches(room, "giraffe")), len(matches(room, "w3x77"))) == (1, 1)
