"""Links that name a file: which are found, which hand the file over, and how each is shown."""

import pytest

from orchestra.core import limits
from orchestra.core.messages.file_links import FileLink, hands_over
from orchestra.core.messages.markdown import file_links_in
from orchestra.core.messages.mentions import names_in
from orchestra.text.markdown import render_markdown


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("![Sales](chart.png)", "chart.png"),
        ("See![](chart.png)", "chart.png"),
        ("[it](./out/a b.pdf)", "./out/a b.pdf"),
        ("[it](<out/a b.pdf>)", "out/a b.pdf"),
        ('[it](a.pdf "The report")', "a.pdf"),
        ("[it](out/r%C3%A9sum%C3%A9%201.pdf#page=2)", "out/résumé 1.pdf"),
        ("[it](report (final).docx)", "report (final).docx"),
        ("[it](/workspace/a.csv)", "/workspace/a.csv"),
        ("[it](/data/workspaces/room/a.csv)", "/data/workspaces/room/a.csv"),
        ("[it](sandbox:/mnt/data/a.csv)", "/mnt/data/a.csv"),
        ("[it](sandbox:a.csv)", "a.csv"),
        ("[it](file:///workspace/a.csv)", "/workspace/a.csv"),
        ("[it](FILE://localhost/workspace/a.csv)", "/workspace/a.csv"),
        ("[it](attachment://a.csv)", "a.csv"),
        (r"[it](my\_file.csv)", "my_file.csv"),
        ("[`a[0].7z`](a.7z?raw=true)", "a.7z"),
        ("[Makefile](Makefile)", "Makefile"),
        ("[app.py](app.py:12)", "app.py"),
        ("[app.py](src/app.py#L12-L20)", "src/app.py"),
        ("请看[图表](图表.png)。", "图表.png"),
        ("| a |\r\n|---|\r\n| **[it](a.csv)** |", "a.csv"),
        ("[![small](a.png)](a.png) and [again](a.png)", "a.png"),
    ],
)
def test_a_link_names_its_file_as_models_write_it(text, path):
    assert [link.paths[0] for link in file_links_in(text)] == [path]


@pytest.mark.parametrize(
    "text",
    [
        "`![a](a.png)`",
        "```md\n![a](a.png)\n```",
        "    [a](a.csv)",
        r"\[a](a.csv)",
        "handlers[0](event.target) and grid[1][2](a.b)",
        "[a](https://example.com/a.png) ![a](//example.com/a.png) [a](www.example.com) [a](mailto:a@example.com)",
        "[a](data:image/png;base64,a.b) [a](javascript:a.b) [a](#top)",
        "[a](/channels/room.3) [a](/admin/agents) [a](/api/v1/openapi.json)",
        "[1](see p. 3) [2](1.5) [a]()",
    ],
)
def test_code_and_other_links_name_no_file(text):
    assert file_links_in(text) == []


def test_only_so_many_links_are_followed():
    assert len(file_links_in(" ".join(f"[a]({number}.csv)" for number in range(200)))) == limits.FILE_LINKS


@pytest.mark.parametrize(
    ("text", "is_in_project", "expected"),
    [
        ("[a](clean.py)", False, True),
        ("[a](clean.py:3)", False, False),
        ("[a](.env)", False, False),
        ("[a](.ssh/key.pem)", False, False),
        ("[a](_attachments/1-a.csv)", False, True),
        ("[a](app/src/main.py)", True, False),
        ("[a](app/logo.svg)", True, False),
        ("![a](app/logo.svg)", True, True),
        ("[a](app/out/Report.PDF)", True, True),
    ],
)
def test_a_link_hands_over_a_deliverable_and_only_refers_to_source_code(text, is_in_project, expected):
    [link] = file_links_in(text)
    assert hands_over(link, link.paths[0].split("/"), is_in_project=is_in_project) == expected


def test_a_name_may_really_hold_a_percent_sign_or_a_hash():
    assert {"100%25 #1.csv", "100% #1.csv"} <= set(FileLink("100%25 #1.csv").paths)


def test_a_link_to_an_attached_file_leads_to_it():
    html = render_markdown(
        "[The **report**](a b.pdf), ![](out/c.png)", (), {"a b.pdf": "/api/1", "out/c.png": "/api/2"}
    )
    rest = 'target="_blank" rel="noopener noreferrer nofollow"'
    assert (
        html == f'<p><a href="/api/1" {rest}>The <strong>report</strong></a>, <a href="/api/2" {rest}>c.png</a></p>\n'
    )


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("[app.py:12](/workspace/app/src/app.py:12)", "<code>app/src/app.py:12</code>"),
        ("[Download](sandbox:/mnt/data/a.pdf)", "Download (<code>/mnt/data/a.pdf</code>)"),
        ("![](%3Cb%3E.png)", "<code>&lt;b&gt;.png</code>"),
    ],
)
def test_any_other_file_is_shown_by_its_path_and_leads_nowhere(text, html):
    assert render_markdown(text, ()) == f"<p>{html}</p>\n"


def test_a_mention_counts_in_a_label_and_not_in_a_path():
    text = "[for @ada](node_modules/@bob/a.js)"
    assert names_in(text) == ["ada"]
    assert render_markdown(text, ("ada", "bob")).count('class="mention"') == 1


@pytest.mark.parametrize("folder", ["workspace", "sandbox:/mnt/data", "sandbox:///mnt/data"])
def test_a_folder_that_models_make_up_is_last_taken_for_the_workspace(folder):
    assert FileLink(f"{folder}/out/a%20b.csv").paths[-2:] == ["./out/a b.csv", "./out/a%20b.csv"]
    assert FileLink("/tmp/a.csv").paths == ["/tmp/a.csv"]
