"""The paths of a workspace, and how the start of a file becomes lines or a table."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orchestra.core.errors import Invalid
from orchestra.core.files import tables
from orchestra.core.files.paths import is_withheld, names_in, spelled
from orchestra.core.files.previews import PREVIEW_LINES, first_lines, form_of, text_of

PIECES = st.sampled_from([b"\\", b"x", b"5c", b"2f", b"e9", b"\xe9", b"\xc3\xa9", b"\n", b"a"])


def table(text, *, is_whole=True):
    lines, is_whole = first_lines(text, is_whole=is_whole)
    return tables.table_of(lines, is_whole=is_whole)


@given(st.lists(PIECES, min_size=1).map(b"".join))
@example(b"caf\\xe9")
def test_a_spelled_name_leads_back_to_the_same_bytes(name):
    assert names_in(spelled(name)) == [name]


@pytest.mark.parametrize("path", ["..", "a/../b", "a/\\x2e\\x2e", "a\\x2f..\\x2fb", "a\0", "a\\x00"])
def test_no_spelling_of_a_path_leads_up(path):
    with pytest.raises(Invalid):
        names_in(path)


def test_files_of_credentials_are_withheld_and_their_examples_are_not():
    assert all(map(is_withheld, [b".git", b".GIT", b".env", b".env.local", b".netrc", b".ssh", b"id_ed25519"]))
    assert not any(map(is_withheld, [b".gitignore", b".github", b".env.example", b"id_rsa.pub", b"env"]))


def test_the_ending_decides_the_form_in_any_case():
    forms = {"a.CSV": "table", "a.md ": "markdown", "a.html": "text", "csv": "text", "a.PDF": "none"}
    assert {name: form_of(name) for name in forms} == forms


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_text_is_what_its_mark_says_even_if_it_is_cut_inside_a_character(encoding):
    data = "Nîmes €".encode(encoding)
    assert text_of(data, is_whole=True) == "Nîmes €"
    assert text_of(data[:-1], is_whole=False) == "Nîmes "
    assert text_of(data[:-1], is_whole=True) is None


@pytest.mark.parametrize("data", ["Nîmes;40".encode("cp1252"), "Leeds".encode("utf-16-le"), b"\xff\xfe\x00\xd8a\x00"])
def test_no_other_encoding_is_guessed(data):
    assert text_of(data, is_whole=True) is None


def test_lines_are_bounded_and_a_cut_one_is_left_out():
    assert first_lines("a\r\nb\rc\n", is_whole=True) == (["a", "b", "c"], True)
    assert first_lines("total,1\ntotal,2", is_whole=False) == (["total,1"], False)
    assert first_lines("one long line", is_whole=False) == (["one long line"], False)
    assert first_lines("a\n" * (PREVIEW_LINES + 1), is_whole=True) == (["a"] * PREVIEW_LINES, False)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ('town,note\r\nLeeds,"a; b, ""c""\r\nd"\r\n', [["town", "note"], ["Leeds", 'a; b, "c"\nd']]),
        ("Ville;Prix, HT\nNîmes;1,5\nLyon;2,25\n", [["Ville", "Prix, HT"], ["Nîmes", "1,5"], ["Lyon", "2,25"]]),
        ("1,5;2,5\n3,5;4,5", [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("a\tb\n1,5\t\n", [["a", "b"], ["1,5", ""]]),
        ("sep=|\na,b|c\n", [["a,b", "c"]]),
        ("Sales\n\na;b;;\n;;;\n1;2;;\n", [["Sales", ""], ["a", "b"], ["1", "2"]]),
        ("name\nAda\nSmith, Bo\n", [["name"], ["Ada"], ["Smith, Bo"]]),
        ("Total\n1,5\n-2,25\n3,75\n", [["Total"], ["1,5"], ["-2,25"], ["3,75"]]),
        ('a, b\n1, "2, 3"\n', [["a", "b"], ["1", "2, 3"]]),
    ],
)
def test_a_table_is_split_as_it_was_saved(text, rows):
    assert table(text).rows == rows


def test_a_quote_that_is_never_closed_is_named_unless_the_preview_cut_it():
    text = 'a,b\n1,2\n3,"four\n5,6\n'
    with pytest.raises(Invalid, match="line 3"):
        table(text)
    cut = table(text, is_whole=False)
    assert (cut.rows, cut.has_more_rows) == ([["a", "b"], ["1", "2"]], True)


def test_a_large_table_says_what_it_leaves_out():
    large = table(("x," * 52 + "x\n") * (tables.ROWS + 1))
    assert (len(large.rows), len(large.rows[0])) == (tables.ROWS, tables.COLUMNS)
    assert (large.has_more_rows, large.hidden_columns) == (True, 3)
