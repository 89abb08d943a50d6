"""How many statements a hand-off sends, with the reading of the host's next order."""

import pytest

from orchestra.actions.turns.host_reports import report_end
from orchestra.orchestrator.link.orders import SentOrders, read_orders
from orchestra.protocol.history import Response
from orchestra.protocol.turns import EndReport
from orchestra.store.tables import Turn
from support.action_harness import HOST
from support.statements import recorded_statements


def hand_off(harness, agent, other):
    report = EndReport(**harness.about(harness.turn(agent)), outcome="done", response=Response(text=f"@{other} go on"))

    def change(db):
        report_end(ctx := harness.actions._new_context(db), HOST, report)
        [generation] = {each.detail for each in ctx.notifications if each.topic.startswith("orders/")}
        return read_orders(db, ctx.vault, HOST, {generation: SentOrders(window=0)}, {generation})

    with recorded_statements(harness.actions.database.engine) as sent:
        [orders] = harness.actions.database.write(change).result()
    assert orders.start_turn.turn == harness.rows(Turn, agent=other)[-1].id
    return sent


@pytest.mark.parametrize(
    ("in_a_thread", "most"), [(False, {"sqlite": 19, "postgresql": 12}), (True, {"sqlite": 26, "postgresql": 20})]
)
def test_a_hand_off_sends_few_statements(harness, in_a_thread, most):
    thread = harness.open("ping", "pong").say("@ping go", in_new_thread=in_a_thread).thread
    inside = harness.inside(thread) if in_a_thread else harness
    for _ in range(3):
        counts = [len(hand_off(inside, *pair)) for pair in (("ping", "pong"), ("pong", "ping"))]
    assert max(counts) <= most[harness.actions.database.engine.name]
