from orchestra.core.people.passwords import PER_ADDRESS, PER_HANDLE, WINDOW_S, Throttle


def test_a_handle_is_closed_from_every_address_until_its_oldest_try_has_aged():
    throttle = Throttle()
    assert not any(throttle.admit("ada", f"address {second}", second) for second in range(PER_HANDLE))
    assert throttle.admit("ada", "elsewhere", 100) == WINDOW_S - 100
    assert throttle.admit("ada", "elsewhere", WINDOW_S) == 0
    assert throttle.admit("ada", "elsewhere", WINDOW_S) == 1


def test_one_person_hammering_a_shared_address_does_not_close_it():
    throttle = Throttle()
    for _ in range(PER_ADDRESS * 2):
        throttle.admit("ada", "proxy", 0)
    assert throttle.admit("bob", "proxy", 0) == 0


def test_trying_many_handles_closes_an_address_except_to_those_who_have_signed_in_from_it():
    throttle = Throttle()
    throttle.forgive("ada", "office", 0)
    assert not any(throttle.admit(f"guess-{number}", "office", 0) for number in range(PER_ADDRESS))
    assert throttle.admit("bob", "office", 0) == WINDOW_S
    assert throttle.admit("bob", "home", 0) == 0
    assert throttle.admit("ada", "office", 0) == 0


def test_right_passwords_use_up_nothing():
    throttle = Throttle()
    for second in range(PER_ADDRESS * 2):
        assert throttle.admit(f"human-{second}", "office", second) == 0
        throttle.forgive(f"human-{second}", "office", second)
