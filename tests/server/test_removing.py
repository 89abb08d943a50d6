from contextlib import closing

from orchestra.actions import removing
from orchestra.core.access import OPERATOR
from orchestra.store.erasures import Erasure
from support.installation import eventually


def test_a_host_forgets_what_is_redacted_and_a_deletion_finishes_after_a_restart(served):
    def files_with(word):
        kept = (path for path in served.data.rglob("*") if path.is_file() and not path.name.startswith("orchestra.db"))
        return sorted(path.name for path in kept if word.encode() in path.read_bytes())

    def plant(path):
        (served.data / path).parent.mkdir(parents=True, exist_ok=True)
        (served.data / path).write_text("zebra")

    ada = served.human("ada", admin=True)
    ada.script("a", "Done.")
    ada.channel("room", ["a"])
    message = ada.say("room", "The zebra is the key.")
    ada.settled("room")
    for path in ("coding-agents/b/channels/room/kept/log", "coding-agents/b/channels/other/kept/other"):
        plant(path)
    plant("workspaces/room/notes")
    assert files_with("zebra") == ["inbox.jsonl", "log", "notes", "other"]
    assert ada.items("/search", q="zebra")

    ada.post(f"/channels/room/messages/{message['id']}/redact")
    assert ada.items("/search", q="zebra") == []
    assert "zebra" not in ada.http.get("/channels/room/export", params={"format": "jsonl"}).text
    ada.say("room", "The giraffe, then.")
    assert [turn["state"] for turn in ada.settled("room")] == ["completed"] * 2
    assert (files_with("zebra"), files_with("giraffe")) == (["notes", "other"], ["inbox.jsonl"])

    served.stop()
    with closing((actions := served._actions()).database):
        actions.do_outside(removing.delete_channel, OPERATOR, "room")
        served.start()
        ada.channel("room", ["a"])
        ada.say("room", "A new start.")
        assert [turn["state"] for turn in ada.settled("room")] == ["completed"]
        assert (files_with("zebra"), files_with("giraffe")) == (["other"], [])
        eventually(lambda: not actions.database.read_now(lambda db: db.find(Erasure)))
    served.stop()
    assert not [path for path in served.data.glob("orchestra.db*") if b"The giraffe" in path.read_bytes()]
