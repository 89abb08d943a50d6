"""A reply that is rendered as it grows looks as it would if rendered whole."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestra.text import streaming_markdown
from orchestra.text.markdown import render_markdown
from orchestra.text.streaming_markdown import RenderedDraft, append_words, render_draft

NAMES = frozenset({"ada"})
LINES = [
    "Hi @ada",
    "",
    "",
    "",
    "- one",
    "1. two",
    "    code",
    "  more",
    "```",
    "> quote",
    "# Title",
    "|a|",
    "|-|",
    "===",
    "$$",
    "$$",
]


PIECES = [
    *["word", "a b", " ", " ", " ", "  ", "\n", "\n\n", "é", "你好。", "😀", "\u00a0", "\u2028", "\ufeff", "\t", "\0"],
    *[",", ".", ";", ":", "!", "?", "'", '"', "-", "1", "1. ", "- ", "> ", "# ", " #", "    ", "=", "|", "|a|\n|-|\n"],
    *["*", "**", "_", "~~", "`", "```", "$", "$$", "\\", "\\(", "\\)", "&", "&amp", "<", ">", "<b>", "@", "＠", "@ada"],
    *[
        "[",
        "]",
        "[ ] ",
        "(",
        ")",
        "[a](",
        "[a](/b ",
        "[a](b.py",
        "http://a.example",
        "http",
        "//",
        "mailto:a@b.example",
    ],
]


def grown(draft, text, names=NAMES):
    return append_words(draft, text, names) or render_draft(draft, text, names)


def assert_every_prefix_is_right(text):
    draft = RenderedDraft()
    for end in range(len(text) + 1):
        draft = grown(draft, text[:end])
        assert "".join(draft.blocks) == render_markdown(text[:end], NAMES)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(LINES), min_size=6, max_size=14), st.sampled_from(["\n", "\n\n", "\r\n"]))
@example(["$$", "a", "# b", "$$", "c"], "\n\n")
def test_every_prefix_looks_as_it_would_alone(lines, between):
    assert_every_prefix_is_right(between.join(lines))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=4, max_size=16).map("".join))
@example('[a](/b "one two") and <script>alert(1)</script> @ada @adam $a b$ 1')
@example("foo\n``` foo bar\nfoo baz")
@example("> - [ ] one two  three\nlazy line")
def test_words_that_are_appended_look_as_the_parser_would_make_them(text):
    assert_every_prefix_is_right(text)


def test_a_paragraph_that_grows_too_long_for_links_loses_them_as_it_would_alone():
    start = "See http://a.example and more"
    draft = grown(RenderedDraft(), start)
    assert "<a " in draft.blocks[-1]
    assert grown(draft, long := start + " word" * 700).blocks == (render_markdown(long, NAMES),)


@pytest.fixture
def parsed(monkeypatch):
    texts = []
    monkeypatch.setattr(
        streaming_markdown, "render_markdown", lambda text, names: texts.append(text) or render_markdown(text, names)
    )
    return texts


def test_a_settled_block_is_rendered_once_unless_the_text_or_the_names_change(parsed):
    draft = grown(grown(RenderedDraft(), "First.\n\nSec"), "First.\n\nSec*")
    assert draft.blocks == ("<p>First.</p>\n", "<p>Sec*</p>\n")
    draft = grown(draft, "First.\n\nSec*", frozenset())
    assert grown(draft, "Again", frozenset()).blocks == ("<p>Again</p>\n",)
    assert parsed == ["First.\n\n", "Sec", "Sec*", "First.\n\n", "Sec*", "Again"]


@pytest.mark.parametrize("start", ["So", "**Note** so", "- one\n  - so", "> so", "## So", "你好"])
def test_plain_words_are_not_parsed(parsed, start):
    draft, text = RenderedDraft(), start + ', it\'s "plain" — 100 words or so. 好。' * 10
    for end in range(len(start), len(text) + 1):
        draft = grown(draft, text[:end])
    assert parsed == [start]
    assert draft.blocks == (render_markdown(text, NAMES),)
