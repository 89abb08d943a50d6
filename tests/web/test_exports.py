import csv
import io
import json
import re
import socket

import pytest
from markdown_it import MarkdownIt

TEXTS = [
    "=1+1",
    "@nobody größe, 日本語\u2028and; more",
    "0012",
    "'quoted'",
    "````\n\n## root\n<script>alert(1)</script> <!-- ![x](http://example.invalid/x.png)",
    "**bold**",
]


@pytest.fixture(scope="session")
def conversation(site):
    site.admin.channel("exported", [])
    upload = site.admin.http.post("/channels/exported/attachments", params={"name": "=[a](b) *c*.txt"}, content=b"x")
    for text in TEXTS:
        site.admin.say("exported", text, attachments=[upload.json()["id"]] if text == "0012" else [])
    return lambda format: site.admin.http.get("/channels/exported/export", params={"format": format})


def test_jsonl_has_one_message_on_each_line(conversation, site):
    answer = conversation("jsonl")
    assert [json.loads(line) for line in answer.text.splitlines()] == site.admin.items("/channels/exported/messages")
    assert re.fullmatch(r'attachment; filename="exported-[\d-]{10}\.jsonl"', answer.headers["Content-Disposition"])


def test_a_spreadsheet_gets_no_formula_and_no_number_in_place_of_text(conversation):
    rows = list(csv.DictReader(io.StringIO(conversation("csv").content.decode("utf-8-sig"), newline="")))
    assert [row["text"] for row in rows] == [*(f"'{text}" for text in TEXTS[:4]), *TEXTS[4:]]
    assert rows[2]["attachments"] == "'=[a](b) *c*.txt"


def test_no_message_changes_the_structure_of_the_markdown(conversation):
    tokens = MarkdownIt().parse(conversation("md").text)
    assert [token.content for token in tokens if token.type == "fence"] == [f"{text}\n" for text in TEXTS]
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h1", *["h2"] * len(TEXTS)]
    assert {child.type for token in tokens for child in token.children or ()} == {"text"}


def test_the_html_file_runs_and_loads_nothing(conversation):
    html = conversation("html").text
    assert "&lt;script&gt;alert(1)" in html and "<strong>bold</strong>" in html and html.endswith("</html>\n")
    assert not re.search(r"<(script|link|img|!--)|url\(", html)


def test_the_command_replaces_a_file_only_with_a_whole_export(conversation, site, tmp_path):
    file, variables = tmp_path / "talk.CSV", {"ORCHESTRA_URL": site.url, "ORCHESTRA_TOKEN": site.admin.token}
    assert site.run("export", "#Exported", "-o", file, **variables).returncode == 0
    assert "no channel named" in site.run("export", "nowhere", "-o", file, **variables).stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [conversation("csv").content]


def test_an_export_is_audited_and_breaks_off_when_its_reader_is_removed(site, fresh):
    handle, name = fresh("reader"), fresh("long")
    reader = site.human(handle)
    site.admin.channel(name, [], members=[handle])
    # More than the sockets between the two can hold.
    for _ in range(30):
        site.admin.say(name, "\U000e0100" * 100_000)
    assert reader.http.head(f"/channels/{name}/export").status_code == 200
    with socket.socket() as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        line.settimeout(60)
        line.connect(("127.0.0.1", int(site.url.rpartition(":")[2])))
        headers = f"Host: localhost\r\nConnection: close\r\nAuthorization: Bearer {reader.token}"
        line.sendall(f"GET /api/v1/channels/{name}/export HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert line.recv(12) == b"HTTP/1.1 200"
        site.admin.patch(f"/channels/{name}", members=[])
        rest = b"".join(iter(lambda: line.recv(1 << 20), b""))
    assert rest.count(b'"author_kind"') < 30 and not rest.endswith(b"\r\n0\r\n\r\n")
    [entry] = [each for each in site.admin.items("/audit") if each["actor"] == handle and each["channel"] == name]
    assert (entry["what"], entry["detail"]) == ("channel.exported", {"format": "jsonl", "lanes": ["front"]})


def test_every_format_names_a_thread_and_the_review_pages_show_its_title(site, join):
    site.admin.channel("threaded", [], members=[(reader := join()).handle])
    name = site.admin.post("/channels/threaded/threads", text="<b>Fix</b> the *login*")["name"]
    site.admin.say(name, "A kestrel did it.")
    site.admin.say("threaded", "Later.")

    def exported(format):
        return site.admin.http.get("/channels/threaded/export", params={"format": format}).content.decode("utf-8-sig")

    for rows in (map(json.loads, exported("jsonl").splitlines()), csv.DictReader(io.StringIO(exported("csv")))):
        assert [row["channel"] for row in rows] == ["threaded", "threaded", name]
    title = "&lt;b&gt;Fix&lt;/b&gt; the *login*"
    assert re.search(f"<h1>Thread {name}: {re.escape(title)}</h1>.*kestrel", MarkdownIt().render(exported("md")), re.S)
    assert f'href="#thread-{name}"' in exported("html") and f'id="thread-{name}"' in exported("html")
    assert f"<bdi>{title}</bdi></h2>" in exported("html")
    for address in ("/search?q=kestrel&channel=threaded", "/transcripts?channel=threaded"):
        page = reader.http.get(address).text
        assert f"#threaded \u203a <bdi>{title}</bdi>" in page and f'href="/channels/{name}?at=' in page
        assert f'<option value="{name}"' not in page
