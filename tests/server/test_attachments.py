"""Files from their upload to a download, a model and a workspace, through a real server and host."""

import json
import random
import socket
from base64 import b64decode
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from orchestra.core import limits
from support.agent_session import require_sandbox
from support.fakes import provider_formats as formats
from support.installation import Installation
from support.samples.images import image, opened


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with closing(Installation(tmp_path_factory.mktemp("site")).start()) as site:
        site.ada, site.bob, site.eve = site.human("ada", admin=True), site.human("bob"), site.human("eve")
        site.ada.channel("room", [], members=["bob"])
        yield site
        assert "Traceback" not in site.log


def upload(client, name, data, channel="room"):
    return client.http.post(f"/channels/{channel}/attachments", params={"name": name}, content=data)


def download(client, file, **options):
    return client.http.get(f"/channels/room/attachments/{file['id']}", **options)


def test_a_file_of_the_largest_size_comes_back_whole_and_only_to_members_once_it_is_sent(site):
    data = random.Random(1).randbytes(limits.ATTACHMENT_BYTES)
    file = upload(site.ada, "C:\\Users\\ada\\résumé 1.zip", data).json()
    assert file == {
        "id": file["id"],
        "name": "résumé 1.zip",
        "media_type": "application/zip",
        "size": limits.ATTACHMENT_BYTES,
    }
    assert download(site.bob, file).status_code == 404
    assert site.ada.say("room", "", attachments=[file["id"]])["attachments"] == [file]
    got = download(site.bob, file)
    assert got.content == data
    assert got.headers["Content-Disposition"].endswith("filename*=UTF-8''r%C3%A9sum%C3%A9%201.zip")
    cached = {"If-None-Match": got.headers["ETag"]}
    assert download(site.bob, file, headers=cached).status_code == 304
    assert download(site.eve, file, headers=cached).status_code == 404
    assert upload(site.eve, "a.txt", b"a").status_code == 404


def test_a_file_past_the_limit_is_refused_before_it_is_sent_or_as_soon_as_it_passes(site):
    address = urlsplit(site.url)
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        connection.sendall(
            f"POST /api/v1/channels/room/attachments?name=a HTTP/1.1\r\nHost: {address.netloc}\r\n"
            f"Authorization: Bearer {site.ada.token}\r\nContent-Length: {limits.ATTACHMENT_BYTES + 1}\r\n\r\n".encode()
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    unannounced = upload(site.ada, "a", iter([bytes(limits.ATTACHMENT_BYTES), b"x"]))
    assert (unannounced.status_code, "25 MiB" in unannounced.json()["detail"]) == (413, True)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("page.html", b"<script>alert(1)</script>"),
        ("drawing.svg", b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>'),
        ("fake.gif", b"GIF89a<script>alert(1)</script>"),
        ('"; x=\r\nSet-Cookie: a=b.png', b""),
    ],
)
def test_whatever_is_not_a_real_image_can_only_be_saved(site, name, data):
    file = upload(site.ada, name, data).json()
    got = download(site.ada, file)
    assert (got.content, got.headers["Content-Type"]) == (data, "application/octet-stream")
    assert got.headers["Content-Disposition"].startswith("attachment;")
    assert got.headers["Content-Disposition"].count('"') == 2
    assert (got.headers["X-Content-Type-Options"], "sandbox" in got.headers["Content-Security-Policy"]) == (
        "nosniff",
        True,
    )
    assert download(site.ada, file, params={"preview": True}).status_code == 404


def test_an_image_is_known_by_its_bytes_and_an_unsent_one_can_be_withdrawn(site):
    file = upload(site.ada, "shot.html", data := image("WEBP", (3136, 200))).json()
    got = download(site.ada, file)
    assert (got.content, got.headers["Content-Type"]) == (data, "image/webp")
    assert opened(download(site.ada, file, params={"preview": True}).content).size == (1568, 100)
    site.ada.http.delete(f"/channels/room/attachments/{file['id']}").raise_for_status()
    assert download(site.ada, file).status_code == 404


def test_a_form_or_a_nameless_upload_is_told_what_to_send_and_openapi_says_so(site):
    form = site.ada.http.post("/channels/room/attachments?name=a", files={"file": b"a"})
    assert (form.status_code, "--data-binary" in form.json()["detail"]) == (422, True)
    assert upload(site.ada, " ../ ", b"a").status_code == 422
    described = site.ada.get("/openapi.json")["paths"]["/channels/{name}/attachments"]["post"]
    assert list(described["requestBody"]["content"]) == ["application/octet-stream"]


def test_files_sent_from_the_command_line_reach_the_model_and_its_workspace(site, model_endpoint):
    require_sandbox()
    runner = {"kind": "model", "model": "openai-compatible:m", "base_url": model_endpoint.url}
    site.ada.post("/agents", handle="seer", runner=runner, permissions=["shell"], approvals="auto")
    site.ada.channel("lab", ["seer"])
    cat = ("cat", "shell", json.dumps({"command": "cat $ORCHESTRA_CONTEXT/front.md"}))
    model_endpoint.will(formats.chat(calls=[cat]), formats.chat("Seen."))
    (site.folder / "shot.png").write_bytes(image(size=(2000, 1000)))
    (site.folder / "my data; $(x).csv").write_bytes(rows := b"a,b\n" * 300_000)
    access = {"ORCHESTRA_URL": site.url, "ORCHESTRA_TOKEN": site.ada.token}
    sent = site.run("send", "lab", "Look", "--attach", "shot.png", "--attach", "my data; $(x).csv", "--wait", **access)
    assert sent.stdout == "seer: Seen.\n", sent.stderr
    table = site.ada.items("/channels/lab/messages")[0]["attachments"][1]
    path = f"_attachments/{table['id']}-my_data_x_.csv"
    assert (site.data / "workspaces/lab" / path).read_bytes() == rows
    *words, shown = model_endpoint.requests[0].body["messages"][-1]["content"]
    assert f"/{path}" in json.dumps(words)
    assert opened(b64decode(shown["image_url"]["url"].partition(",")[2])).size == (1568, 784)
    transcript = model_endpoint.requests[1].body["messages"][-1]["content"]
    assert f"> [Attachment {table['id']}: my data; $(x).csv (" in transcript
