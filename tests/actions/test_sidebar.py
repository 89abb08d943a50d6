"""Which channels a sidebar lists, and what the pages of someone in many channels cost."""

import random

import pytest

from orchestra.actions.channels import close, messages
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.erasure.redaction import redact_message
from orchestra.protocol.turns import Usage
from orchestra.queries.channels import sidebar
from orchestra.queries.channels.all_channels import channel_page
from orchestra.queries.channels.channel_list import channel_names, total_of, with_counts
from orchestra.queries.channels.sidebar import MOST_LISTED, sidebar_of
from orchestra.queries.inbox.alerts import alerts_by_home
from orchestra.queries.inbox.items import inbox_of
from orchestra.queries.review.transcripts import transcript
from orchestra.queries.spending.report import channel_budgets, spending
from orchestra.queries.turns.fallbacks import outage_failures
from orchestra.schemas.reviews import WhichTranscripts
from orchestra.schemas.specs import ChannelSpec
from orchestra.schemas.spending import Period
from support.action_harness import ADA, BOB, EVE


def add_channels(ctx, numbers, text=None, **fields):
    for number in numbers:
        create_channel(ctx, ADA, ChannelSpec(**{"name": f"c{number:03}", "agents": [], "members": ["bob"]} | fields))
        if text:
            messages.post_message(ctx, ADA, f"c{number:03}", text)


def read(harness, query, *args):
    return harness.actions.database.read_now(query, *args)


def names(channels):
    return [each.name for each in channels]


def test_a_list_that_fits_has_every_channel_by_name_whatever_is_new(harness):
    harness.do(add_channels, range(MOST_LISTED))
    harness.say("@bob here", channel="c030")
    found = read(harness, sidebar_of, BOB)
    assert names(found.listed) == [f"c{number:03}" for number in range(MOST_LISTED)]
    assert (found.unlisted, found.total.needs_you) == (frozenset(), 1)


def test_what_needs_someone_comes_first_however_much_is_newer(harness):
    harness.open("a", mention_only=True).do(add_channels, range(3))
    harness.thread("@a go", by=BOB).call("a", "ask_human", question="Which?")
    harness.say("@bob here", channel="c000")
    harness.inside("c001").thread("Topic").say("@bob in a thread")
    harness.say("I work here", by=BOB, channel="c002")
    harness.do(add_channels, range(3, 70), "News")

    found = read(harness, sidebar_of, BOB)
    assert names(found.listed) == ["c000", "c001", "room", "c002", *(f"c{number:03}" for number in range(24, 70))]
    assert (len(found.unlisted), found.rest.unread, found.rest.needs_you) == (21, 21, 0)

    in_view = read(harness, sidebar_of, BOB, "c003")
    assert "c003" in names(in_view.listed)
    assert (len(in_view.unlisted), in_view.rest.unread, in_view.total) == (20, 20, found.total)


def test_among_more_mentions_than_are_looked_for_a_card_and_the_newest_are_listed(harness, monkeypatch):
    monkeypatch.setattr(sidebar, "MOST_LISTED", 3)
    monkeypatch.setattr(sidebar, "_ENOUGH_MENTIONED", 4)
    harness.open("a").say("@a go", by=BOB)
    harness.call("a", "ask_human", question="Which?")
    harness.do(add_channels, range(12), "@bob look")
    harness.say("@bob again", channel="c006")
    found = read(harness, sidebar_of, BOB)
    assert (names(found.listed), found.rest.needs_you) == (["c006", "c011", "room"], 10)


def test_the_channel_in_view_is_listed_only_for_those_who_may_see_it(harness):
    harness.do(create_channel, BOB, ChannelSpec(name="his", agents=[]))
    assert read(harness, sidebar_of, EVE, "his").listed == ()
    for_an_admin = read(harness, sidebar_of, ADA, "his")
    assert (names(for_an_admin.listed), for_an_admin.open, for_an_admin.joined) == (["his"], [], frozenset())


def test_the_totals_are_those_of_counting_every_channel_after_any_change(harness, monkeypatch):
    monkeypatch.setattr(sidebar, "MOST_LISTED", 2)
    harness.do(add_channels, range(8))
    chance, places, posted = random.Random(1), [f"c{number:03}" for number in range(8)], []
    harness.say("@bob before it closes", channel=places[0])
    harness.do(close.close_channel, ADA, places.pop(0), "finished", "")

    def counted_one_by_one(db):
        return total_of(with_counts(db, BOB, channel_names(db, BOB), alerts_by_home(db, BOB)))

    for _ in range(60):
        place, step = chance.choice(places), chance.random()
        if step < 0.25:
            harness.do(messages.mark_read, BOB, place, 10**6)
        elif step < 0.35 and posted:
            harness.do(redact_message, ADA, *posted.pop())
        elif step < 0.5 and "." not in place:
            places.append(harness.say("Topic", by=BOB, channel=place, in_new_thread=True).thread)
        else:
            posted.append((place, harness.say(chance.choice(["@bob look", "News"]), channel=place).id))
        assert read(harness, sidebar_of, BOB).total == read(harness, counted_one_by_one)


def test_the_pages_of_all_channels_have_each_once_with_those_first_that_need_the_reader(harness):
    harness.do(add_channels, range(5))
    harness.say("News", channel="c003")
    harness.say("@bob look", channel="c004")
    first, second = (read(harness, channel_page, BOB, "", after, 3) for after in (0, 3))
    groups = {group: names(listed) for group, listed in first.groups.items()}
    assert groups == {"waiting": ["c004"], "unread": ["c003"], "joined": ["c000"]}
    assert (first.next, names(second.groups["joined"]), second.next) == (3, ["c001", "c002"], None)
    assert read(harness, channel_page, BOB, "02", 0, 3).matches == 1
    assert read(harness, channel_page, EVE, "", 0, 3).matches == 0


def test_a_short_report_has_the_dearest_channels_and_the_whole_total(harness):
    harness.agent("a")
    harness.do(lambda ctx: add_channels(ctx, range(4), "@a go", agents=["a"], budget_tokens=1000))
    for number, cost in enumerate((2, 4, 1, 3)):
        harness.inside(f"c{number:03}").reply("a", "Done", usage=Usage(requests=1, input_tokens=1, cost_usd=cost))
    report = read(harness, spending, BOB, Period(), harness.now, 2)
    assert (names(report.by_channel), report.total.cost_usd, report.by_agent[0].cost_usd) == (["c001", "c003"], 10, 10)
    budgets, has_more = read(harness, channel_budgets, BOB, harness.now, 2)
    assert ([name for name, _ in budgets], has_more) == (["c002", "c003"], True)
    assert read(harness, channel_budgets, EVE, harness.now) == ([], False)


@pytest.mark.parametrize("new_settings", ["sqlite"], indirect=True)
def test_a_further_channel_adds_no_statement_to_a_page_and_only_a_few_lookups(harness):
    """The steps are those of SQLite's virtual machine, which grow with the rows read and never with the load."""
    now, newest = harness.now, WhichTranscripts(order="newest", limit=50)
    # Each query, with the steps that a further channel may add to it.
    queries = {
        "sidebar": (lambda db, by: sidebar_of(db, by, "c000"), 45),
        "inbox": (lambda db, by: (inbox_of(db, by), outage_failures(db, by, now)), 1),
        "transcripts": (lambda db, by: transcript(db, by, newest), 200),
        "spending": (lambda db, by: (spending(db, by, Period(), now, 20), channel_budgets(db, by, now, 20)), 80),
    }

    def cost(db, query, by):
        steps, statements, driver = [], [], db.connection.connection.driver_connection
        driver.set_progress_handler(lambda: steps.append(1), 1)
        driver.set_trace_callback(statements.append)
        query(db, by)
        driver.set_progress_handler(None, 1)
        driver.set_trace_callback(None)
        return len(steps), len(statements)

    def costs_with(numbers):
        for number in numbers:
            harness.wait(1)
            harness.do(add_channels, [number], "@bob look", budget_tokens=1000)
        return {(name, by): read(harness, cost, query, by) for name, (query, _) in queries.items() for by in (ADA, BOB)}

    few, many = costs_with(range(210)), costs_with(range(210, 310))
    for (name, by), (steps, statements) in many.items():
        assert statements == few[name, by][1], name
        assert steps - few[name, by][0] <= 100 * queries[name][1], name
