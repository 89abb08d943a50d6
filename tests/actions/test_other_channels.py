"""Agents that read other channels, for a digest."""

import pytest

from orchestra.actions.channels.channel_lock import lock_channel_as
from orchestra.actions.crew_files import apply_crew_file
from orchestra.actions.erasure.channel_deletion import delete_channel
from orchestra.actions.erasure.redaction import erase_text, redact_message
from orchestra.actions.network import take_in_outside_text
from orchestra.core.errors import Invalid
from orchestra.orchestrator.link.orders import read_orders
from orchestra.schemas.crew_file import read_crew_file
from orchestra.store.tables import Channel, OutsideSource
from support.action_harness import ADA, BOB, CHANNEL, HOST
from support.erasure import MARK, carry_out, holding, upload


@pytest.fixture
def sales(harness):
    """The channel that `digest` reads. Its agent is never woken."""
    return harness.open("s", name="sales", mention_only=True).inside("sales")


@pytest.fixture
def digest(harness, sales):
    room = harness.open("a", reads=["#Sales"]).inside(CHANNEL)
    room.say("sum up the day")
    return room


def read(place, **arguments):
    return place.call("a", "read_channels", **arguments)


def test_an_agent_reads_the_front_lane_and_threads_since_a_time(harness, sales, digest):
    sales.say("yesterday's news")
    harness.wait(3600)
    thread = sales.thread("a new deal", by=BOB)
    thread.say("it is signed")

    def whisper(ctx):
        with lock_channel_as(ctx, ADA, "sales") as locked:
            locked.note("backstage talk", lane="backstage")

    sales.do(whisper)
    for since in ("Tue 2030-01-01 00:30 UTC", "2030-01-01T01:30+01:00", "2030-01-01 00:30"):
        text = read(digest, since=since).text
        assert text.index("a new deal") < text.index(f'channel="{thread.channel}"') < text.index("it is signed")
        assert "yesterday" not in text and "backstage talk" not in text
    assert "yesterday" in read(digest, since="").text
    assert "deal" not in read(digest, channel="#sales", query="NEWS").text
    assert read(digest, since="last week").is_error and read(digest, since="0001-01-01T00:00+05:00").is_error


def test_a_long_day_is_paged_without_a_gap(sales, digest, monkeypatch):
    monkeypatch.setattr("orchestra.actions.tools.other_channels._PAGE", 2)
    sent = [sales.say(f"item-{number}") for number in range(3)]
    newest = read(digest).text
    assert f"before={sent[1].id}." in newest and "item-0" not in newest
    older = read(digest, before=sent[1].id).text
    assert "item-0" in older and "item-1" not in older and "For older" not in older


def test_only_a_channel_that_the_owner_named_is_offered_and_read(harness, sales, digest):
    harness.open(name="secret").inside("secret").say("the plan")
    assert "may not read 'secret'" in read(digest, channel="secret").text
    assert "the plan" not in read(digest).text
    sales.say("@s look around")
    assert sales.call("s", "read_channels", channel=CHANNEL).is_error
    orders = harness.actions.database.read_now(read_orders, harness.actions.vault, HOST, {}, None)
    starts = [each.start_generation for each in orders]
    offers = {start.channel: "read_channels" in [tool.name for tool in start.tools] for start in starts}
    assert offers == {"sales": False, CHANNEL: True}


def test_a_source_or_a_newcomer_is_refused_unless_every_member_may_read(harness, sales, digest):
    with pytest.raises(Invalid, match="cannot read #sales: @eve may not read it"):
        digest.change(members=["bob", "eve"])
    with pytest.raises(Invalid, match="@eve may not read it"):
        harness.open(name="wide", members=["eve"], reads=["sales"])
    harness.open(name="private", members=[])
    digest.change(owner="bob", members=[])
    for name in ("private", "nowhere"):
        with pytest.raises(Invalid, match="@bob, who owns this channel, is in no channel of that name"):
            digest.change(by=BOB, reads=[name])


def test_reading_ends_at_once_when_a_member_loses_access(sales, digest):
    sales.say("the figures")
    sales.change(members=[])
    refused = read(digest)
    assert (refused.is_error, "@bob may not read it" in refused.text, "figures" in refused.text) == (True, True, False)
    digest.change(goal="An unrelated change is still saved.")
    digest.change(members=[])
    assert "the figures" in read(digest).text


@pytest.mark.parametrize("how", ["redact", "erase", "delete"])
def test_removing_a_message_erases_the_copy_in_the_channel_that_read_it(harness, sales, digest, how):
    message = sales.say(f"feed the {MARK} today")
    thread = digest.thread("@a and here")
    assert MARK in read(digest).text and MARK in read(thread).text
    if how == "redact":
        harness.do(redact_message, ADA, "sales", message.id)
    elif how == "erase":
        harness.do(erase_text, ADA, "sales", f"feed the {MARK}")
        assert "being erased" in read(digest).text
    else:
        harness.do(delete_channel, ADA, "sales")
        harness.check_invariants = lambda: None
    carry_out(harness)
    assert holding(harness) == set()


def test_erasing_a_text_leaves_what_the_readers_own_people_wrote(harness, sales, digest):
    sales.say(f"feed the {MARK}")
    digest.say(f"@bob feed the {MARK}")
    read(digest)
    harness.do(erase_text, ADA, "sales", f"feed the {MARK}")
    carry_out(harness)
    assert "messages" in holding(harness)


def test_outside_text_in_the_source_marks_the_reader(harness, sales, digest):
    def take_in(ctx):
        with lock_channel_as(ctx, ADA, "sales") as locked:
            take_in_outside_text(locked, "webhook", "leads")

    harness.do(take_in)
    sales.say("a lead")
    read(digest)
    [room] = harness.rows(Channel, name=CHANNEL)
    assert [(mark.kind, mark.name) for mark in harness.rows(OutsideSource, channel_id=room.id)] == [
        ("webhook", "leads")
    ]


def test_channels_in_a_crew_file_may_read_each_other(harness):
    text = '[channels.one]\nagents = []\nreads = ["two"]\n[channels.two]\nagents = []\nreads = ["one"]\n'
    with pytest.raises(Invalid, match=r"channels\.one.*cannot read #too"):
        harness.do(apply_crew_file, read_crew_file(text.replace('["two"]', '["too"]').encode()))
    harness.do(apply_crew_file, read_crew_file(text.encode()))
    assert [channel.reads for channel in harness.rows(Channel)] == [["two"], ["one"]]


def test_erasing_a_files_name_erases_the_copy_in_the_channel_that_read_it(harness, sales, digest):
    sales.say("here", by=BOB, attachments=[upload(sales, f"feed the {MARK}.txt", b"x")])
    assert MARK in read(digest).text
    harness.do(erase_text, ADA, "sales", f"feed the {MARK}")
    carry_out(harness)
    assert holding(harness) == set()


@pytest.mark.parametrize("how", ["redact", "delete"])
def test_removing_a_file_erases_its_name_where_a_reply_that_passed_it_on_was_read(harness, sales, digest, how):
    thread = sales.thread("papers")
    original = thread.say("here", by=BOB, attachments=[file := upload(thread, f"{MARK}.txt", b"x")])
    sales.say("@s fetch it")
    sales.call("s", "attach_file", attachment=file)
    sales.reply("s", "Fetched.")
    assert MARK in read(digest, query="Fetched").text
    if how == "redact":
        harness.do(redact_message, ADA, thread.channel, original.id)
    else:
        harness.do(delete_channel, ADA, thread.channel)
        harness.check_invariants()
        harness.check_invariants = lambda: None
    carry_out(harness)
    assert MARK not in str(digest.history("a"))
