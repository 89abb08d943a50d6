"""Browsing a workspace, the list of attached files, and previews, on a real server."""

import os
import random
import re
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import httpx2
import pytest

from orchestra.core.files.previews import PREVIEW_BYTES
from orchestra.protocol.workspace_files import PART_BYTES
from orchestra.web.channel.files import ATTACHED_PER_PAGE
from support.fakes.git_server import Origin
from support.fakes.manual_host import manual_host
from support.installation import eventually
from support.samples.changes import branch, file_change, markup, request_to_publish

KEY = "dummykeyofanotheragent00"


class Room:
    def __init__(self, site, name, reader):
        self.name, self.path, self._api, self._reader = name, f"/channels/{name}", site.admin, reader
        self.folder = site.data / "workspaces" / name

    def write(self, path, data):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(data)

    def download(self, path):
        return self._api.http.get(f"{self.path}/files/content", params={"path": path})

    def fragment(self, what, **query):
        return self._reader.http.get(f"/ui{self.path}/{what}", params=query).json()["html"]

    def preview(self, path, data, **query):
        self.write(path, data)
        return self.fragment("files/preview", path=path, **query)

    def attach(self, name, data=b"x"):
        file = self._api.http.post(f"{self.path}/attachments", params={"name": name}, content=data).json()
        return self._api.say(self.name, "@root a file", attachments=[file["id"]])


@pytest.fixture
def member(join):
    return join()


@pytest.fixture
def unused(site, fresh, member):
    agent = site.admin.script(fresh("maker"), "Done.", permissions=["shell"])["handle"]
    return Room(site, site.admin.channel(fresh("lab"), [agent], members=[member.handle])["name"], member)


@pytest.fixture
def room(site, unused):
    site.admin.say(unused.name, "Go.")
    site.admin.settled(unused.name)
    return unused


def cells(html):
    return [unescape(cell) for cell in re.findall(r'<t[hd] [^>]*dir="auto">(.*?)</t[hd]>', html)]


def test_a_folder_is_paged_and_every_name_leads_to_its_bytes(site, room):
    names = ['a "b"\r\nSet-Cookie: c', os.fsdecode(b"caf\xe9.txt"), "caf\\xe9.txt", markup("name"), "é &#?%41+.txt"]
    for name in names:
        room.write(f"odd/{name}", os.fsencode(name))
    room.write("odd/z/empty", b"")
    first = site.admin.http.get(f"{room.path}/files?path=/odd/&limit=4").json()
    second = site.admin.http.get(f"{room.path}/files?path=odd&limit=4&after={first['next']}").json()
    assert (first["total"], second["next"]) == (6, None)
    folder, *files = first["items"] + second["items"]
    assert folder == {"name": "z", "path": "odd/z", "kind": "folder", "size": None}
    answers = [room.download(file["path"]) for file in files]
    assert sorted(answer.content for answer in answers) == sorted(map(os.fsencode, names))
    assert [file["size"] for file in files] == [len(answer.content) for answer in answers]
    for answer in answers:
        assert re.fullmatch(
            r"""attachment; filename="[\w. -]+"; filename\*=UTF-8''[\w.%-]+""", answer.headers["Content-Disposition"]
        )
    assert room.download("odd/z/empty").content == b""
    html = room.fragment("files", path="odd")
    assert "<img" not in html and markup("name") in unescape(html)
    assert [room.download(path).status_code for path in ("odd", "gone", "../../secret.key")] == [404, 404, 422]


def test_a_file_of_many_parts_arrives_byte_for_byte_and_a_page_is_only_bytes_to_save(room):
    room.write("page.html", data := b"<script>alert(1)</script>" + random.Random(1).randbytes(3 * PART_BYTES))
    answer = room.download("page.html")
    assert answer.content == data
    assert answer.headers["Content-Type"] == "application/octet-stream"
    assert "sandbox" in answer.headers["Content-Security-Policy"]


def test_a_secret_is_masked_in_a_preview_and_stops_a_download(site, room, fresh):
    runner = {"kind": "model", "model": "openai-compatible:m", "base_url": site.url, "api_key": KEY}
    site.admin.post("/agents", handle=fresh("other"), runner=runner)
    assert "key=[redacted]" in room.preview("log.txt", f"key={KEY}".encode())
    assert KEY[:12] not in room.preview("cut.txt", b"." * (PREVIEW_BYTES - 12) + KEY.encode())
    refusal = room.download("log.txt")
    assert refusal.status_code == 409 and "secrets" in refusal.text

    room.write("late.bin", b"." * (2 * PART_BYTES - 12) + KEY.encode())
    received = b""
    with site.admin.http.stream("GET", f"{room.path}/files/content?path=late.bin") as answer:  # noqa: SIM117
        with pytest.raises(httpx2.RemoteProtocolError):
            for piece in answer.iter_bytes():
                received += piece
    assert not received.strip(b".")

    # The link carries bytes as base64, in which the letters of a secret mean something else.
    room.write("chance.bin", b64decode(KEY))
    assert room.download("chance.bin").content == b64decode(KEY)


def test_previews_show_text_as_text_and_say_why_not(room):
    sales = "Ville;Total\r\nNîmes;1,5 €\r\n<b>;=1+1\r\n"
    assert cells(room.preview("a.CSV", sales.encode("utf-16"))) == ["Ville", "Total", "Nîmes", "1,5 €", "<b>", "=1+1"]
    assert "Nîmes;1,5 €" in room.preview("a.csv", sales.encode(), source=True)
    legacy = room.preview("b.csv", sales.encode("cp1252"))
    assert "encoding" in legacy and "Ville" not in legacy
    assert "line 2 has a quote" in room.preview("c.csv", b'a,b\n1,"2\n')
    assert "This is cut: it shows the first 500 rows" in room.preview("d.csv", b"1,2\n" * 50_000)
    assert "This is cut: it shows the first 2,000 lines" in room.preview("e.log", b"line\n" * 2001)
    assert "This file is empty" in room.preview("f.csv", b"")
    assert "no preview of this kind" in room.preview("g.pdf", b"%PDF-1.7")
    hostile = b"# Title\n![x](https://example.com/x.png)\n<img src=x>\n[a](javascript:alert(1))\n<script>1</script>"
    shown = [room.preview(name, hostile) for name in ("h.md", "h.html", "h.svg")]
    assert "<h1>Title</h1>" in shown[0]
    assert not any(re.search(r'<img|<script|href="javascript', html) for html in shown)


def test_a_workspace_that_is_not_made_or_was_freed_says_so_and_a_thread_has_its_own(site, unused, member):
    api, room = site.admin, unused
    assert api.get(f"{room.path}/files")["workspace"] == "not_made"
    assert "no workspace yet" in room.fragment("files") and "no workspace" in room.download("a").text
    thread = Room(site, api.post(f"{room.path}/threads", text="Go.")["name"], member)
    api.settled(thread.name)
    thread.write("a.txt", b"a")
    assert [len(api.items(f"{each.path}/files")) for each in (room, thread)] == [0, 1]
    api.post(f"{thread.path}/close", status="finished")
    eventually(lambda: api.get(f"{thread.path}/workspace")["state"] == "kept")
    api.post(f"{thread.path}/workspace/discard")
    eventually(lambda: api.get(f"{thread.path}/files")["workspace"] == "freed")
    assert "was freed" in thread.fragment("files") and "was freed" in thread.download("a.txt").text


def test_an_offline_host_is_named_and_a_part_of_the_wrong_length_is_refused(site, fresh, member):
    with manual_host(site, fresh("far")) as host, ThreadPoolExecutor() as pool:
        agent = site.admin.script(fresh("maker"), "unused", host=host.name, permissions=["shell"])["handle"]
        room = Room(site, site.admin.channel(fresh("lab"), [agent])["name"], member)
        site.admin.say(room.name, "Go.")
        host.turn(agent).reply("Done.")
        answer = pool.submit(room.download, "a.txt")
        host.answer("workspace.read", size=5, version="1", data=b64encode(b"abc").decode())
        assert answer.result().status_code == 503
    eventually(lambda: f"'{host.name}' is offline" in site.admin.http.get(f"{room.path}/files").text)


def test_attached_files_are_paged_newest_first_with_those_of_threads_and_without_redacted_ones(site, unused, member):
    room = unused
    messages = [room.attach(f"file-{number}.csv", b"a;b\n1;2") for number in range(ATTACHED_PER_PAGE + 1)]
    thread = Room(site, site.admin.post(f"{room.path}/threads", text="@root a thread")["name"], member)
    reply = thread.attach("in-thread.txt")
    site.admin.post(f"{room.path}/messages/{messages[-1]['id']}/redact")
    site.admin.http.post(f"{room.path}/attachments", params={"name": "unsent.txt"}, content=b"x")

    first = room.fragment("attached")
    older = room.fragment("attached", before=re.search(r'data-before="(\d+)"', first)[1])
    expected = ["in-thread.txt", *(f"file-{number}.csv" for number in reversed(range(ATTACHED_PER_PAGE)))]
    assert re.findall("<bdi>(.*?)</bdi>", first + older) == expected
    assert f'href="{thread.path}?at={reply["seq"]}"' in first and "Older" not in older
    assert re.findall("<bdi>(.*?)</bdi>", thread.fragment("attached")) == ["in-thread.txt"]
    assert cells(room.fragment(f"attachments/{messages[0]['attachments'][0]['id']}/preview")) == ["a", "b", "1", "2"]


def test_a_member_sees_a_crews_changes_only_while_asked_to_approve_their_publishing(site, host, fresh, join, tmp_path):
    api, approver, other, source = site.admin, join(), join(), str(Origin(tmp_path).path)
    app, lib = (api.post("/projects", name=fresh(stem), source=source)["name"] for stem in ("app", "lib"))
    able = {"host": host.name, "permissions": ["shell", "publish"], "approvers": [approver.handle]}
    sam, coder = (api.script(fresh(stem), "unused", **able)["handle"] for stem in ("sam", "coder"))
    settings = {"mode": "secretary", "secretary": sam, "members": [approver.handle, other.handle]}
    name = api.channel(fresh("office"), [sam, coder], projects=[app, lib], **settings)["name"]
    api.say(name, "Go.")
    host.turn(sam).call("dispatch", agents=[coder], instruction="Fix it.")
    turn, ui = host.turn(coder), f"/ui/channels/{name}"
    turn.setup(app, "installing", "the crew's code")

    def changes(reader):
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(reader.http.get, f"{ui}/changes/{app}")
            asked = host.answer("workspace.changes", branches=[branch(file_change("a.py", "new"))])
        html = answer.result().json()["html"]
        return asked["only_publishable"], unescape(re.search(r'data-load="([^"]+)"', html)[1])

    def has_tab(reader):
        return 'href="#changes"' in reader.http.get(f"/channels/{name}").text

    assert "crew's code" in str(api.get(f"/channels/{name}/workspace"))
    assert "crew's code" not in other.http.get(f"/api/v1/channels/{name}/workspace").text
    assert not has_tab(approver) and approver.http.get(f"{ui}/changes/{app}").status_code == 403
    card = turn.ask_to_publish(request_to_publish("Fix it").model_copy(update={"project": app}))
    only_publishable, lines = changes(approver)
    assert only_publishable and has_tab(approver) and "new" in approver.http.get(f"{ui}/{lines}").text
    assert [approver.http.get(f"{ui}/{path}").status_code for path in (f"changes/{lib}", "files")] == [403, 403]
    assert not has_tab(other) and other.http.get(f"{ui}/{lines}").status_code == 403
    decision = {"json": {"decision": "decline"}, "headers": {"X-CSRF-Token": approver.csrf()}}
    assert approver.http.post(f"/api/v1/approvals/{card}", **decision).is_success
    assert approver.http.get(f"{ui}/{lines}").status_code == 403
    api.patch(f"/channels/{name}", backstage="members")
    assert changes(other) == (False, lines)
