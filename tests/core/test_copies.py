import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.core.copies import Copies
from orchestra.core.sizes import one_line, shorten
from orchestra.text import frames

WAYS = [
    lambda text: text,
    lambda text: shorten(text, 60),
    lambda text: one_line(f"completed dispatch to a: {text}", 120),
    lambda text: json.dumps({"instruction": text}),
    lambda text: one_line(json.dumps({"instruction": text}, ensure_ascii=False), 150),
    lambda text: frames.envelope("A report.", author="a", about=f"dispatch: {text}"),
    lambda text: frames.message(shorten(f"In reply to something else.\n\n{text}\n\n[Attachment 1]", 90)),
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from([" ", "\n", "\n\n", '"', "\\", "<", "é", "密", "…", "  "]), min_size=60, max_size=90))
def test_no_way_in_which_orchestra_copies_a_text_leaves_any_of_it(separators):
    text = "".join(f"ZZ{number}ZZ{between}" for number, between in enumerate(separators))
    for copied in WAYS:
        masked = Copies([text]).masked(f"Before. {copied(text)} After.")
        assert "Z" not in masked
        assert masked.startswith("Before. ")
        assert masked.endswith(" After.")


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (frames.message("yes"), frames.message("[redacted]")),
        ('{"agents": ["a"], "instruction": "yes"}', '{"agents": ["a"], "instruction": "[redacted]"}'),
        (" yes\n", "[redacted]"),
        (frames.message("He said yes, with his eyes."), None),
        ('{"yes": 1}', None),
    ],
)
def test_a_short_text_counts_only_where_it_stands_alone(text, masked):
    assert Copies(["yes"]).masked(text) == (masked or text)


def test_a_text_that_only_starts_the_same_is_left():
    assert Copies(["Please run the tests"]).masked("Please run the linter") == "Please run the linter"


def test_a_copy_is_found_inside_a_false_start():
    assert Copies(["na na na na na hey"]).masked("na na na na na na hey") == "na [redacted]"


@pytest.mark.parametrize("copied", WAYS)
def test_a_longer_text_that_is_spared_keeps_its_copies_and_shields_no_other(copied):
    longer = "Please run the tests again. " + "Then go on. " * 60
    copies = Copies(["Please run the tests"], [longer])
    assert copies.masked(text := copied(longer)) == text
    assert "Please" not in copies.masked(copied("Please run the tests"))
