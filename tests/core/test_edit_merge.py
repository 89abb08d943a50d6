import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.edit_merge import Edit
from orchestra.core.errors import Clash

MODEL = {"kind": "model", "model": "openai:m"}
CODER = {"kind": "acp", "preset": "claude"}
DOCS = {"url": "https://docs.test/mcp"}
NAMES = st.lists(st.sampled_from("abcdef"), unique=True)


def merge(field, seen, mine, theirs):
    return Edit({field: mine}, {field: seen}).over({field: theirs})[field]


@given(NAMES, NAMES, NAMES)
def test_a_list_loses_what_either_side_removed_and_gains_what_either_added(seen, mine, theirs):
    removed = set(seen) - (set(mine) & set(theirs))
    assert sorted(merge("members", seen, mine, theirs)) == sorted({*mine, *theirs} - removed)


@pytest.mark.parametrize(
    ("field", "seen", "mine", "theirs", "merged"),
    [
        ("goal", "old", "new", "new", "new"),
        ("goal", "old", "old", "theirs", "theirs"),
        ("agents", ["a", "b"], ["a", "b", "c"], ["b", "a"], ["b", "a", "c"]),
        ("agents", ["a", "b"], ["b", "a"], ["a", "b", "c"], ["b", "a", "c"]),
        (
            "runner",
            MODEL,
            MODEL | {"model": "openai:n"},
            MODEL | {"base_url": "https://x.test"},
            MODEL | {"model": "openai:n", "base_url": "https://x.test"},
        ),
        (
            "runner",
            CODER,
            CODER | {"env": {"A": "1"}},
            CODER | {"env": {"B": None}},
            CODER | {"env": {"A": "1", "B": None}},
        ),
        ("mcp_servers", {"docs": DOCS}, {"docs": DOCS, "url": DOCS}, {}, {"url": DOCS}),
    ],
)
def test_changes_to_different_things_are_both_kept(field, seen, mine, theirs, merged):
    assert merge(field, seen, mine, theirs) == merged


@pytest.mark.parametrize(
    ("seen", "mine", "theirs", "path"),
    [
        ("old", "mine", "theirs", "goal"),
        (["a", "b"], None, ["a"], "users"),
        (MODEL, MODEL | {"model": "openai:n"}, MODEL | {"model": "openai:o"}, "runner.model"),
        (MODEL, MODEL | {"context_tokens": 4096}, CODER, "runner"),
        (CODER | {"command": ["a"]}, CODER | {"command": ["a", "b"]}, CODER | {"command": ["c"]}, "runner.command"),
        ({"docs": DOCS}, {"docs": DOCS | {"headers": {"K": "1"}}}, {}, "mcp_servers.docs"),
        # A secret must not go to a place that its giver did not see.
        (MODEL, MODEL | {"api_key": "k"}, MODEL | {"base_url": "https://x.test"}, "runner.base_url"),
        (MODEL, MODEL | {"api_key": "k"}, MODEL | {"model": "xai:m"}, "runner.model"),
        (MODEL, MODEL | {"model": "xai:m"}, MODEL | {"base_url": "https://x.test"}, "runner.base_url"),
        ({"d": DOCS}, {"d": DOCS | {"headers": {"K": "1"}}}, {"d": {"url": "https://x.test"}}, "mcp_servers.d.url"),
    ],
)
def test_different_changes_to_one_thing_clash(seen, mine, theirs, path):
    field = path.partition(".")[0]
    with pytest.raises(Clash) as clash:
        merge(field, seen, mine, theirs)
    assert ([fault.field for fault in clash.value.faults], clash.value.current) == ([path], {field: theirs})


def test_a_credential_clashes_with_a_new_address_and_other_changes_do_not():
    seen, stored = {"source": "https://a.test/x", "setup": ""}, {"source": "https://b.test/x", "setup": ""}
    assert Edit({"setup": "make"}, seen).over(stored) == {"setup": "make"}
    with pytest.raises(Clash, match=r"^source: "):
        Edit({"credential": "token"}, seen).over(stored)


def test_a_field_that_was_not_seen_is_overwritten():
    assert Edit({"members": ["a"]}).over({"members": ["b"], "goal": "g"}) == {"members": ["a"]}
