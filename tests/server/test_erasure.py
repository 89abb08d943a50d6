import json
from contextlib import closing

from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.core.people.permissions import OPERATOR
from orchestra.store.tables import Erasure
from support.agent_session import require_sandbox
from support.fakes import provider_formats as formats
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
        actions.run_from_command(delete_channel, OPERATOR, "room")
        served.start()
        ada.channel("room", ["a"])
        ada.say("room", "A new start.")
        assert [turn["state"] for turn in ada.settled("room")] == ["completed"]
        assert (files_with("zebra"), files_with("giraffe")) == (["other"], [])
        eventually(lambda: not actions.database.read_now(lambda db: db.find(Erasure)))
    served.stop()
    assert not [path for path in served.data.glob("orchestra.db*") if b"The giraffe" in path.read_bytes()]


def test_a_host_forgets_a_redacted_root_in_its_thread_and_every_thread_of_a_deleted_channel(served):
    def inboxes_with(word):
        return [path for path in served.data.rglob("inbox.jsonl") if word in path.read_text()]

    ada = served.human("ada", admin=True)
    ada.script("a", "Done.")
    ada.channel("room", ["a"], threads="auto")
    zebra, giraffe = (ada.say("room", f"The {word} is the key.") for word in ("zebra", "giraffe"))
    for root in (zebra, giraffe):
        ada.settled(root["thread"])
    assert len(inboxes_with("zebra")) == 1
    ada.post(f"/channels/room/messages/{zebra['id']}/redact")
    eventually(lambda: not inboxes_with("zebra"))
    assert len(inboxes_with("giraffe")) == 1
    ada.http.delete("/channels/room").raise_for_status()
    eventually(lambda: not list(served.data.rglob("room.*")))


def test_an_erased_text_is_in_no_file_of_the_server_or_its_host(served, model_endpoint):
    require_sandbox()
    secret = "plum-tree-ladder"
    ada = served.human("ada", admin=True)
    runner = {"kind": "model", "model": "openai-compatible:m", "base_url": model_endpoint.url}
    ada.post("/agents", handle="a", runner=runner, permissions=["shell"], approvals="auto")
    call = ("echo", "shell", json.dumps({"command": f"echo {secret}", "background": True}))
    model_endpoint.will(formats.chat(calls=[call]), *[formats.chat(f"It said {secret}.")] * 2)
    ada.channel("room", ["a"])

    def attach(name, body):
        return ada.http.post("/channels/room/attachments", params={"name": name}, content=body).json()["id"]

    def files_with(word):
        found = (path for path in served.data.rglob("*") if path.is_file() and word.encode() in path.read_bytes())
        return {path.name.partition("-")[0].partition(".")[0] for path in found}

    files = [attach(f"{secret}.env", f"KEY={secret}\nPORT=1\n".encode()), attach("plain.txt", b"giraffe")]
    message = ada.say("room", f"Use {secret}.", attachments=files)
    eventually(lambda: ada.items("/channels/room/jobs") and ada.items("/channels/room/jobs")[0]["state"] == "exited")
    ada.settled("room")
    assert {"orchestra", "inbox", "stdout", "order", "result", "1"} <= files_with(secret)

    listed = ada.post("/channels/room/erase", text=secret, preview=True)["items"]
    assert listed[0] == {
        "kind": "message",
        "channel": "room",
        "id": message["id"],
        "author": "ada",
        "excerpt": f"Use {secret}.",
    }
    assert secret not in str(ada.post("/channels/room/erase", text=secret))
    eventually(lambda: not files_with("ladder"))
    copies = served.data / "workspaces/room/_attachments"
    wanted = {"1-_redacted_.env": f"KEY={'*' * len(secret)}\nPORT=1\n", "2-plain.txt": "giraffe"}
    assert {path.name: path.read_text() for path in copies.iterdir()} == wanted

    ada.post(f"/channels/room/messages/{message['id']}/redact")
    eventually(lambda: not files_with("giraffe"))
    assert list(copies.iterdir()) == []
