from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.search.query_parser import marked, parse, snippet
from orchestra.core.search.terms import runs


def shown(pieces):
    return "".join(f"[{text}]" if is_marked else text for text, is_marked in pieces)


def test_matches_are_marked_as_they_were_written():
    text = "Die GRÖSSE von getUserById in src/app.py, 日本語 👍🏽"
    assert (
        shown(marked(text, parse("größe user app.py 本語 👍")))
        == "Die [GRÖSSE] von get[UserById] in src/[app.py], 日[本語] [👍🏽]"
    )


def test_a_snippet_is_cut_between_words_around_the_first_match():
    found = shown(snippet("filler " * 9_000 + "the Café\n\nopens " + "later " * 500, parse("cafe")))
    assert found.startswith("…filler ") and found.endswith(" later…")
    assert "the [Café] opens" in found and len(found) < 260


@given(st.text())
def test_no_term_holds_anything_that_a_database_would_read_as_syntax(text):
    asked = [term for group in parse(text) for phrase in group for term in phrase.terms]
    for term in (*asked, *(term for run in runs(text) for term, _, _ in run)):
        assert term and all(each.isalnum() or not (each.isascii() or each.isspace()) for each in term)
