import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.core.erasure.occurrences import Occurrences
from orchestra.core.text.sizes import one_line, shorten
from orchestra.text import envelopes

WAYS = [
    lambda text: text,
    lambda text: shorten(text, 60),
    lambda text: one_line(f"completed dispatch to a: {text}", 120),
    lambda text: json.dumps({"instruction": text}),
    lambda text: one_line(json.dumps({"instruction": text}, ensure_ascii=False), 150),
    lambda text: envelopes.envelope("A report.", author="a", about=f"dispatch: {text}"),
    lambda text: envelopes.message(shorten(f"In reply to something else.\n\n{text}\n\n[Attachment 1]", 90)),
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from([" ", "\n", "\n\n", '"', "\\", "<", "é", "密", "…", "  "]), min_size=60, max_size=90))
def test_no_way_in_which_orchestra_copies_a_text_leaves_any_of_it(separators):
    text = "".join(f"ZZ{number}ZZ{between}" for number, between in enumerate(separators))
    for copied in WAYS:
        masked = Occurrences([text]).masked(f"Before. {copied(text)} After.")
        assert "Z" not in masked
        assert masked.startswith("Before. ")
        assert masked.endswith(" After.")


@pytest.mark.parametrize("spelled", [str, lambda text: text.replace("\n", "\r\n"), lambda text: quote(text, safe="")])
def test_a_text_is_found_with_other_line_ends_and_in_an_address(spelled):
    assert Occurrences(["p@ss\nwörd"]).masked(f"<{spelled('p@ss' + chr(10) + 'wörd')}>") == "<[redacted]>"


def test_a_text_too_short_to_mean_anything_and_a_part_of_the_mask_are_never_found():
    assert Occurrences(["yes", " ", "acted"]).masked("yes, it acted: [redacted]") == "yes, it [redacted]: [redacted]"


def test_arguments_stay_valid_json_whatever_is_erased():
    masked = Occurrences(['", "', "123456"]).masked_json(json.dumps({"a": "x", "pin": 123456, "say": 'x", "y'}))
    assert json.loads(masked) == {"a": "x", "pin": "[redacted]", "say": "x[redacted]y"}


def test_a_file_keeps_its_size_and_its_chunks_theirs_also_in_utf_16():
    assert Occurrences(["secret"]).overwritten([b"a sec", b"ret b"]) == [b"a ***", b"*** b"]
    assert Occurrences(["secret"]).overwritten(["a secret".encode("utf-16")]) == ["a ******".encode("utf-16")]


def test_a_text_that_only_starts_the_same_is_left():
    assert Occurrences(["Please run the tests"]).masked("Please run the linter") == "Please run the linter"


def test_a_copy_is_found_inside_a_false_start():
    assert Occurrences(["na na na na na hey"]).masked("na na na na na na hey") == "na [redacted]"
