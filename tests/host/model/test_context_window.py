"""History in the cache, and in the context window."""

from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from orchestra.core.text import sizes as text_sizes
from orchestra.host import history
from orchestra.host.history import HistoryCache, tokens_of
from orchestra.host.runners.interface import AttemptInput
from orchestra.host.runners.model import long_turns
from orchestra.host.runners.model.context_window import ContextWindow
from orchestra.protocol.history import Attached, Entry, Prompt, Response, Summary, ToolCall, ToolResult


def text(tokens, label=""):
    return label.ljust(tokens * 3, "x")


def step(call_id, tokens):
    call = ToolCall(id=call_id, name="read", arguments="{}")
    return [Response(calls=[call]), ToolResult(call_id=call_id, name="read", text=text(tokens))]


def entries(*turns):
    numbered = [(turn, content) for turn, contents in enumerate(turns, 1) for content in contents]
    return [Entry(id=n, turn=turn, content=content) for n, (turn, content) in enumerate(numbered, 1)]


def wake(*turns):
    return AttemptInput(turn=len(turns), attempt=1, prompt="now", history=entries(*turns), responses=0)


def exchange(label):
    return [Prompt(text=text(50, label)), Response(text=text(30))]


NOW = [Prompt(text="now")]


def test_room_is_left_for_the_preamble_the_tools_and_the_reply():
    assert ContextWindow.of(8000, 1500).room == 4500
    assert ContextWindow.of(1_000_000, 1500).room == 966_500


def test_a_limit_on_output_is_the_room_for_the_reply_unless_it_leaves_too_little():
    assert [ContextWindow.of(8000, 1500, limit).room for limit in (500, 5000, 32_000)] == [6000, 1500, 2500]


def test_a_summary_from_a_far_larger_window_keeps_both_its_ends():
    summary = Summary(text=f"<notes about='{text(70)}'>{text(3000)}</notes>")
    _, (sent, _) = ContextWindow(1000).fit(replace(wake(NOW), summary=summary), [])
    assert (sent.text[:230], sent.text[-8:]) == (summary.text[:230], "</notes>")
    assert tokens_of([sent]) <= 500


def test_the_cache_lets_go_of_what_a_summary_covers():
    stored = entries(exchange("a"), exchange("b"))
    assert HistoryCache(1000).update(0, stored, Summary(up_to=2)) == stored[2:]


def test_history_that_fits_is_sent_as_it_is():
    assert ContextWindow(1000).fit(wake(exchange("a"), NOW), step("1", 10))[1] == [*exchange("a"), *NOW, *step("1", 10)]


def test_old_turns_go_in_large_steps_so_that_the_start_seldom_moves():
    window, turns, starts = ContextWindow(2000), [], []
    for number in range(100):
        window, sent = window.fit(wake(*turns, NOW), [])
        assert tokens_of(sent) <= 2000
        starts.append(sent[0].text)
        turns.append(exchange(str(number)))
    assert 5 < len(set(starts)) < 15


def test_an_oversized_result_loses_its_middle_and_costs_no_turn():
    _, sent = ContextWindow(1000).fit(wake(exchange("a"), NOW), step("1", 5000))
    assert sent[:3] == [*exchange("a"), *NOW]
    assert "characters left out" in sent[-1].text


def test_a_turn_of_many_steps_keeps_its_prompt_and_newest_step_and_is_told_of_the_rest():
    scratch = [content for number in range(60) for content in step(str(number), 200)]
    _, sent = ContextWindow(1000).fit(wake(exchange("a"), NOW), scratch)
    assert (sent[0], sent[-2]) == (NOW[0], scratch[-2])
    assert "tool steps in this turn are done" in sent[1].text
    assert tokens_of(sent) <= 1000


def test_a_turn_that_outgrows_the_window_alone_still_mostly_adds_to_its_last_request():
    window, scratch, last, rewrites = ContextWindow(4000), [], [], 0
    for number in range(90):
        scratch += step(str(number), 200)
        window, sent = window.fit(wake(NOW), scratch)
        assert tokens_of(sent) <= 4000
        assert sent[-2:] == scratch[-2:]
        rewrites, last = rewrites + (sent[: len(last)] != last), sent
    assert 0 < rewrites < 12


@pytest.mark.parametrize("form", ["{}", "<automated-0123abcd>\n{}\n</automated-0123abcd>"], ids=["plain", "tagged"])
def test_a_late_step_of_a_long_turn_reads_hardly_more_text_than_an_early_one(monkeypatch, form):
    def counting(function):
        def counted(text):
            read[-1] += len(text)
            return function(text)

        return counted

    for module in (text_sizes, history, long_turns):
        monkeypatch.setattr(module, "estimate_tokens", counting(module.estimate_tokens))
    monkeypatch.setattr(text_sizes, "tagged_parts", counting(text_sizes.tagged_parts))
    window, scratch, read = ContextWindow(90_000), [], []
    for number in range(100):
        response, result = step(str(number), 0)
        scratch += [response, result.model_copy(update={"text": form.format(text(30_000, str(number)))})]
        read.append(0)
        window, _ = window.fit(wake(NOW), scratch)
    assert sum(read[70:]) < 1.5 * sum(read[10:40])


@given(st.lists(st.tuples(st.integers(1, 3000), st.booleans()), max_size=25), st.integers(256, 8000))
def test_what_a_window_has_cached_of_a_turn_changes_nothing_that_is_sent(steps, room):
    cached = uncached = ContextWindow(room)
    scratch, woken = [], wake(exchange("a"), NOW)
    for number, (tokens, changes_the_first) in enumerate(steps):
        scratch = [*scratch, *step(str(number), tokens)]
        if changes_the_first:
            scratch[1] = scratch[1].model_copy(update={"text": text(tokens, "changed")})
        (cached, sent), (uncached, expected) = cached.fit(woken, scratch), uncached.between_turns().fit(woken, scratch)
        assert sent == expected


def test_a_summary_stands_for_the_turns_that_it_covers():
    woken = replace(wake(exchange("a"), exchange("b"), NOW), summary=Summary(up_to=2, text="So far."))
    assert ContextWindow(1000).fit(woken, [])[1] == [Prompt(text="So far."), *exchange("b"), *NOW]


def test_reasoning_from_before_a_summary_is_not_sent_after_it():
    thought = [Prompt(text="think"), Response(text="So.", native={"signature": "signed"})]
    woken = wake(exchange("a"), thought, thought, NOW)
    window, _ = ContextWindow(1000, dropped=2).fit(woken, [])
    _, sent = window.fit(replace(woken, summary=Summary(up_to=2, text="So far.", written_at=5)), [])
    assert sent[1:] == [thought[0], Response(text="So."), *thought, *NOW]


def test_of_more_than_a_window_that_leaves_at_once_the_newest_part_is_summarised():
    woken = wake(*(exchange(str(number)) for number in range(50)), NOW)
    window, sent = ContextWindow(1000).fit(woken, [])
    leaving = window.leaving(woken, 1)
    assert 900 < tokens_of(leaving.history) <= 1000
    assert leaving.history == [entry.content for entry in woken.history[leaving.first - 1 : leaving.up_to]]
    assert sent[0] == woken.history[leaving.up_to].content


def test_with_two_requests_the_oldest_turns_go_first_and_none_is_skipped_beside_one_that_is_too_large():
    small = [exchange(label) for label in "abcde"]
    woken = wake(*small, [Prompt(text=text(5000, "large")), Response(text="So.")], NOW)
    window, _ = ContextWindow(1000).fit(woken, [])
    first = window.leaving(woken, 2)
    assert (first.history, first.first, first.up_to) == ([it for turn in small for it in turn], 1, 10)
    second = window.leaving(replace(woken, summary=Summary(up_to=10, text="So far.")), 1)
    assert ([it.text[:5] for it in second.history], second.first, second.up_to) == (["So fa", "large", "So."], 11, 12)
    assert tokens_of(second.history) <= 1000


def test_a_prompt_larger_than_the_window_keeps_both_ends():
    _, [prompt] = ContextWindow(500).fit(wake([Prompt(text=text(5000, "first") + "last")]), [])
    assert prompt.text.startswith("first")
    assert prompt.text.endswith("last")
    assert tokens_of([prompt]) <= 500


def test_history_that_starts_in_the_middle_of_a_turn_loses_that_part():
    assert ContextWindow(1000).fit(wake(step("1", 10)[1:], NOW), [])[1] == NOW


sizes = st.integers(1, 3000)


@given(st.lists(st.tuples(sizes, st.lists(sizes, max_size=6)), min_size=1, max_size=6), st.integers(256, 8000))
@example(shapes=[(1, [1, 1, 1, 35, 63])], room=256)
def test_what_is_sent_fits_opens_with_a_prompt_and_pairs_every_call(shapes, room):
    turns = [
        [Prompt(text=text(size, f"turn {n}")), *(c for k, tokens in enumerate(steps) for c in step(f"{n}.{k}", tokens))]
        for n, (size, steps) in enumerate(shapes)
    ]
    _, sent = ContextWindow(room).fit(wake(*turns), [])
    assert tokens_of(sent) <= room
    assert isinstance(sent[0], Prompt)
    assert any(content.text.startswith(f"turn {len(turns) - 1}") for content in sent)
    calls = [call.id for content in sent if isinstance(content, Response) for call in content.calls]
    assert calls == [content.call_id for content in sent if isinstance(content, ToolResult)]


def test_the_cache_keeps_entries_up_to_the_id_that_the_server_names():
    cache, stored = HistoryCache(1000), entries(exchange("a"), exchange("b"))
    snapshot = cache.update(0, stored[:3])
    assert cache.update(2, stored[2:]) == stored
    assert cache.update(0, stored[2:]) == stored[2:]
    assert snapshot == stored[:3]


def test_the_cache_sheds_whole_old_turns_but_never_the_newest():
    stored = entries(*map(exchange, "abcde"), [*NOW, *step("1", 50), *step("2", 50), *step("3", 50), *step("4", 50)])
    assert HistoryCache(400).update(0, stored) == stored[2:]
    assert HistoryCache(10).update(0, stored) == stored[10:]


def test_a_result_that_will_be_shortened_costs_the_cache_no_turn():
    stored = entries(exchange("a"), [*NOW, *step("1", 5000)], NOW)
    assert HistoryCache(1000).update(0, stored) == stored


def test_images_take_room_and_a_turn_with_too_many_keeps_its_words_and_the_newest():
    images = [Attached(id=n, name="a", media_type="image/png", size=1, image_tokens=2000) for n in range(3)]
    asked = Prompt(text=text(300), attachments=images)
    _, [sent] = ContextWindow(6000).fit(wake(exchange("old"), [asked]), [])
    assert (sent.text, [file.image_tokens for file in sent.attachments]) == (asked.text, [0, 2000, 2000])
