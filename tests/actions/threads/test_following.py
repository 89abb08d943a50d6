import pytest

from orchestra.actions.channels import close, messages
from orchestra.actions.threads.following import follow, mark_threads_read, unfollow
from orchestra.core.errors import Conflict, NotFound
from orchestra.orchestrator.loops.push import _notification
from orchestra.queries.inbox.items import item_of, items_after, unread_after
from orchestra.queries.threads.board import own_board
from orchestra.schemas.board import BoardQuery
from orchestra.store.tables import Alert, Channel, Membership
from support.action_harness import ADA, BOB, CHANNEL, EVE


def read(harness, query, by, *args):
    return harness.actions.database.read_now(query, by, *args)


def counts(harness, by):
    """The unread replies in threads, the mentions, and all the inbox items."""
    [found] = read(harness, unread_after, by, 0, 100).items
    assert found.needs_you == len(read(harness, items_after, by, 0, 100).items)
    return found.unread_in_threads, found.mentions, found.needs_you


def followers(thread):
    return sorted(row.human for row in thread.rows(Membership, **thread._here))


def test_people_follow_what_they_start_write_in_or_are_mentioned_in(harness):
    harness.open(members=["bob", "eve"])
    assert followers(harness.thread("@eve look", by=BOB)) == ["bob", "eve"]
    thread = harness.thread("Mine")
    thread.say("Before they came")
    assert followers(thread) == ["ada"]
    thread.say("@eve look", by=BOB)
    assert followers(thread) == ["ada", "bob", "eve"]
    assert [counts(harness, by) for by in (ADA, BOB, EVE)] == [(1, 0, 0), (0, 0, 0), (1, 2, 2)]


def test_followed_threads_add_up_under_their_channel_until_each_is_read(harness):
    harness.open("a")
    first, second, others = harness.thread("One", by=BOB), harness.thread("Two", by=BOB), harness.thread("Three")
    first.reply("a", "@you done")
    second.call("a", "ask_human", question="Which?")
    second.say("@bob see the card")
    others.reply("a", "Done.")
    assert counts(harness, BOB) == (2, 2, 3)
    assert read(harness, unread_after, BOB, 0, 100).items[0].unread == 3
    harness.do(messages.mark_read, BOB, CHANNEL, 1000)
    harness.do(messages.mark_read, BOB, first.channel, 1000)
    assert counts(harness, BOB) == (1, 1, 2)
    [card] = read(harness, own_board, BOB, BoardQuery()).stages["needs_human"].items
    assert (card.is_followed, card.unread, card.needs_you) == (True, 1, 2)


def test_a_thread_counts_only_while_it_is_followed(harness):
    thread = harness.open("a").thread("Go")
    thread.say("@ada earlier")
    for _ in range(2):
        harness.do(follow, BOB, thread.channel)
    assert counts(harness, BOB) == (0, 0, 0)
    thread.say("@bob later")
    assert counts(harness, BOB) == (1, 1, 1)
    thread.call("a", "ask_human", question="Which?")
    for by in (ADA, BOB, BOB):
        harness.do(unfollow, by, thread.channel)
    assert counts(harness, ADA) == counts(harness, BOB) == (0, 0, 0)
    thread.say("@ada more")
    assert counts(harness, BOB) == (0, 0, 0)


def test_resolving_a_thread_leaves_nothing_unread(harness):
    thread = harness.open().thread("Go", by=BOB)
    harness.do(close.close_channel, ADA, thread.channel, "finished", "")
    assert counts(harness, BOB) == (0, 0, 0)


def test_marking_all_as_read_spares_later_replies_and_other_channels(harness):
    harness.open().open(name="other")
    threads = [harness.inside(name).thread("Go", by=BOB) for name in ("other", CHANNEL, CHANNEL)]
    _, seen, _ = (thread.say("A reply") for thread in threads)
    harness.do(mark_threads_read, BOB, CHANNEL, seen.id)
    assert [each.unread_in_threads for each in read(harness, unread_after, BOB, 0, 100).items] == [1, 1]
    harness.do(mark_threads_read, BOB, None, None)
    assert [each.unread_in_threads for each in read(harness, unread_after, BOB, 0, 100).items] == [0, 0]


def test_only_a_member_follows_and_only_a_thread(harness):
    thread = harness.open().thread("Go")
    for action in (follow, unfollow):
        with pytest.raises(Conflict, match="only a thread"):
            harness.do(action, BOB, CHANNEL)
        with pytest.raises(NotFound):
            harness.do(action, EVE, thread.channel)
    assert followers(harness.inside(CHANNEL)) == ["ada", "bob"]
    harness.change(owner="bob", members=[])
    with pytest.raises(Conflict, match="only members of #room"):
        harness.do(follow, ADA, thread.channel)


def test_the_inbox_and_a_push_name_a_thread_by_its_root_message(harness):
    thread = harness.open("a").thread("Fix **the** {build}", by=BOB)
    thread.reply("a", "@you done")
    [item] = read(harness, items_after, BOB, 0, 100).items
    assert (item.channel, item.parent, item.thread_title) == (thread.channel, CHANNEL, "Fix the {build}")
    assert _notification(item)["title"] == "a mentioned you in #room, on “Fix the {build}”"
    assert item.link == f"/channels/{thread.channel}?at={item.seq}"


def test_following_gives_nothing_to_someone_who_is_no_longer_in_the_channel(harness):
    harness.open("a").open(name="other")
    harness.thread("Go", by=BOB).reply("a", "@you which?")
    [alert], [room] = harness.rows(Alert), harness.rows(Channel, name=CHANNEL)
    assert read(harness, item_of, BOB, alert.id)
    harness.do(lambda ctx: ctx.db.delete(Membership, channel_id=room.id, human="bob"))
    assert read(harness, item_of, BOB, alert.id) is None
    assert counts(harness, BOB) == (0, 0, 0)
    assert not any(page.items for page in read(harness, own_board, BOB, BoardQuery()).stages.values())
    harness.do(lambda ctx: ctx.db.insert(Membership, channel_id=room.id, human="bob"))
