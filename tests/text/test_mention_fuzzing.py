"""Texts made of every piece that the mention grammar or Markdown gives a meaning."""

import cProfile
import re
import unicodedata
from html import unescape

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestra.core.messages.mentions import names_in, resolve
from orchestra.text.markdown import render_markdown

KNOWN = ("ada", "bo", "a_b", "a-", "www", "k")
PIECES = [
    *(f"@{handle}" for handle in KNOWN * 3),
    *(
        "@",
        "＠",
        "@ADA",
        "＠\uff41\uff44\uff41",
        "ada",
        "&#64;",
        "&commat;",
        "&#97;",
        "&amp;",
        "\\",
        "\\@",
        "\\_",
        "\\-",
    ),
    *(
        "*",
        "**",
        "_",
        "__",
        "~~",
        "`",
        "``",
        "```",
        "~~~",
        "[",
        "]",
        "](",
        "(",
        ")",
        "![",
        "<",
        ">",
        '"',
        "|",
        "\n|-|\n",
    ),
    *(" ", "    ", "\t", "\n", "\n\n", "\r", "# ", "> ", "- ", "1. ", "[ ] ", "---", "-", "--", ".", ":", "/", "1"),
    *("https://", "www.", "mailto:", "x.com", ".com/", "localhost", ":80", "\0", "é", "\u0301", "日", "。", "\u200b"),
    *("$", "$$", "\\(", "\\)", "\\[", "\\]", "\\begin{a}", "\\end{a}", "C:\\", ">="),
    *("\u017f", "\u212a", "\u0130", "\u0131", "\xa0", "\u2028", "😀"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)
SHORT_AND_LONG = pytest.mark.parametrize("times", [1, pytest.param(100, marks=pytest.mark.thorough)])


def routed(text):
    return {resolve(name, KNOWN) for name in names_in(text)} & set(KNOWN)


def drawn(text):
    marked = re.findall(r'<span class="mention">(.*?)</span>', render_markdown(text, KNOWN), re.DOTALL)
    return {unicodedata.normalize("NFKC", unescape(each)).lower().removeprefix("@") for each in marked}


def calls_to_read(text):
    """Unlike time, it is the same on every machine."""
    profile = cProfile.Profile()
    profile.runcall(names_in, text)
    return sum(entry.callcount for entry in profile.getstats())


@SHORT_AND_LONG
def test_exactly_those_who_are_woken_are_highlighted(times):
    @settings(max_examples=400 * times)
    @given(TEXTS)
    @example("\\＠ada")
    @example("ask @a\\_b or @&#97;da, @bo")
    def run(text):
        assert drawn(text) == routed(text)

    run()


@SHORT_AND_LONG
def test_the_work_of_reading_a_text_grows_no_faster_than_the_text(times):
    @settings(max_examples=15 * times)
    @given(TEXTS, st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join))
    @example("", "[")
    @example("", "*a")
    def run(opening, piece):
        short, long = (calls_to_read(f"@ada *{opening}{piece * repeats}") for repeats in (150, 600))
        assert long < 6 * short

    run()
