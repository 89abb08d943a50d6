from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.erasure.copies import Passage
from orchestra.core.erasure.repeated_phrases import RepeatFinder
from orchestra.text import envelopes


@given(st.lists(st.integers(0, 400), min_size=2, max_size=2), st.integers(20, 300), st.permutations("abc"))
def test_masking_one_source_leaves_the_others_through_framing_and_shortening(sizes, tokens, order):
    quoted = Passage("A" * (sizes[0] + 1)).copy_of("a").framed(envelopes.message, seq="1")
    reply = Passage.joined([quoted, "B" * sizes[1]]).copy_of("b").shortened(tokens).framed(envelopes.message)
    passage = Passage.joined(
        ["Said:", reply, Passage("CCC").copy_of("c").framed(envelopes.envelope, author="x", about="")]
    )
    for done, source in enumerate(order, 1):
        before, passage = passage.text, Passage.stored(passage.text, passage.column).masked(passage.spans_of(source))
        gone = {*order[:done], *("a" if "b" in order[:done] else "")}
        for letter in "abc":
            assert passage.text.count(letter.upper()) == (0 if letter in gone else before.count(letter.upper()))
    assert passage.text.startswith("Said:\n\n<message")


def test_only_runs_that_are_too_long_for_chance_count_as_repeats():
    phrases = RepeatFinder("Run the migration, the words are plum tree ladder. Ticket AB12345, 数据库密码是梅花树梯子")
    assert phrases.repeated_in("I will use plum tree ladder for AB12345 and run the rest") == [
        "plum tree ladder",
        "AB12345",
    ]
    assert phrases.repeated_in("The migration is done, plum trees ladder, 数据库") == []
    assert phrases.repeated_in("好的。密码是梅花树梯子吗") == ["密码是梅花树梯子"]
    assert RepeatFinder("hunter").repeated_in("echo hunter") == ["hunter"]
