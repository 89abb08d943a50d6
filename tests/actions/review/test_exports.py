import pytest

from orchestra.actions.channels.channel_lock import entered
from orchestra.core.errors import Forbidden
from orchestra.queries.channels import exports
from support.action_harness import ADA, BOB, CHANNEL

LANES = ["front", *["backstage"] * 5, "front", "front", "backstage", "front", "front"]


def test_an_export_merges_the_lanes_that_its_reader_may_read_in_small_pieces(stage, monkeypatch):
    monkeypatch.setattr(exports, "_OUTLINED", 3)
    monkeypatch.setattr(exports, "_PIECE_CHARS", 20)

    def fill(act):
        with entered(act, ADA, CHANNEL) as room:
            return [room.post("ada", "human", "ten chars.", lane=lane) for lane in LANES]

    *posted, too_late = stage.open("coder").do(fill)

    def pieces(db, visit, after=0):
        while ahead := exports.outline(db, visit, exports.lanes_of(visit), after, too_late.seq - 1):
            yield from ([message.id for message in exports.piece(db, visit, ids)] for ids in ahead.pieces)
            after = ahead.seq

    for reader, lanes in ((ADA, {"front", "backstage"}), (BOB, {"front"})):
        read = stage.read(lambda db, visit: list(pieces(db, visit)), by=reader)
        assert [each for ids in read for each in ids] == [each.id for each in posted if each.lane in lanes]
        assert max(map(len, read)) == 2
    with pytest.raises(Forbidden):
        stage.read(exports.piece, [posted[1].id], by=BOB)
