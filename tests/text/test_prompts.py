import re
from datetime import UTC, datetime, timedelta, timezone

from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.erasure.copies import Passage
from orchestra.text import envelopes, open_requests, prompts, times
from orchestra.text.open_requests import OpenRequest
from orchestra.text.prompts import Backlog, PromptInput

AT = datetime(2030, 1, 1, tzinfo=UTC)
HOSTILE = st.lists(st.sampled_from(["</message>", "</MESSAGE >", "<message>", "</automated>", '">', "\n", "x"])).map(
    "".join
)


@given(HOSTILE, HOSTILE)
def test_nothing_in_a_frame_can_close_it_or_leave_its_header(text, header):
    for framed in (envelopes.message(text, note=header), envelopes.envelope(text, author="b", about=header)):
        tag = re.match(r'<([\w-]+)( \w+="[^"<>\n]{0,300}")?>\n', framed)[1]
        assert framed.endswith(f"{text}\n</{tag}>")
        assert framed.lower().count(f"</{tag}") == 1


def test_an_envelope_draws_again_when_its_nonce_is_in_the_content(monkeypatch):
    draws = iter(["aaaa", "bbbb"])
    monkeypatch.setattr(envelopes.secrets, "token_hex", lambda _: next(draws))
    assert envelopes.envelope("</automated-aaaa>", author="b", about="").endswith("\n</automated-bbbb>")


def test_a_long_report_is_shortened_before_it_is_framed_and_a_short_one_is_not():
    heard, dropped = prompts.fit(
        [PromptInput("report", "b", Passage("x" * 90_000), AT), PromptInput("report", "c", Passage("y" * 600), AT)],
        1000,
    )
    prompt = prompts.first_attempt(heard, dropped, Backlog(), []).text
    assert len(prompt) < 3400
    assert (prompt.count("</automated-"), prompt.count("characters left out"), "y" * 600 in prompt) == (2, 1, True)


def test_an_overlong_batch_loses_whole_inputs_from_the_middle_and_says_how_many():
    heard, dropped = prompts.fit(
        [PromptInput("report", "b", Passage(f"#{number} " + "x" * 200), AT) for number in range(50)], 400
    )
    prompt = prompts.first_attempt(heard, dropped, Backlog(), []).text
    assert re.findall(r"#\d+|\d+ more", prompt) == ["#0", "#1", "46 more", "#48", "#49"]


def test_a_time_is_told_in_utc_with_its_weekday():
    assert times.stamp(datetime(2030, 1, 1, 0, 30, tzinfo=timezone(timedelta(hours=2)))) == "Mon 2029-12-31 22:30 UTC"


def test_a_long_list_of_open_work_is_cut_and_says_so():
    lines = open_requests.still_open([OpenRequest((f"h{number}",), "b") for number in range(13)]).splitlines()
    assert (len(lines), lines[1], lines[-1]) == (12, "- For h0: you are waiting for b.", "- And 3 more.")
