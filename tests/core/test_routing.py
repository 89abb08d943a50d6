from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.messages.routing import Participants, ReplyPath, Wake, route_message, route_reply
from orchestra.core.turns.input_queue import CreateTurn, JoinTurn, UnstartedTurn, choose_turn_for_input

OPEN = Participants(agents=("a", "b", "c"), humans=("ada", "bob"))
SECRETARY = replace(OPEN, secretary="b")


@pytest.mark.parametrize(
    ("participants", "text", "last_agent", "woken"),
    [
        (OPEN, "@c @b @C", None, "cb"),
        (OPEN, "@all and @b", None, "abc"),
        (OPEN, "@bob look", "c", ""),
        (OPEN, "@bob @c look", None, "c"),
        (OPEN, "hello", None, "a"),
        (OPEN, "hello", "c", "c"),
        (OPEN, "hello", "departed", "a"),
        (OPEN, "@stranger hello", None, "a"),
        (replace(OPEN, lead="b"), "hello", None, "b"),
        (replace(OPEN, mention_only=True), "hello", "c", ""),
        (replace(OPEN, agents=()), "hello", None, ""),
        (SECRETARY, "@a @c", None, "b"),
        (SECRETARY, "@all", None, "b"),
        (SECRETARY, "hello", "c", "b"),
        (SECRETARY, "@bob look", None, ""),
    ],
)
def test_a_human_message_wakes(participants, text, last_agent, woken):
    assert "".join(wake.agent for wake in route_message(participants, "ada", text, last_agent).wakes) == woken


def test_a_human_is_told_of_unknown_handles_and_notifies_only_others():
    route = route_message(OPEN, "ada", "@ada @bob @nobody", None)
    assert (route.notified, route.unknown) == (("bob",), ("nobody",))


@pytest.mark.parametrize(
    ("askers", "text", "woken"),
    [
        ("", "done", {}),
        ("", "@a @b help", {"a": "c", "b": "c"}),
        ("ab", "done", {"b": "a"}),
        ("ab", "@a here you are", {"a": ""}),
        ("a", "@b help, and @a wait", {"b": "ac", "a": ""}),
        ("a", "@c note to self", {"a": ""}),
        ("a", "@all done", {"a": ""}),
        ("a", "@stranger done", {"a": ""}),
        ("a", "@bob which one?", {}),
        ("a", "@you which one?", {}),
    ],
)
def test_a_reply_follows_the_return_path(askers, text, woken):
    route = route_reply(OPEN, "c", text, ReplyPath(("ada",), tuple(askers)), ["ada"])
    assert {wake.agent: "".join(wake.path.askers) for wake in route.wakes} == woken


def test_a_secretary_notifies_whoever_you_means_and_wakes_nobody():
    route = route_reply(SECRETARY, "b", "@bob, @you: I asked @a", ReplyPath(("bob",)), ["ada", "bob"])
    assert (route.wakes, route.notified) == ((), ("bob", "ada"))


@given(st.lists(st.sampled_from(OPEN.agents), max_size=30))
def test_work_that_stops_asking_comes_home_by_itself(asked):
    wake = Wake("a", "human", ReplyPath(("ada",)))
    for peer in asked:
        wake = next(iter(route_reply(OPEN, wake.agent, f"@{peer}", wake.path, ["ada"]).wakes), wake)
        assert len({*wake.path.askers, wake.agent}) == len(wake.path.askers) + 1
    for asker in reversed(wake.path.askers):
        [wake] = route_reply(OPEN, wake.agent, "done", wake.path, ["ada"]).wakes
        assert wake.agent == asker
    assert route_reply(OPEN, wake.agent, "done", wake.path, ["ada"]).wakes == ()


def waiting(held=False, askers=(), chain=1, human_woken=False):
    return UnstartedTurn(7, held, askers, chain, human_woken)


@pytest.mark.parametrize(
    ("kind", "chain", "allowance", "turn", "placement"),
    [
        ("answer", 1, 0, waiting(), JoinTurn(7, changes_chain=False)),
        ("answer", 1, 5, waiting(askers=("x",)), CreateTurn(held=False)),
        ("answer", 1, 0, waiting(askers=("x",)), CreateTurn(held=True)),
        ("dispatch", 1, 5, waiting(), CreateTurn(held=False)),
        ("human", 2, 0, waiting(), JoinTurn(7, changes_chain=True)),
        ("answer", 2, 5, waiting(human_woken=True), JoinTurn(7, changes_chain=False)),
        ("answer", 2, 5, waiting(), JoinTurn(7, changes_chain=True)),
        ("answer", 2, 0, waiting(), CreateTurn(held=True)),
        ("answer", 1, 0, waiting(held=True), JoinTurn(7, changes_chain=False)),
        ("human", 2, 5, waiting(held=True), CreateTurn(held=False)),
    ],
)
def test_an_input_shares_a_turn_or_gets_its_own(kind, chain, allowance, turn, placement):
    assert choose_turn_for_input(Wake("a", kind, ReplyPath(("ada",))), chain, allowance, [turn]) == placement
