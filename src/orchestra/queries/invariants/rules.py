"""Defines a promise as a set of rules, each of which is a query for the rows that break it.

Rules are plain SQL that both databases accept, apart from three functions that read a key of a JSON column. No index
covers what is in JSON, so a rule never joins two such sets: it sorts them together, with EXCEPT, GROUP BY or a window.
That keeps each rule at n log n whatever the planner estimates.
"""

import re
from dataclasses import dataclass

_CALL = re.compile(r"(text_in|number_in|length_in)\(([\w.]+), '(\w+)'\)")
_FUNCTIONS = {
    "sqlite": {
        "text_in": r"CAST(json_extract(\2, '$.\3') AS TEXT)",
        "number_in": r"json_extract(\2, '$.\3')",
        "length_in": r"coalesce(json_array_length(\2, '$.\3'), 0)",
    },
    "postgresql": {
        "text_in": r"(\2 ->> '\3')",
        "number_in": r"CAST(\2 ->> '\3' AS BIGINT)",
        "length_in": r"coalesce(json_array_length(\2 -> '\3'), 0)",
    },
}


@dataclass(frozen=True)
class Rule:
    # Says what is wrong with a row, with `{}` in place of its id.
    fault: str
    # SQL that selects the `channel_id` and `id` of each row that breaks the rule.
    broken: str

    def sql(self, dialect: str) -> str:
        return _CALL.sub(lambda call: call.expand(_FUNCTIONS[dialect][call[1]]), self.broken)


@dataclass(frozen=True)
class Invariant:
    text: str
    # The part of the promise that a database alone cannot verify.
    unseen: str
    rules: tuple[Rule, ...]


# An agent's message that a turn wrote is its reply, unless it is a dispatch's instruction.
IS_REPLY = "m.author_kind = 'agent' AND m.turn_id IS NOT NULL AND length_in(m.routing, 'recipients') = 0"
# The id of the channel whose settings, members and roster the channel `c` has.
HOME = "CASE WHEN c.root_message_id IS NULL THEN c.id ELSE c.parent_id END"
# When a turn is stopped before it began, its inputs are copied to the agent's next turn.
WAS_HANDED_ON = "t.state = 'aborted' AND t.started_at IS NULL"


def outside_a_commit_of(kinds: str, channel: str, time: str) -> str:
    """Returns an SQL condition that a row was not written by the same action as an event of these kinds.

    It compares times, because everything that one action writes has the same time.
    """
    return f"({channel}, {time}) NOT IN (SELECT channel_id, at FROM events WHERE kind IN ({kinds}))"


def delivered_twice_sql(inputs: str) -> str:
    """Returns SQL for the messages that an agent got more than once, not counting a stop's or a retry's copies."""
    return f"""
        SELECT DISTINCT i.channel_id, i.message_id AS id FROM inputs i LEFT JOIN turns t ON t.id = i.turn_id
        WHERE i.message_id IS NOT NULL AND {inputs}
          AND (t.id IS NULL OR NOT ({WAS_HANDED_ON} OR t.retried_as IS NOT NULL))
        GROUP BY i.channel_id, i.message_id, i.agent HAVING count(*) > 1"""
