"""The rules by which nodes share hosts, drafts and notices."""

import asyncio
import json
from concurrent.futures import Future
from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.actions.hosts import connections
from orchestra.actions.hosts.connections import HostConnectionId
from orchestra.actions.people import accounts
from orchestra.core.notify_chunks import PIECE_CHARS, ChunkJoiner, split_into_chunks
from orchestra.core.secrets.secret_masking import InstallationMasks
from orchestra.live.drafts import Drafts, ReplyDraft
from orchestra.orchestrator.cluster.forwarding import Forwarding
from orchestra.orchestrator.cluster.node import JOINED, LEFT, Node
from orchestra.orchestrator.link.host_registry import HostRegistry
from orchestra.orchestrator.loops.deadlines import DeadlineWatcher
from orchestra.orchestrator.loops.idle import IdlePeriod
from orchestra.protocol.rpc import DISCOVER, LinkClosed
from orchestra.protocol.turns import VERSION
from orchestra.queries.access import digest
from orchestra.store.tables import Host, Token
from support.action_harness import HOST
from support.installation import TIMEOUT_S

HERE, THERE = 1, 2
DRAFT = ReplyDraft(channel_id=1, turn=1, attempt=1, generation=1, agent="a", lane="front")


def arrive(harness, node, number):
    harness.do(
        connections.host_arrived,
        "local",
        "one",
        "boot",
        {harness.turn("a").generation_id},
        line=HostConnectionId(node, number),
    )


@pytest.fixture
def node(harness):
    """It leads, while the host works on a turn through another node."""
    harness.open("a").say("go")
    arrive(harness, THERE, 10)
    node = Node()
    node.id, node.present = HERE, {HERE, THERE}
    return node


@pytest.fixture
def after(harness, node):
    """Lets time pass for the node, and returns the turn's state."""
    watcher = DeadlineWatcher(harness.actions, HostRegistry(harness.actions, 15, node))

    def after(seconds):
        harness.wait(seconds)
        # As the other node's commits would.
        harness.actions.notifier.notify(())
        asyncio.run(watcher.tick(seconds))
        return harness.turns[0].removeprefix("a ")

    return after


def test_a_host_on_another_node_is_that_nodes_to_watch_even_while_it_drains(harness, after):
    assert after(60) == "active"
    harness.do(connections.host_is_leaving, HOST, 10)
    assert after(60) == "active"
    harness.do(connections.host_link_dropped, HOST, 10)
    assert [after(15), after(1)] == ["active", "queued"]


@pytest.mark.parametrize(("stuck", "timeout_s"), [(set(), 15), ({THERE}, 45)])
def test_the_host_of_a_dead_node_has_one_timeout_to_move_and_of_a_frozen_node_three(
    harness, node, after, stuck, timeout_s
):
    node.present, node.stuck = {HERE}, stuck
    assert after(0) == "active"
    assert not harness.rows(Host, connected=True)
    assert [after(timeout_s - 1), after(2)] == ["active", "queued"]


def test_silence_starts_again_with_each_link(harness, after):
    harness.do(connections.host_link_dropped, HOST, 10)
    after(14)
    arrive(harness, THERE, 11)
    harness.do(connections.host_link_dropped, HOST, 11)
    assert after(14) == "active"


def test_only_the_node_that_leads_keeps_deadlines_and_from_when_it_leads(harness, node, after):
    node.leads = False
    harness.stop()
    assert after(60) == "interrupted"
    node.leads = True
    assert [after(4), after(1)] == ["interrupted", "aborted"]


def test_a_late_word_about_an_older_link_changes_nothing(harness, node):
    arrive(harness, HERE, 11)
    harness.do(connections.host_link_dropped, HOST, 10)
    harness.do(connections.host_left, HOST, 10, said_goodbye=False)
    assert (harness.turns, [host.node for host in harness.rows(Host, connected=True)]) == (["a active"], [HERE])


def test_a_node_mends_a_row_that_names_a_link_which_it_does_not_have(harness, after):
    arrive(harness, HERE, 11)
    after(0)
    assert not harness.rows(Host, connected=True)


@pytest.mark.anyio
@pytest.mark.parametrize(("news", "of"), [(JOINED, THERE), (LEFT, HERE)])
async def test_a_forwarded_question_fails_once_either_node_has_been_out_however_briefly(news, of):
    node = Node()
    node.id, node.present = HERE, {HERE, THERE}
    asking = asyncio.create_task(Forwarding(node, None).ask(THERE, HOST, DISCOVER, DISCOVER.params(), 600))
    await asyncio.sleep(0)
    node._hear(JOINED, 3)
    assert not (await asyncio.wait([asking], timeout=0.01))[0]
    node._hear(news, of)
    with pytest.raises(LinkClosed):
        await asyncio.wait_for(asking, TIMEOUT_S)


@pytest.mark.anyio
async def test_a_node_that_is_cut_off_lets_its_host_go_without_waiting_for_the_database(harness, node, monkeypatch):
    host_registry, welcomed = HostRegistry(harness.actions, 15, node), asyncio.Event()
    held = [harness.turn("a").generation_id]
    hello = {"protocol": VERSION, "host_id": "one", "boot_id": "boot", "generations": held, "sandbox": "on"}

    async def frames():
        yield json.dumps({"jsonrpc": "2.0", "id": 1, "method": "hello", "params": hello})
        await asyncio.Event().wait()

    async def send(_):
        welcomed.set()

    serving = asyncio.create_task(host_registry.serve("local", send, frames(), asyncio.Event().wait))
    await asyncio.wait_for(welcomed.wait(), TIMEOUT_S)
    with monkeypatch.context() as patch:
        patch.setattr(harness.actions.database, "write", lambda _: Future())
        node.is_joined = False
        node._hear(LEFT, HERE)
        await asyncio.wait_for(serving, TIMEOUT_S)
    assert [host.node for host in harness.rows(Host, connected=True)] == [HERE]
    node.is_joined = True
    await DeadlineWatcher(harness.actions, host_registry).tick(0)
    assert (harness.turns, harness.rows(Host, connected=True)) == (["a active"], [])


def test_a_nodes_new_local_token_replaces_its_own_and_no_other_nodes(harness):
    _, _, *kept = [harness.do(accounts.renew_local_host_token, folder) for folder in ("", "one", "two", "one")]
    assert {token.digest for token in harness.rows(Token, kind="local-host")} == set(map(digest, kept))


def test_a_lull_ends_with_a_commit_when_something_is_due_and_when_the_clock_goes_back(harness):
    idle = IdlePeriod(harness.actions)
    for end in (
        lambda: asyncio.run(harness.actions.do(lambda _: None)),
        lambda: harness.wait(2),
        lambda: harness.wait(-2),
    ):
        assert idle.is_over()
        idle.begin(None, harness.now + timedelta(seconds=3))
        harness.wait(1)
        assert not idle.is_over()
        end()
        assert idle.is_over()


def test_a_draft_takes_no_text_from_an_older_link_or_past_a_gap():
    drafts = Drafts()
    assert not drafts.copy(replace(DRAFT, link=2, text="end"), 6)
    assert drafts.copy(replace(DRAFT, link=2, text="start "), 0)
    assert drafts.copy(replace(DRAFT, link=2, text="end"), 6)
    assert not drafts.copy(replace(DRAFT, link=1, text="stale"), 0)
    assert not drafts.write(drafts.get(1), 0, "stale", InstallationMasks(), link=1)
    assert not drafts.copy(replace(DRAFT, link=3, text="another's end"), 6)
    assert drafts.text(1, attempt=1) == "start end"


def test_a_late_order_for_an_earlier_attempt_leaves_the_draft_of_a_later_one():
    drafts = Drafts()
    drafts.copy(replace(DRAFT, attempt=2, text="start "), 0)
    drafts.open(DRAFT)
    drafts.copy(replace(DRAFT, attempt=2, text="end"), 6)
    assert drafts.text(1, attempt=2) == "start end"


@given(st.lists(st.integers(1, 3) | st.sampled_from([PIECE_CHARS - 1, PIECE_CHARS, PIECE_CHARS + 1]), min_size=1))
def test_a_parcel_of_any_length_fits_notices_and_arrives_whole(lengths):
    parcels, sender = ChunkJoiner(), 2**31 - 1
    text = "".join(" x"[place % 2] * length for place, length in enumerate(lengths))
    pieces = split_into_chunks(sender, text)
    # PostgreSQL would fold two that are alike into one.
    assert max(map(len, pieces)) < 8_000 and len(set(pieces)) == len(pieces)
    assert list(map(parcels.add, pieces)) == [*[None] * (len(pieces) - 1), (sender, text)]
