import json
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestra.core.automation import retry_wait
from orchestra.core.errors import Invalid
from orchestra.core.webhooks.bodies import read_post
from orchestra.schemas.cron import check_cron, check_time_zone, describe_cron, runs_after
from orchestra.text.webhook_requests import WebhookEvent, body_of, signed_headers

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
NOW = datetime(2030, 1, 1, tzinfo=UTC)


def runs(cron, zone, after, count):
    return [f"{run:%d %H:%M}" for run in islice(runs_after(cron, zone, datetime.fromisoformat(after)), count)]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("  0  9 * *\tMON–FRI\n", "0 9 * * mon-fri"),
        ("0, 30 9 * * *", "0,30 9 * * *"),
        ("@Daily", "0 0 * * *"),
        ("0 9 * * SAT-SUN", "0 9 * * sat-7"),
    ],
)
def test_cron_is_read_as_people_type_it(typed, clean):
    assert check_cron(typed) == clean


@pytest.mark.parametrize(
    ("typed", "complaint"),
    [
        ("* * * * * *", "five fields, not 6"),
        ("0 24 * * *", "bad hour"),
        ("0 0 30 2 *", "bad day-of-month"),
        ("", "not 0"),
    ],
)
def test_bad_cron_is_told_what_is_wrong(typed, complaint):
    with pytest.raises(ValueError, match=complaint):
        check_cron(typed)


_TERMS = st.sampled_from(
    ["*", "*/7", "1", "1-5", "2/3", "1,2,9", "l", "lw", "5l", "2#5", "l,3", "0", "7", "31", "sun", "?"]
)


@given(st.lists(_TERMS.filter(lambda term: term[-1].isdigit()), min_size=2, max_size=2), _TERMS, _TERMS, _TERMS)
def test_whatever_cron_is_accepted_has_words_and_a_next_run(time, day, month, weekday):
    try:
        cron = check_cron(" ".join([*time, day, month, weekday]))
    except ValueError as error:
        assert "bad" in str(error) or "never" in str(error)
    else:
        assert describe_cron(cron)
        assert next(runs_after(cron, "UTC", NOW)) > NOW


def text_of(body, content_type):
    return read_post(body, {"content-type": content_type}).text


def test_a_time_zone_is_read_in_any_case_and_a_city_gets_a_hint():
    assert check_time_zone(" america/new york ") == "America/New_York"
    with pytest.raises(ValueError, match="did you mean 'Europe/Berlin'"):
        check_time_zone("Berlin")


def test_a_time_that_the_clocks_skip_comes_when_they_jump():
    assert runs("30 2 * * *", "Europe/Berlin", "2030-03-30T00:00Z", 3) == ["30 01:30", "31 01:00", "01 00:30"]


def test_a_time_that_the_clocks_repeat_comes_once_even_when_asked_between_the_two():
    assert runs("30 2 * * *", "Europe/Berlin", "2030-10-26T12:00Z", 2) == ["27 00:30", "28 01:30"]
    assert runs("30 2 * * *", "Europe/Berlin", "2030-10-27T01:10Z", 1) == ["28 01:30"]


@settings(max_examples=15)
@given(
    st.sampled_from(["America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "America/Havana"]),
    st.integers(0, 3),
    st.sampled_from([0, 15, 30]),
)
def test_a_daily_time_comes_once_on_every_day_of_a_year(zone, hour, minute):
    days, after = [], NOW
    for _ in range(365):
        after = next(runs_after(f"{minute} {hour} * * *", zone, after))
        days.append(after.astimezone(ZoneInfo(zone)).date())
    assert {later - earlier for earlier, later in pairwise(days)} == {timedelta(days=1)}


def test_an_hourly_schedule_keeps_its_pace_through_a_change_of_the_clocks():
    assert runs("0 * * * *", "Europe/Berlin", "2030-10-26T23:30Z", 3) == ["27 00:00", "27 01:00", "27 02:00"]


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ("Größe: a+b=100%\nfailed".encode(), FORM),
        ("\ufeffGröße: a+b=100%\r\nfailed\r\n".encode(), ""),
        ("Größe: a+b=100%\r\nfailed".encode("utf-16"), "text/plain"),
        ("Größe: a+b=100%\nfailed".encode("latin-1"), "text/plain; charset=ISO-8859-1"),
        (rb'{"text": "Gr\u00f6\u00dfe: a+b=100%\nfailed", "username": "ada"}', "Application/JSON; charset=utf-8"),
        ('{"text": "Größe: a+b=100%\\nfailed"}'.encode(), FORM),
        (b"payload=%7B%22text%22%3A+%22Gr%C3%B6%C3%9Fe%3A+a%2Bb%3D100%25%5Cnfailed%22%7D", FORM),
    ],
)
def test_a_post_is_the_same_text_however_it_was_sent(body, content_type):
    assert text_of(body, content_type) == "Größe: a+b=100%\nfailed"


def test_a_slack_message_gives_all_its_words_and_shows_where_its_links_go():
    message = {
        "text": "See <https://ci.example.com/1?a&amp;b|the build> &lt;now&gt;",
        "blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "Block"}}],
        "attachments": [{"title": "Disk", "fields": [{"title": "Free", "value": 0}]}, {"fallback": "A chart"}],
    }
    lines = ["See the build (https://ci.example.com/1?a&b) <now>", "Block", "Disk", "Free", "0", "A chart"]
    assert text_of(json.dumps(message).encode(), JSON).split("\n") == lines


def test_other_json_arrives_whole_if_it_is_short():
    alert = {"text": "Disk full", "host": "büro", "free": 0}
    assert json.loads(text_of(json.dumps(alert).encode(), JSON)) == alert
    assert text_of(b"{not json} \x00", "text/plain") == "{not json} \ufffd"
    assert text_of(rb'{"text": "\ud800"}', JSON) == "\ufffd"


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        ('{"text": "db-1", "text": "db-2"}', JSON),
        ('{"paid": 12345678901234567.89}', JSON),
        ('payload={"text": "Q&A is down"}', FORM),
        ("payload=%7B%7D&host=db-1", FORM),
    ],
)
def test_a_post_that_parsing_would_change_arrives_as_it_was_sent(body, content_type):
    assert text_of(body.encode(), content_type) == body


@pytest.mark.parametrize(
    ("body", "content_type", "shown"),
    [
        (b"caf\xe9\r\n", "text/plain", r"caf\xe9"),
        (b'{"text": "caf\xe9"}', JSON, r'{"text": "caf\xe9"}'),
        (b"payload=%22caf%E9%22", FORM, "payload=%22caf%E9%22"),
    ],
)
def test_a_post_in_an_unnamed_charset_keeps_its_bytes_and_says_why(body, content_type, shown):
    text, note = text_of(body, content_type).split("\n\n")
    assert text == shown and "is not UTF-8" in note


@pytest.mark.parametrize(
    ("body", "content_type", "complaint"),
    [
        (b"{", JSON, "not valid JSON"),
        (b"[" * 60_000, JSON, "not valid JSON"),
        (b" \n", JSON, "no text"),
        (b'{"text": ""}', JSON, "no text"),
        (b"a", "text/plain; charset=hex", "charset"),
        (b"\xff" * 60_000, "text/plain", "is not UTF-8"),
    ],
    ids=["cut short", "too deep", "blank", "empty text", "no charset", "binary"],
)
def test_a_post_that_cannot_be_read_is_told_why(body, content_type, complaint):
    with pytest.raises(Invalid, match=complaint):
        text_of(body, content_type)


def test_the_signature_is_that_of_the_standard_webhooks_test_vector():
    secret, at = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", datetime.fromtimestamp(1614265330, UTC)
    headers = signed_headers(secret, "msg_p5jXN8AQM9LWM0D4loKWxJek", at, b'{"test": 2432232314}')
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_text_stays_text_in_slack():
    text = "<!channel> <https://example.com|click> @here " + "&" * 5000
    news = WebhookEvent("mention", 7, NOW, {"author": "sam", "mentioned": ["here"]}, text)
    message = json.loads(body_of(news, "slack", "room", "https://orchestra.example.com"))
    title, quote = (block["text"] for block in message["blocks"])
    link = "<https://orchestra.example.com/channels/room?at=7|sam mentioned here in #room>"
    assert message["text"] == title["text"] == link
    assert quote["type"] == "plain_text"
    assert quote["text"].startswith("&lt;!channel&gt; &lt;https")
    assert len(quote["text"]) <= 3000


def test_retries_slow_down_and_heed_the_receiver_within_reason():
    waits = [retry_wait(attempts, 0, 0.5) for attempts in range(1, 10)]
    assert waits[:3] == [5, 30, 300]
    assert waits[-1] is None
    assert (retry_wait(1, 120, 0.5), retry_wait(1, 10**9, 0.5)) == (120, 3600)
