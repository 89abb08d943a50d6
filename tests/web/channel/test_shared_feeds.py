"""Many tabs share their reads, and each still gets only what is its own."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial

import pytest

from orchestra.actions import budgets
from orchestra.actions.channels import locked_channel, messages
from orchestra.actions.channels.settings import create_channel, update_channel
from orchestra.actions.people import accounts
from orchestra.core.errors import NotFound, Unauthenticated
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.live.drafts import ReplyDraft
from orchestra.live.notifier import Notification, drafts_of, events_of
from orchestra.protocol.turns import Usage
from orchestra.queries.access import digest
from orchestra.queries.channels.channel_state import channel_state_of
from orchestra.queries.channels.timeline import entries_after
from orchestra.queries.streams import feeds
from orchestra.queries.streams.audience import reader_groups_of
from orchestra.queries.streams.broadcast import Broadcast, Subscriber
from orchestra.queries.streams.feeds import Feeds
from orchestra.queries.streams.send_buffer import SendBuffer
from orchestra.schemas.specs import ChannelSpec, HumanSpec
from orchestra.schemas.spending import MonthlyLimits
from orchestra.store.tables import Channel, Token
from orchestra.web.channel import page_updates
from orchestra.web.channel.page_updates import ChannelFeed, Tab
from orchestra.web.channel.socket_frames import draw_entries, render_channel_state
from orchestra.web.markdown_renderer import Renderer
from support.action_harness import ADA, BOB, CHANNEL, EVE
from support.installation import TIMEOUT_S

CROWD = [Caller(f"guest{number}", admin=False) for number in range(6)]


@pytest.fixture
def open_channel(harness):
    for guest in CROWD:
        harness.do(accounts.add_human, OPERATOR, HumanSpec(handle=guest.handle))
    harness.agent("sam", users=["ada", "bob"])
    return harness.open("sam", made=["sam"], mention_only=True, members=[each.handle for each in (BOB, EVE, *CROWD)])


def with_tabs(harness, scenario):
    """Runs the scenario, which is given a way to open a tab."""
    [channel] = harness.rows(Channel, name=CHANNEL)

    async def run():
        running, make = Feeds(), partial(ChannelFeed, harness.actions, channel.id, Renderer())
        async with asyncio.timeout(TIMEOUT_S), AsyncExitStack() as stack:

            async def open_tab(caller, cursor=channel.seq):
                buffer = SendBuffer(digest(harness.do(accounts.issue, "session", caller.handle)))
                tab = Tab(buffer, caller, cursor, layout="open-both" if caller.admin else "open-front")
                await stack.enter_async_context(running.following("room", make, tab))
                return buffer

            await scenario(open_tab)

    asyncio.run(run())


async def until(buffer, text):
    """The entries, and the state's parts, up to the frame that has the text."""
    frames = [await buffer.take()]
    while text not in frames[-1]:
        frames.append(await buffer.take())
    return ["".join(json.loads(frame).get(part, "") for frame in frames) for part in ("entries", "state")]


def squeezed(html):
    """Entries that are drawn one by one have other white space between them."""
    return str(html).replace("<", " <").split()


def say(harness, text, by=BOB):
    return harness.actions.do(messages.post_message, by, CHANNEL, text, "a-client-id-" + text[-9:].replace(" ", "-"))


def test_each_reader_gets_what_would_be_drawn_for_them_alone(open_channel):
    open_channel.say("@sam go", by=BOB)
    open_channel.call("sam", "todo_list")
    open_channel.say("For @guest1 and @guest2", by=CROWD[0], client_id="mine")
    open_channel.submit("sam", open_channel.ask_for("sam", "ask_human", question="Which one?"))
    open_channel.say("The end", by=CROWD[1])

    async def scenario(open_tab):
        outlets = {caller: await open_tab(caller, 0) for caller in (ADA, BOB, EVE, *CROWD)}
        for caller, buffer in outlets.items():
            entries, _ = open_channel.read(entries_after, 0, 200, by=caller)
            state = open_channel.read(
                channel_state_of,
                open_channel.actions.drafts,
                open_channel.now,
                [it.author for it in entries],
                by=caller,
            )
            alone = [await draw_entries(Renderer(), state, entries), "".join(render_channel_state(state))]
            assert state.pending
            assert list(map(squeezed, await until(buffer, "The end"))) == list(map(squeezed, alone))

    with_tabs(open_channel, scenario)


def test_a_message_is_read_once_for_all_plain_members_and_leaves_the_scene_unread(open_channel, monkeypatch):
    reads = []
    monkeypatch.setattr(feeds, "_REVIEW_S", 10 * TIMEOUT_S)

    def counted(query):
        return lambda *arguments: reads.append(query.__name__) or query(*arguments)

    async def scenario(open_tab):
        outlets = [await open_tab(guest) for guest in CROWD]
        for buffer in outlets:
            await until(buffer, "state")
        # In the same round for all, which leaves them with the same state.
        await say(open_channel, "the first")
        for buffer in outlets:
            await until(buffer, "the first")
        for query in (entries_after, channel_state_of):
            monkeypatch.setattr(page_updates, query.__name__, counted(query))
        await say(open_channel, "the second")
        for buffer in outlets:
            await until(buffer, "the second")

    with_tabs(open_channel, scenario)
    # A round may see the first message before its notification arrives, and then looks once more.
    assert reads in (["entries_after"], ["entries_after"] * 2)


def test_someone_who_was_removed_gets_no_later_message_though_no_bell_has_rung_for_it(open_channel):
    async def scenario(open_tab):
        leaver, stayer = await open_tab(EVE), await open_tab(CROWD[0])
        await until(leaver, "state")
        open_channel.change(members=["bob", "guest0"])
        await say(open_channel, "after you left")
        await until(stayer, "after you left")
        with pytest.raises(NotFound):
            await until(leaver, "after you left")

    with_tabs(open_channel, scenario)


def test_readers_at_many_cursors_and_one_who_stalls_each_get_every_message_once(open_channel):
    seqs = [open_channel.say(f"number {number}.").seq for number in range(8)]

    async def scenario(open_tab):
        stalled = await open_tab(EVE, seqs[0] - 1)
        stalled.put(json.dumps({"padding": "x" * 100_000}))
        outlets = [await open_tab(guest, seq - 1) for guest, seq in zip(CROWD, seqs, strict=False)]
        await say(open_channel, "number 8.")
        for first, buffer in (*enumerate(outlets), (0, stalled)):
            entries, _ = await until(buffer, "number 8.")
            assert [part[0] for part in entries.split("<p>number ")[1:]] == [str(n) for n in range(first, 9)]

    with_tabs(open_channel, scenario)


def test_a_draft_that_grows_after_a_removal_is_not_sent_by_the_round_that_was_already_reading(
    open_channel, monkeypatch
):
    open_channel.say("@sam go", by=BOB)
    turn, drafts, reading, go_on = (
        open_channel.turn("sam"),
        open_channel.actions.drafts,
        threading.Event(),
        threading.Event(),
    )
    drafts.open(ReplyDraft(turn.channel_id, turn.id, turn.attempt, turn.generation_id, "sam", "front"))

    def slowly(*arguments):
        reading.set()
        go_on.wait(TIMEOUT_S)
        return entries_after(*arguments)

    async def scenario(open_tab):
        leaver = await open_tab(EVE)
        await asyncio.to_thread(reading.wait, TIMEOUT_S)
        stayer = await open_tab(CROWD[0])
        await open_channel.actions.do(update_channel, ADA, CHANNEL, {"members": ["bob", "guest0"]})
        drafts.write(drafts.get(turn.id), 0, "after you left", InstallationMasks([]))
        open_channel.actions.notifier.notify([Notification(drafts_of(turn.channel_id), turn.id)])
        go_on.set()
        with pytest.raises(NotFound):
            await until(leaver, "after you left")
        await until(stayer, "after you left")

    monkeypatch.setattr(page_updates, "entries_after", slowly)
    with_tabs(open_channel, scenario)


def streaming(harness):
    """Starts a turn, and returns a function that replaces its draft's text."""
    harness.say("@sam go", by=BOB)
    turn, drafts = harness.turn("sam"), harness.actions.drafts
    drafts.open(ReplyDraft(turn.channel_id, turn.id, turn.attempt, turn.generation_id, "sam", "front"))

    def write(text):
        drafts.write(drafts.get(turn.id), 0, text, InstallationMasks([]))
        harness.actions.notifier.notify([Notification(drafts_of(turn.channel_id), turn.id)])

    return write


async def change_with(buffer, text):
    while text not in (frame := await buffer.take()):
        pass
    [change] = json.loads(frame)["drafts"].values()
    return change


def test_a_tab_is_sent_only_the_blocks_of_a_draft_that_it_lacks(open_channel):
    write, start = streaming(open_channel), "A paragraph.\n\n" * 200

    async def scenario(open_tab):
        early = await open_tab(EVE)
        write(start + "Then")
        await change_with(early, "Then")
        write(start + "Then more")
        assert await change_with(early, "more") == {"kept": 1, "blocks": ["<p>Then more</p>\n"]}
        whole = {"kept": 0, "blocks": ["<p>A paragraph.</p>\n" * 200, "<p>Then more</p>\n"]}
        assert await change_with(await open_tab(CROWD[0]), "more") == whole
        write("Afresh")
        assert await change_with(early, "Afresh") == {"kept": 0, "blocks": ["<p>Afresh</p>\n"]}

    with_tabs(open_channel, scenario)


def test_an_event_does_not_wait_while_drafts_are_gathered(open_channel, monkeypatch):
    monkeypatch.setattr(page_updates, "_GATHER_DRAFTS_S", 10 * TIMEOUT_S)
    write = streaming(open_channel)

    async def scenario(open_tab):
        buffer = await open_tab(EVE)
        await until(buffer, "state")
        write("Some words")
        await say(open_channel, "at once")
        entries, _ = await until(buffer, "at once")
        assert "<p>at once</p>" in entries

    with_tabs(open_channel, scenario)


def test_posting_reads_the_members_only_for_a_mention(open_channel, monkeypatch):
    reads, members_of = [], locked_channel.members_of
    monkeypatch.setattr(locked_channel, "members_of", lambda *given: reads.append(given) or members_of(*given))
    open_channel.say("Good morning", by=BOB)
    assert not reads
    open_channel.say("Good morning, ＠eve", by=BOB)
    assert len(reads) == 1


def test_a_quiet_page_learns_that_another_channel_has_spent_the_month_s_budget(open_channel, monkeypatch):
    monkeypatch.setattr(feeds, "_REVIEW_S", 0.02)
    open_channel.do(budgets.set_monthly_budget, ADA, MonthlyLimits(budget_tokens=100))
    open_channel.do(create_channel, ADA, ChannelSpec(name="other", agents=["sam"]))
    open_channel.say("@sam go", channel="other")

    async def scenario(open_tab):
        buffer = await open_tab(EVE)
        await until(buffer, "state")
        open_channel.reply("sam", "Done.", usage=Usage(input_tokens=100))
        await until(buffer, "is spent")

    with_tabs(open_channel, scenario)


def test_a_revoked_token_ends_its_connection_even_if_no_bell_rings(open_channel, monkeypatch):
    monkeypatch.setattr(feeds, "_REVIEW_S", 0.02)

    async def scenario(open_tab):
        buffer = await open_tab(EVE)
        await until(buffer, "state")
        open_channel.do(lambda ctx: ctx.db.delete(Token, digest=buffer.digest))
        with pytest.raises(Unauthenticated):
            await buffer.take()

    with_tabs(open_channel, scenario)


def test_a_tab_that_catches_up_on_long_messages_does_not_hold_up_the_others(open_channel, monkeypatch):
    monkeypatch.setattr(page_updates, "_CATCH_UP_CHARS", 1_500)
    for number in range(8):
        open_channel.say(f"number {number}. " + "long " * 200)

    async def scenario(open_tab):
        await until(await open_tab(CROWD[0]), "state")
        late, rounds = await open_tab(EVE, 0), []
        while not any("7" in each for each in rounds):
            entries = json.loads(await late.take()).get("entries", "")
            rounds.append([part[0] for part in entries.split("<p>number ")[1:]])
        assert ["".join(each) for each in rounds if each] == ["01", "23", "45", "67"]

    with_tabs(open_channel, scenario)


def test_a_reader_who_keeps_up_is_in_every_round_and_those_who_are_behind_take_turns(harness):
    served = []

    class Endless(Broadcast):
        async def update(self, subscribers):
            served.append({each.cursor for each in subscribers})
            self.request_another_round([each for each in subscribers if each.cursor < 100])

    async def scenario():
        feed = Endless(harness.actions, 1)
        for cursors in ([100], [1, 1, 2, 3, 4], [], [], []):
            feed.followers |= {Subscriber(SendBuffer("a digest"), BOB, cursor) for cursor in cursors}
            await feed.serve({Notification(events_of(1))})

    asyncio.run(scenario())
    assert all(100 in cursors for cursors in served)
    assert served[1] | served[2] == served[3] | served[4] == {1, 2, 3, 4, 100}


def test_only_those_whom_something_sets_apart_have_a_party_of_their_own(open_channel):
    readers = [Subscriber(None, caller, 0) for caller in (ADA, BOB, EVE, *CROWD, Caller("outsider", admin=False))]
    groups, refused = open_channel.actions.database.read_now(
        reader_groups_of, open_channel.rows(Channel)[0].id, readers
    )
    assert [(group.access.caller.handle, len(group.readers)) for group in groups] == [("ada", 1), ("bob", 1), ("", 7)]
    assert refused == readers[-1:]


def test_a_session_that_expires_ends_its_connection_at_the_next_heartbeat(harness):
    async def scenario():
        buffer = SendBuffer("a digest")
        buffer.expires_at = harness.now + timedelta(seconds=10)
        with buffer.send_heartbeats("{}", 0.001, lambda: harness.now):
            assert await buffer.take() == "{}"
            harness.wait(10)
            with pytest.raises(Unauthenticated):
                await buffer.take()

    asyncio.run(scenario())
