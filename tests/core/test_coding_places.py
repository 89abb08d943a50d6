import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.core.coding_places import WAITING, PlaceState, assign_places, places_for

BLOCKED, QUEUED, WORKING, PAUSED, IDLE, ENDING = PlaceState


@pytest.mark.parametrize(("memory_mb", "places"), [(512, 1), (2048, 1), (4096, 3), (7800, 6), (65536, 63)])
def test_places_grow_with_memory_and_are_never_none(memory_mb, places):
    assert places_for(memory_mb) == places


def test_turns_get_places_in_the_order_of_their_arrival():
    assert assign_places([BLOCKED, WORKING, BLOCKED, QUEUED], 2) == [WORKING, WORKING, BLOCKED, BLOCKED]


def test_only_the_least_recently_used_idle_process_makes_room():
    assert assign_places([IDLE, IDLE, QUEUED], 2) == [ENDING, IDLE, QUEUED]


def test_a_process_holds_its_place_until_it_has_ended_and_no_other_is_ended_meanwhile():
    assert assign_places([ENDING, IDLE, QUEUED], 2) == [ENDING, IDLE, QUEUED]


def test_a_paused_turn_takes_half_a_place():
    assert assign_places([PAUSED, BLOCKED, BLOCKED], 1) == [PAUSED, WORKING, BLOCKED]
    assert assign_places([PAUSED, PAUSED, BLOCKED], 1) == [PAUSED, PAUSED, BLOCKED]


def test_no_process_is_kept_idle_while_resumed_turns_overfill_the_host():
    assert assign_places([WORKING, IDLE], 1) == [WORKING, ENDING]


def test_a_draining_host_starts_no_blocked_turn():
    assert assign_places([BLOCKED, QUEUED], 2, is_draining=True) == [BLOCKED, WORKING]


@given(st.lists(st.sampled_from(PlaceState)), st.integers(1, 8))
def test_an_assignment_overfills_nothing_wastes_nothing_and_is_stable(claims, places):
    assigned = assign_places(claims, places)
    taken = sum(map(assigned.count, (WORKING, IDLE, ENDING))) + assigned.count(PAUSED) // 2
    if assigned.count(WORKING) > claims.count(WORKING):
        assert taken <= places
    if any(state in WAITING for state in assigned):
        assert taken >= places
    assert not (BLOCKED in assigned and IDLE in assigned)
    assert assign_places(assigned, places) == assigned
