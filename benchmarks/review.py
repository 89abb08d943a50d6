"""Transcripts, the inspector and a long chain, among a million messages.

Half of the messages are in one channel, and the rest in 199 others. The rare agent, human, outcome and channel occur
only at the very beginning, which is the worst place for a reader who starts with the newest.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

from benchmarks.harness import Bench, Row
from orchestra.actions.agents.settings import create_agent
from orchestra.actions.channels.settings import create_channel
from orchestra.actions.context import ActionContext, Actions
from orchestra.actions.people import accounts
from orchestra.core.people.permissions import OPERATOR, Caller
from orchestra.core.turns.states import State
from orchestra.queries.access import channel_access
from orchestra.queries.review.chains import chain_view
from orchestra.queries.review.inspection import inspect
from orchestra.queries.review.transcripts import transcript
from orchestra.schemas.reviews import WhichTranscripts
from orchestra.schemas.specs import AgentSpec, ChannelSpec, HumanSpec
from orchestra.store.rows import Reader
from orchestra.store.tables import Chain, EventRow, Message, Review, Table, Turn

CHANNELS = 200
LONG_CHAIN = 5_000
RARE = 60
START = datetime(2025, 1, 1, tzinfo=UTC)
ADMIN, MEMBER = Caller("admin", admin=True), Caller("rare", admin=False)


def set_up(ctx: ActionContext) -> None:
    for handle in ("admin", "often", "rare"):
        accounts.add_human(ctx, OPERATOR, HumanSpec(handle=handle, admin=handle == "admin"))
    for handle in ("busy", "idle"):
        spec = {"handle": handle, "runner": {"kind": "script", "replies": ["-"]}}
        create_agent(ctx, ADMIN, AgentSpec.model_validate(spec))
    for number in range(1, CHANNELS + 2):
        members = ["rare"] if number > CHANNELS else ["often"]
        create_channel(ctx, ADMIN, ChannelSpec(name=f"c{number}", agents=["busy", "idle"], members=members))


def fill(ctx: ActionContext, numbers: list[int]) -> None:
    """For each number: a human's message, its chain, one turn with its events, and a reply."""
    rows: dict[type[Table], list[dict[str, Any]]] = {Chain: [], Turn: [], Message: [], EventRow: [], Review: []}
    for id in numbers:
        is_rare, at = id <= 2 * RARE, START + timedelta(seconds=30 * id)
        channel = 1 if id % 2 else CHANNELS + 1 if is_rare else 2 + id // 2 % (CHANNELS - 1)
        human, agent = ("rare", "idle") if is_rare else ("often", "busy")
        rows[Chain].append({"id": id, "channel_id": channel, "opener": human})
        turn = {"id": id, "channel_id": channel, "agent": agent, "role": "peer", "humans": [human], "askers": []}
        turn |= {"state": State.FAILED if is_rare else State.COMPLETED, "human_woken": True, "narration": []}
        turn |= {"chain_id": 2 * RARE + 1 if 0 < id - 2 * RARE <= LONG_CHAIN else id, "plan": []}
        usage = {"input_tokens": 900, "output_tokens": 90, "cost_usd": 0.01}
        rows[Turn].append(turn | {"usage": usage, "created_at": at, "started_at": at, "ended_at": at})
        said = {"channel_id": channel, "lane": "front", "text": "word " * 40, "routing": {}, "created_at": at}
        rows[Message].append(said | {"seq": 9 * id, "author": human, "author_kind": "human", "turn_id": None})
        rows[Message].append(said | {"seq": 9 * id + 2, "author": agent, "author_kind": "agent", "turn_id": id})
        woken = {"state": "queued", "chain": id, "message_id": None, "cause_turn_id": None}
        ended = {"outcome": "completed", "aborted": False}
        for seq, kind, fields in ((9 * id + 1, "agent.woken", woken), (9 * id + 3, "agent.turn_complete", ended)):
            event = {"channel_id": channel, "seq": seq, "kind": kind, "at": at, "lane": "front"}
            rows[EventRow].append(event | {"fields": fields | {"turn_id": id, "agent": agent}})
        if id % 500 == 1:
            rows[Review].append({"turn_id": id, "channel_id": channel, "state": "flagged"})
    for table, values in rows.items():
        ctx.db.insert_many(table, values)


def reads(actions: Actions, turns: int) -> dict[str, Callable[[Reader], object]]:
    def page(caller: Caller = ADMIN, **filters: object) -> Callable[[Reader], object]:
        query = WhichTranscripts.model_validate({"order": "newest", "limit": 50} | filters)
        return partial(transcript, caller=caller, query=query)

    return {
        "every channel": page(),
        "a member of one quiet channel": page(MEMBER),
        "a day in the middle": page(until=(START + timedelta(seconds=15 * turns)).date()),
        "a busy agent": page(agent="busy"),
        "a rare agent": page(agent="idle"),
        "a busy human": page(human="often"),
        "a rare human": page(human="rare"),
        "a rare outcome": page(outcome="failed"),
        "flagged": page(review="flagged"),
        "a busy agent and an outcome that it never had": page(agent="busy", outcome="failed"),
        "a busy human and a rare agent": page(human="often", agent="idle"),
        "the inspector": lambda db: inspect(db, channel_access(db, ADMIN, "c1"), actions.drafts, turns // 2 | 1),
        f"a chain of {min(LONG_CHAIN, turns - 2 * RARE):,} turns": lambda db: chain_view(
            db, channel_access(db, ADMIN, "c1"), START, 2 * RARE + 1, 0, 200
        ),
    }


def measure(bench: Bench) -> Iterator[Row]:
    turns = bench.size(500_000, least=4 * RARE)
    with bench.site() as site, site.actions() as actions:
        actions.run_from_command(set_up)
        numbers = iter(range(1, turns + 1))
        while batch := list(islice(numbers, 10_000)):
            actions.run_from_command(fill, batch)
        for name, read in reads(actions, turns).items():
            times = []
            for _ in range(bench.runs):
                began = time.perf_counter()
                actions.database.read_now(read)
                times.append(time.perf_counter() - began)
            yield Row(f"Review of {2 * turns:,} messages: {name}", f"{1000 * statistics.median(times):.1f} ms")
