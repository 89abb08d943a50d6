"""What an approval shows is what would run."""

import html
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.web.filters import gist, named
from orchestra.web.hidden_characters import lines


def as_read(drawn):
    spelled = re.sub(r'<span class="unseen">U\+(\w+)</span>', lambda code: chr(int(code[1], 16)), drawn)
    return html.unescape(re.sub(r'<span class="[\w ]+">|</span>', "", spelled))


@given(st.text(st.characters() | st.sampled_from(" \t\n<&\"'")), st.booleans())
def test_every_character_is_drawn_once_and_in_order(text, is_diff):
    assert as_read(str(lines(text, is_diff=is_diff))) == text.removesuffix("\n") + "\n"


@pytest.mark.parametrize("hidden", "\0\r\b\x1b\x7f\x85\xa0\xad\u200b\u2028\u202e\u2066\u2800\u3164\ufe0f\U000e0041")
def test_a_character_that_cannot_be_seen_is_drawn_as_its_code(hidden):
    drawn = lines(f"a{hidden}b")
    assert hidden not in drawn
    assert f'<span class="unseen">U+{ord(hidden):04X}</span>' in drawn


def test_a_look_alike_a_pile_of_accents_and_a_trailing_space_are_marked():
    assert '<span class="foreign">\u0430</span>' in lines("ex\u0430mple.org")
    assert lines("e" + "\u0301" * 9).count("U+0301") == 7
    assert '\\<span class="trailing"> </span>' in lines("echo \\ \nrm x")


def test_only_a_diff_is_coloured():
    assert re.findall(r'"line (\w*)"', lines("@@\n-a\n+b\n c", is_diff=True)) == ["hunk", "deleted", "inserted", ""]
    assert "deleted" not in lines("-a")


@pytest.mark.parametrize("arguments", ["{broken", "[1]", "[" * 5000, "plain words"])
def test_arguments_that_are_no_json_object_are_shown_as_they_came(arguments):
    assert named(arguments) == {"arguments": arguments}
    assert gist(arguments) == arguments[:200]
