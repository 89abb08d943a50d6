"""The rules for whom an agent owes an answer."""

import pytest

from orchestra.core.messages.debts import Debt, debts_after, humans_owed

ADA, BOB, EVE = Debt("ada", 1), Debt("bob", 2), Debt("eve", 3)


@pytest.mark.parametrize(
    ("mentioned", "left"),
    [
        (None, [ADA, BOB, EVE]),
        ((), [ADA]),
        (("bob",), [ADA, EVE]),
        (("ada",), [BOB, EVE]),
        (("ada", "bob", "eve"), []),
    ],
)
def test_a_reply_answers_those_whom_it_mentions_or_else_those_whose_results_it_follows(mentioned, left):
    assert debts_after([ADA, BOB], [BOB, EVE], mentioned) == left


def test_you_means_each_member_once():
    assert humans_owed([ADA, Debt("ada", 4), EVE], ["bob", "ada"], {"ada", "bob"}) == ("ada", "bob")
