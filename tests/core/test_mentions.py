import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.messages.markdown import markdown_parser
from orchestra.core.messages.mentions import names_in, resolve
from orchestra.core.names import HANDLE

HANDLES = st.from_regex(HANDLE, fullmatch=True)
WORDS = st.lists(st.sampled_from(["please", "look", "é", "日本語", "42", "ok,"]), max_size=4).map(" ".join)
IN_PROSE = [
    *("{}", "{},", "{}.", "{}!?", "({})", "[{}]", '"{}"', "“{}”", "{}'s", "{}: hi", "cc:{}", "well...{}", "—{}—"),
    *("*{}*", "**{}**", "~~{}~~", "请{}看看", "{}さん", "（{}）", "привет,{}", "👋{}", "[{}](https://example.com)"),
    *("\n# {}", "\n- {}", "\n1. {}", "\r\n{}\r\n", "`code` {}", "https://example.com {}", "\n> quote\n\n{}"),
    *("\n```\ncode\n```\n{}", "\n\n| a |\n|---|\n| {} |\n", "` {}", "(https://example.com){}"),
]
NOT_PROSE = [
    *("`{}`", "`` ` {} ``", "\n```\n{}\n```\n", "\n~~~py\n{}\n~~~\n", "\n```\n{}", "\n\n    {}\n", "\n> {}\n"),
    *("\n> > {}\n", "\n- > {}\n", "https://example.com/{}", "https://example.com/?to={}", "www.example.com/{}"),
    *("example.com/{}", "<https://example.com/{}>", "[link](https://example.com/{})", "ada{}.example.com", "\\{}"),
    *("localhost:3000/{}", "127.0.0.1/{}", "box:8080/a/{}", "https://example.com/a_(b)/{}"),
]


def mentioned(text, *known):
    return [resolve(name, known) for name in names_in(text)]


@given(HANDLES, st.sampled_from(IN_PROSE), st.sampled_from([str.lower, str.upper, str.title]), WORDS, WORDS)
def test_a_handle_in_prose_is_a_mention_however_it_is_typed(handle, frame, case, before, behind):
    assert mentioned(f"{before} {frame.format('@' + case(handle))} {behind}", handle) == [handle]


@given(HANDLES, st.sampled_from(NOT_PROSE), WORDS)
def test_code_quotes_and_addresses_mention_nobody(handle, frame, before):
    assert names_in(f"{before} {frame.format('@' + handle)}") == []


@given(st.lists(HANDLES.filter(str.isalnum), min_size=1, max_size=6), st.sampled_from([" ", ", ", "\n", "/", ""]))
def test_each_handle_counts_once_in_the_order_of_its_first_mention(handles, between):
    assert names_in(between.join(f"@{handle}" for handle in handles)) == list(dict.fromkeys(handles))


@given(
    st.lists(st.sampled_from([*"@＠`*_>[]()\\:/. \n\r\0|#<\u017f\u212a", "ada", "www", "\ud800"])).map("".join)
    | st.text()
)
def test_any_text_can_be_read_and_yields_only_lower_case_ascii(text):
    assert all(name.isascii() and name == name.lower() for name in names_in(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("_@ada_ and __@bo__", ["ada", "bo"]),
        ("＠\uff41\uff44\uff41", ["ada"]),
        ("\\＠ada", []),
        ("@ada--look at this", ["ada"]),
        ("@ada-bot", ["ada-bot"]),
        ("@adam", ["adam"]),
        ("@adaé", []),
        ("root@ada", []),
        ("@ ada", []),
        ("@1ada", []),
    ],
)
def test_a_mention_ends_where_a_reader_would_end_it(text, expected):
    assert mentioned(text, "ada", "bo") == expected


@pytest.mark.parametrize(
    "intricate",
    [
        "[" * 90_000,
        ("|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 320 + "\n") * 60,
        "> " * 200 + "deep",
        "[0, n) " * 95,
    ],
    ids=["brackets", "millions of table cells", "deep quotes", "open brackets"],
)
def test_a_text_that_is_too_intricate_keeps_its_words_and_still_tells_code_and_quotes_from_prose(intricate):
    text = f"```\n@a\n```\n> @b\n\n{intricate}\n\n`@c` \\@d @ada"
    assert names_in(text) == ["ada"]
    assert intricate[-4:].strip() in "".join(token.content for token in markdown_parser().parse(text))


def test_a_longest_message_of_ordinary_markdown_is_still_markdown():
    section = "## Step\n\n- Run `make` with *care*, as [the guide](https://example.com) says, and read its output.\n\n"
    assert names_in(section * 980 + "`@ada` @bo") == ["bo"]


@given(
    st.lists(st.sampled_from([*" \n\r#-+=.:!()]/1\0\x0b\xa0", "@ada", "@bo", "a", "://", "1. ", "   "]), max_size=14)
)
def test_text_without_markup_mentions_whom_the_parser_would_find(parts):
    text = "".join(parts)
    assert names_in(text) == names_in(f"{text}\n\n*")
