"""What becomes of a page's HTML."""

import json

import pytest

from orchestra.host.documents.errors import Unreadable
from orchestra.host.documents.formats import web_page

WORDS = "word " * 100


def read(html, charset=""):
    facts = json.dumps({"url": "https://site.example/docs/page", "charset": charset})
    return web_page.read(f"{facts}\n".encode() + (html.encode() if isinstance(html, str) else html))


def test_headings_tables_and_code_are_kept_and_scripts_and_styles_are_not():
    text = read(
        f"""<title> The\n guide </title><style>p {{}}</style><h2>Set max_size</h2><script>hidden()</script>
        <table><tr><th>Town<th>Area<tr><td>Leeds<td>551 km<sup>2</sup></table><svg><title>icon</title></svg>
        <pre><code class="language-py">if a &lt; b:\n    go()</code></pre><p>{WORDS}"""
    )
    table, code = "| Town | Area |\n| --- | --- |\n| Leeds | 551 km^2^ |", "```py\nif a < b:\n    go()\n```"
    assert text == f"Title: The guide\n\n## Set max_size\n\n{table}\n\n{code}\n\n{WORDS.strip()}"


def test_a_cell_that_spans_rows_does_not_move_the_cells_beside_it():
    text = read('<table><tr><th>Town<th>Year<tr><td rowspan=2 class="wide">Leeds<td>2029<tr><td>2030</table>')
    assert 'rowspan="2"' in text or "|  | 2030 |" in text
    assert "wide" not in text


def test_links_are_absolute_and_those_that_lead_nowhere_are_words():
    text = read(
        """<base href="/v2/"><a href="a?b=1">one</a> <a href="#top">two</a> <a href="javascript:go()">three</a>
        <a href="http://[">four</a> <img src="//cdn.example/c.png" alt="chart"> <img src="pixel.gif">
        <img src="data:image/png;base64,AAAA" alt="logo">"""
    )
    assert text.startswith("[one](https://site.example/v2/a?b=1) two three [four]")
    assert "![chart](https://cdn.example/c.png)" in text
    assert ("logo" in text, "AAAA" in text, "pixel" in text) == (True, False, False)


def test_the_main_part_comes_first_and_nothing_is_lost():
    text = read("<nav>Home</nav><main>Soup</main><footer>Closed on Sundays</footer>")
    assert text == "Soup\n\n[The rest of the page:]\n\nHome\n\nClosed on Sundays"


@pytest.mark.parametrize(
    ("html", "charset"),
    [
        ("<p>85 €".encode(), ""),
        ("<p>85 €".encode(), "nonsense"),
        ("<p>85 €".encode("utf-16"), "utf-8"),
        ("<meta charset=utf-8><p>85 €".encode("cp1252"), "iso-8859-1"),
        ('<meta http-equiv=content-type content="text/html; charset=ISO-8859-15"><p>85 €'.encode("iso8859-15"), ""),
    ],
)
def test_the_byte_order_mark_then_the_header_then_the_meta_tag_names_the_encoding(html, charset):
    assert read(html, charset) == "85 €"


def test_an_undeclared_encoding_is_not_guessed():
    text = read("<p>Москва".encode("cp1251"))
    assert "give `encoding`" in text and text.endswith("\ufffd" * 6)


def test_a_page_that_needs_javascript_says_so():
    with pytest.raises(Unreadable, match="JavaScript"):
        read('<body><noscript>Turn it on.</noscript><div id="root"></div><script src="app.js"></script>')
    assert "may show more once its JavaScript runs" in read("<p>Loading…<script></script>")
    assert read(f"<noscript>{WORDS}</noscript><script></script>") == WORDS.strip()


def test_a_page_that_only_forwards_names_the_address():
    assert "leads on to https://site.example/new" in read('<meta http-equiv="refresh" content="0; url=/new"><script>')


@pytest.mark.parametrize("head", ['<base href="http://[x">', '<meta http-equiv=refresh content="0;url=http://[x">'])
def test_an_invalid_address_in_the_head_does_not_lose_the_page(head):
    assert "Opens at noon" in read(f"{head}<p>Opens at noon")


@pytest.mark.parametrize("html", ["<frameset><frame src=/menu.pdf>", "<script></script><iframe src=/menu.pdf>"])
def test_a_page_that_is_only_a_frame_names_what_that_shows(html):
    assert "/menu.pdf]" in read(html)


def test_a_trackers_frame_does_not_hide_that_a_page_needs_javascript():
    with pytest.raises(Unreadable, match="JavaScript"):
        read("<body><script></script><noscript><iframe src=/tracker></iframe></noscript>")
