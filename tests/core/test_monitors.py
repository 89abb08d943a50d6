import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core import limits
from orchestra.core.errors import Invalid
from orchestra.core.monitors import FLOOD_CHARS, SEARCHED_CHARS, Batcher, FloodDetector, LineSplitter, UntilPattern


@given(st.lists(st.text("ab \r\n", max_size=8), max_size=8))
def test_lines_are_the_same_however_the_stream_is_cut(pieces):
    lines = LineSplitter()
    found = [line for piece in [*pieces, "\n"] for line in lines.feed(piece)]
    assert found == [line for line in "".join(pieces).splitlines() if line]


def test_an_endless_line_is_given_out_once_and_the_next_line_follows():
    lines = LineSplitter()
    found = [line for _ in range(50) for line in lines.feed("x" * 10_000)]
    assert (found, lines.unfinished()) == (["x" * SEARCHED_CHARS], [])
    assert lines.feed("xx\nnext\nhalf") == ["next"]
    assert lines.unfinished(" more") == ["half more"]


def test_lines_gather_for_200_ms_and_are_cut_to_500_characters():
    batcher = Batcher()
    assert batcher.due is None
    assert batcher.add(["a"], 5.0) and batcher.add(["b" * 501, "c" * 500], 5.1)
    assert batcher.due == 5.2
    assert batcher.take(5.2).lines == ["a", "b" * 499 + "…", "c" * 500]
    assert batcher.due is None


def test_ten_batches_go_at_once_then_one_every_two_seconds_and_a_rest_earns_them_back():
    batcher = Batcher()

    def sent(start, count):
        times = [start]
        for _ in range(count):
            batcher.add(["line"], times[-1] - limits.MONITOR_BATCH_S)
            times.append(batcher.due)
            batcher.take(times[-1])
        return [round(time - start, 3) for time in times[1:]]

    assert sent(0, 13) == [0] * 10 + [2, 4, 6]
    assert sent(1000, 11) == [0] * 10 + [2]


@pytest.mark.parametrize(("count", "at_once"), [(1000, 7), (20_000, 20_000), (20_000, 3001)])
def test_an_overlong_batch_loses_whole_lines_from_its_middle_and_counts_them(count, at_once):
    batcher, lines = Batcher(), [f"line {number}" for number in range(count)]
    fitted = [batcher.add(lines[start : start + at_once], 0) for start in range(0, count, at_once)]
    batch = batcher.take(1)
    assert not fitted[-1] and batch.dropped_at > 0
    assert batch.lines == lines[: batch.dropped_at] + lines[batch.dropped_at + batch.dropped :]
    assert limits.MONITOR_BATCH_CHARS - 20 < len("\n".join(batch.lines)) <= limits.MONITOR_BATCH_CHARS


@pytest.mark.parametrize(
    ("chars", "is_dropping", "seconds", "stopped_at"),
    [
        (10, True, range(100), 30),
        (FLOOD_CHARS + 1, False, range(100), 30),
        (FLOOD_CHARS, False, range(100), None),
        (10, True, [*range(25), *range(40, 100)], 70),
        (10 * FLOOD_CHARS, True, range(0, 300, 10), None),
    ],
)
def test_only_thirty_seconds_of_unbroken_flooding_stop_a_monitor(chars, is_dropping, seconds, stopped_at):
    flood = FloodDetector()
    assert next((now for now in seconds if flood.has_lasted(chars, now, is_dropping=is_dropping)), None) == stopped_at


@pytest.mark.parametrize("before", [0, 300, 700, 5000])
def test_the_matching_line_is_shown_around_its_match(before):
    line = UntilPattern(r"up-\d+").first(["down", "é" * before + "up-42" + "x" * 100, "up-43"])
    assert "up-42" in line and len(line) <= limits.MONITOR_LINE_CHARS


def test_a_pattern_that_would_backtrack_for_ever_just_does_not_match():
    assert UntilPattern(r"^(a+)+$").first(["a" * 50_000 + "!"]) is None


@pytest.mark.parametrize("pattern", ["(", r"(a)\1", "(?=a)", "[a-z]{1000}" * 11, r"\pL{1000}"])
def test_a_pattern_that_cannot_run_in_bounded_time_is_refused(pattern):
    with pytest.raises(Invalid, match="until"):
        UntilPattern(pattern)


@pytest.mark.parametrize(
    ("pattern", "line", "other"),
    [
        (r"\bготов\b", "сервер готов.", "сервер готовится"),  # noqa: RUF001
        (r"^\w+ \d+$", "端口 ８０", "端口 八十!"),  # noqa: RUF001
        (r"prêt\s:", "prêt\xa0:", "prêt:"),
    ],
)
def test_until_knows_the_letters_digits_and_spaces_of_every_script(pattern, line, other):
    assert UntilPattern(pattern).first([other, line]) == line


def test_a_pattern_that_backtracks_without_end_still_finds_a_later_line():
    assert UntilPattern(r"^(\w|\w\w)+$").first(["é" * 200 + "!", "done"]) == "done"
