from datetime import date

import pytest

from orchestra.actions.channels.settings import create_channel
from orchestra.core.errors import Invalid, NotFound
from orchestra.queries.spending.report import spending
from orchestra.schemas.specs import ChannelSpec
from orchestra.schemas.spending import Period
from orchestra.store.tables import Channel, Spending
from support.action_harness import ADA, BOB, CHANNEL, EVE


def report(harness, by=ADA, **period):
    return harness.actions.database.read_now(spending, by, Period(**period), harness.now)


@pytest.fixture
def spent(harness):
    harness.open("coder").do(create_channel, EVE, ChannelSpec(name="other", agents=["coder"]))
    room, other = (channel.id for channel in harness.rows(Channel))
    for day, channel_id, model, human, used in (
        (date(2029, 12, 31), room, "priced", "ada", {"input_tokens": 100, "output_tokens": 10, "cost_usd": 1.5}),
        (date(2030, 1, 1), room, "local", "bob", {"input_tokens": 7, "unpriced": 2}),
        (date(2030, 1, 1), other, "silent", "eve", {"unpriced": 2, "uncounted": 2}),
        (date(2029, 12, 2), room, "too old", "ada", {"cost_usd": 9.0}),
    ):
        row = {"day": day, "channel_id": channel_id, "agent": "coder", "model": model, "human": human} | used
        harness.do(lambda ctx, row=row: ctx.db.insert(Spending, requests=2, **row))
    return harness


def test_what_nobody_reported_is_unknown_and_a_partly_known_sum_says_so(spent):
    seen = report(spent)
    figures = [(share.name, share.tokens, share.cost_usd) for share in seen.by_model]
    assert figures == [("priced", 110, 1.5), ("local", 7, None), ("silent", None, None)]
    assert (seen.total.requests, seen.total.unpriced, seen.total.cost_usd) == (6, 4, 1.5)
    assert [day.cost_usd for day in seen.by_day] == [0] * 28 + [1.5, None]


def test_people_see_the_spending_of_their_own_channels(spent):
    assert [share.name for share in report(spent).by_channel] == [CHANNEL, "other"]
    assert [share.name for share in report(spent, BOB).by_human] == ["ada", "bob"]
    assert report(spent, EVE) == report(spent, channel="other")
    with pytest.raises(NotFound):
        report(spent, EVE, channel=CHANNEL)
    with pytest.raises(Invalid, match="at most 366 days"):
        report(spent, since=date(2028, 12, 31))
