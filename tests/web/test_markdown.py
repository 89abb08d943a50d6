import re
from html import escape
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.messages.mentions import names_in, resolve
from orchestra.text.markdown import render_markdown

HANDLES = {"ada", "bob"}
HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "[x](javascript:alert(1))",
    "[x](JaVa&#x53;cript:alert(1))",
    "[x](data:text/html,x)",
    "<javascript:alert(1)>",
    '[x](https://example.com "a\\" onclick=\\"alert(1)")',
    "![x](https://example.com/pixel.png)",
    '```"><script>\n</code></pre><script>alert(1)</script>\n```',
    "```html\n<script>alert(1)</script>\n```",
    '<button data-post="stop" id="composer">',
    "| a |\n|:-:|\n| <style> |",
]
PIECES = [*"*_`~[]()<>|\\\n #-:\"'&", "```", "@ada", "@Bob", "＠ada", "@eve", "x", "https://a.example/", "&#64;", "> "]


def texts(*more):
    return st.lists(st.sampled_from([*PIECES, *more]), max_size=20).map("".join)


def assert_harmless(html):
    class Inspector(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert re.fullmatch(
                r"p|[bh]r|a|em|strong|s|code|pre|span|blockquote|[uo]l|li|h\d|t(able|head|body|[rhd])", tag
            )
            assert dict(attributes).keys() <= {"href", "title", "target", "rel", "class", "align", "start", "value"}
            scheme = re.match(r"\s*([a-z]+):", dict(attributes).get("href") or "", re.IGNORECASE)
            assert scheme is None or scheme[1].lower() in ("http", "https", "mailto")

    Inspector().feed(html)


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_markdown_makes_nothing_that_runs_or_loads(text):
    assert_harmless(render_markdown(text, HANDLES))


@given(texts(*HOSTILE))
def test_no_mixture_of_markup_makes_anything_that_runs_or_loads(text):
    assert_harmless(render_markdown(text, HANDLES))


@given(texts())
def test_a_name_is_highlighted_exactly_when_it_counts_as_a_mention(text):
    highlighted = re.findall(r'<span class="mention">.(\w+)</span>', render_markdown(text, HANDLES))
    assert {name.lower() for name in highlighted} == {resolve(name, HANDLES) for name in names_in(text)} & HANDLES


def test_html_is_shown_as_it_was_typed():
    assert render_markdown("<b>a & b</b>", HANDLES) == "<p>&lt;b&gt;a &amp; b&lt;/b&gt;</p>\n"


def test_an_address_becomes_a_link_that_tells_its_site_nothing_and_a_file_name_does_not():
    html = render_markdown("See https://example.com/a and setup.py", HANDLES)
    assert re.findall(r"<a [^>]*>", html) == [
        '<a href="https://example.com/a" target="_blank" rel="noopener noreferrer nofollow">'
    ]


def test_code_is_coloured_and_a_table_is_aligned_without_inline_style():
    html = render_markdown("```python\nreturn 'x'\n```\n\n| a |\n|--:|\n| 1 |", HANDLES)
    assert '<span class="keyword">return</span>' in html
    assert '<td align="right">1</td>' in html


def test_only_the_items_of_a_list_have_boxes():
    html = render_markdown("- [ ] @ada\n- [X] **b**\n- `[x] c`\n\n[ ] d", HANDLES)
    assert re.sub(r"<.*?>", "", html).split() == ["☐", "@ada", "☑", "b", "[x]", "c", "[", "]", "d"]


def test_a_text_that_would_make_a_huge_page_is_shown_as_typed():
    text = "|a" * 100 + "|\n" + "|-" * 100 + "|\n" + "|<b>\n" * 500
    html = render_markdown(text, HANDLES)
    assert html.strip().removeprefix("<p>").removesuffix("</p>").split("<br>\n") == escape(text).splitlines()
