import re

from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.text.diffs import differences


def patched(before, hunks):
    old, new, place = before.split("\n"), [], 0
    for line in hunks.split("\n") if hunks else []:
        if header := re.match(r"@@ -(\d+)", line):
            new += old[place : (place := int(header[1]) - 1)]
            continue
        if line[0] != "+":
            assert old[place] == line[1:]
            place += 1
        if line[0] != "-":
            new.append(line[1:])
    return "\n".join(new + old[place:])


TEXTS = st.lists(st.sampled_from(["a", "b", "", "+c", "@@ -1"]), max_size=25).map("\n".join)


@given(TEXTS, TEXTS)
def test_the_hunks_turn_one_text_into_the_other(before, after):
    assert patched(before, differences(before, after)) == after


def test_a_long_text_shows_only_what_is_near_the_change_or_else_is_replaced_whole():
    before = "\n".join(map(str, range(5000)))
    assert differences(before, before.replace("\n77\n", "\nx\n")) == "@@ -76,5 +76,5 @@\n 75\n 76\n-77\n+x\n 78\n 79"
    after = before.replace("7", "x")
    assert patched(before, differences(before, after)) == after
