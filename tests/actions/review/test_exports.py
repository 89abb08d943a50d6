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

    def pieces(db, access, after=0):
        while ahead := exports.plan_export_batch(db, access, exports.lanes_of(access), after, too_late.seq - 1):
            yield from ([message.id for message in exports.read_export_piece(db, access, ids)] for ids in ahead.pieces)
            after = ahead.seq

    for reader, lanes in ((ADA, {"front", "backstage"}), (BOB, {"front"})):
        read = harness.read(lambda db, access: list(pieces(db, access)), by=reader)
        assert [each for ids in read for each in ids] == [each.id for each in posted if each.lane in lanes]
        assert max(map(len, read)) == 2
    with pytest.raises(Forbidden):
        harness.read(exports.read_export_piece, [posted[1].id], by=BOB)
