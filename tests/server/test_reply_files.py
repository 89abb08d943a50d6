"""Files from a workspace to a download, through a real server, host and sandbox."""

import hashlib
import re
from base64 import b64encode
from contextlib import closing

import pytest

from orchestra.core import limits
from support.agent_session import require_sandbox
from support.installation import Installation
from support.samples.images import image

KEY = "sk-a-dummy-key-of-the-server"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    require_sandbox()
    with closing(Installation(tmp_path_factory.mktemp("site"), DUMMY_API_KEY=KEY).start()) as site:
        site.ada, site.bob = site.human("ada", admin=True), site.human("bob")
        yield site
        assert "Traceback" not in site.log


def work(site, name, command, *steps):
    """Has a new agent run a command and then take these steps. Returns its reply, and the results of its calls."""
    shell = {"tool": "shell", "arguments": {"command": command}}
    site.ada.script(name, shell, *steps, permissions=["shell"], approvals="auto")
    site.ada.channel(name, [name], members=["bob"])
    site.ada.say(name, "go")
    [turn] = site.ada.settled(name) and site.ada.items(f"/channels/{name}/turns")
    calls = site.ada.items(f"/channels/{name}/turns/{turn['id']}/calls")
    return site.bob.items(f"/channels/{name}/messages")[-1], [call["result"] for call in calls]


def attach(path):
    return {"tool": "attach_file", "arguments": {"path": path}}


def download(site, channel, file, **query):
    return site.bob.http.get(f"/channels/{channel}/attachments/{file['id']}", params=query)


def test_a_program_attaches_the_bytes_that_a_file_had_at_the_call(site):
    command = (
        "echo other > a.bin; mkdir out; cd out; head -c 1500000 /dev/urandom > a.bin; sha256sum a.bin; "
        "orchestra agent attach_file --path a.bin; echo later > a.bin; : > empty"
    )
    reply, [printed, *_] = work(site, "bytes", command, attach("/workspace/out/empty"), "See [it](out/a.bin).")
    large, empty = (download(site, "bytes", file).content for file in reply["attachments"])
    assert (hashlib.sha256(large).hexdigest(), empty) == (re.search("[0-9a-f]{64}", printed)[0], b"")


def test_linked_files_are_attached_once_and_the_text_stays_as_it_was_written(site):
    command = (
        f"mkdir out; echo {b64encode(image()).decode()} | base64 -d > chart.png; ln -s /workspace/chart.png alias.png; "
        "echo '<svg onload=alert(1)/>' > 'out/a b.svg'; echo x | tee .env code.py"
    )
    text = (
        "![Sales](chart.png) [same](alias.png) [drawing](sandbox:/workspace/out/a%20b.svg) [.env](.env) "
        "[code.py](code.py:1) `[code](code.py)` [gone](/workspace/gone.pdf) [folder](out/)"
    )
    reply, _ = work(site, "links", command, text)
    chart, drawing = reply["attachments"]
    assert (reply["text"], chart["name"], drawing["name"]) == (text, "chart.png", "a b.svg")
    assert download(site, "links", chart, preview=True).headers["Content-Type"] == "image/png"
    assert download(site, "links", drawing).headers["Content-Type"] == "application/octet-stream"


def test_a_path_is_found_as_models_write_it_and_a_link_gives_a_copy_only_while_it_is_unchanged(site):
    site.ada.channel("forms", [], members=["bob"])
    kept, edited = (
        site.bob.http.post("/channels/forms/attachments", params={"name": name}, content=b"old").json()["id"]
        for name in ("kept.txt", "edited.txt")
    )
    site.bob.say("forms", "Two files.", attachments=[kept, edited])
    # A scripted agent is given no copies, so it makes them. The one that is left alone shows whose bytes are posted.
    copies = [f"_attachments/{kept}-kept.txt", f"_attachments/{edited}-edited.txt"]
    command = (
        f"mkdir _attachments; printf new | tee 'a b.txt' c.txt {' '.join(copies)}; touch -d @946684800 {copies[0]}"
    )
    steps = map(attach, ['"a b.txt"', "`/workspace/a b.txt` ", r"a\ b.txt", "workspace/a b.txt"])
    text = " ".join(f"[it]({path})" for path in ["sandbox:/mnt/data/c.txt", *copies])
    shell = {"tool": "shell", "arguments": {"command": command}}
    site.ada.script("forms", shell, *steps, text, permissions=["shell"], approvals="auto")
    site.ada.patch("/channels/forms", agents=["forms"])
    site.ada.say("forms", "@forms go")
    [turn] = site.ada.settled("forms")
    calls = site.ada.items(f"/channels/forms/turns/{turn['id']}/calls")
    assert ["will be posted" in call["result"] for call in calls[1:]] == [True] * 4
    files = site.bob.items("/channels/forms/messages")[-1]["attachments"]
    got = {file["name"]: download(site, "forms", file).text for file in files}
    assert got == {"a b.txt": "new", "c.txt": "new", "edited.txt": "new", "kept.txt": "old"}


def test_what_cannot_be_attached_is_refused_with_its_cause(site):
    (outside := site.folder / "outside.txt").write_text("not the agent's")
    command = (
        f"ln -s {outside} link.txt; ln -s {outside.parent} up; mkfifo pipe.txt; mkdir folder; "
        f"truncate -s {limits.ATTACHMENT_BYTES + 1} large.zip; env > env.txt; echo {KEY[::-1]} | rev > key.txt"
    )
    causes = {
        **dict.fromkeys(
            ["link.txt", "up/outside.txt", str(outside), "../../../outside.txt", "gone"], "There is no file"
        ),
        **dict.fromkeys(["pipe.txt", "folder", "."], "not a regular file"),
        **dict.fromkeys(["env.txt", "key.txt"], "keeps secret"),
        "large.zip": "at most 25 MiB",
    }
    reply, [_, *results] = work(site, "refused", command, *map(attach, causes), " ".join(f"[a]({it})" for it in causes))
    assert [cause for cause, result in zip(causes.values(), results, strict=True) if cause not in result] == []
    assert reply["attachments"] == []
    note = site.bob.items("/channels/refused/messages")[-2]["text"]
    assert re.fullmatch(r"@refused could not attach env.txt: .*; key.txt: .*; large.zip: .*", note)
