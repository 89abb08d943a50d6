import pytest

from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.core.errors import Forbidden
from orchestra.queries.channels import exports
from support.action_harness import ADA, BOB, CHANNEL

LANES = ["front", *["backstage"] * 5, "front", "front", "backstage", "front", "front"]


def test_an_export_merges_the_lanes_that_its_reader_may_read_in_small_pieces(harness, monkeypatch):
    monkeypatch.setattr(exports, "_OUTLINED", 3)
    monkeypatch.setattr(exports, "_PIECE_CHARS", 20)

    def fill(ctx):
        with lock_channel_as(ctx, ADA, CHANNEL) as locked:
            return [locked.post("ada", "human", "ten chars.", lane=lane) for lane in LANES]

    *posted, too_late = harness.open("coder").do(fill)

    def pieces(db, access, after=None):
        while ahead := exports.plan_export_batch(db, access, exports.lanes_of(access), after, too_late.seq - 1):
            yield from ([message.id for message in exports.read_export_piece(db, access, ids)] for ids in ahead.pieces)
            after = ahead.cursor

    for reader, lanes in ((ADA, {"front", "backstage"}), (BOB, {"front"})):
        read = harness.read(lambda db, access: list(pieces(db, access)), by=reader)
        assert [each for ids in read for each in ids] == [each.id for each in posted if each.lane in lanes]
        assert max(map(len, read)) == 2
    with pytest.raises(Forbidden):
        harness.read(exports.read_export_piece, [posted[1].id], by=BOB)


def test_an_export_has_each_thread_after_its_channel_and_a_threads_starts_with_its_root(harness, monkeypatch):
    monkeypatch.setattr(exports, "_OUTLINED", 2)
    harness.open("sam", "a", mode="secretary", secretary="sam")
    first, empty, second = harness.thread("one"), harness.thread("@bob none"), harness.thread("two")
    second.reply("sam", "Two is done.")
    first.call("sam", "dispatch", agents=["a"], instruction="Quietly.")
    first.call("sam", "ask_human", question="Which?")
    first.answer("That.")

    def texts(db, access, after=None):
        while ahead := exports.plan_export_batch(db, access, exports.lanes_of(access), after, access.channel.seq):
            yield from (message.text for ids in ahead.pieces for message in exports.read_export_piece(db, access, ids))
            after = ahead.cursor

    def exported(place, by):
        return place.read(lambda db, access: list(texts(db, access)), by=by)

    assert exported(harness, ADA) == ["one", "@bob none", "two", "Quietly.", "Which?", "That.", "Two is done."]
    assert exported(harness, BOB) == ["one", "@bob none", "two", "Which?", "That.", "Two is done."]
    assert (exported(first, BOB), exported(empty, BOB)) == (["one", "Which?", "That."], ["@bob none"])
