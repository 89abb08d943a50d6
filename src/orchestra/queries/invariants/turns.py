"""Defines the promises about turns: that they end, that stops and retirements hold, and that chains are bounded."""

from orchestra.queries.invariants.rules import HOME, IS_REPLY, Invariant, Rule

_HAS_ENDED = "state IN ('completed', 'passed', 'failed', 'aborted')"
_IS_STOPPED = "t.state IN ('interrupted', 'aborted')"

ENDED = Invariant(
    "Every wake ends in a turn, and every turn in exactly one boundary.",
    "that a turn which is still queued, held or running will end.",
    (
        Rule(
            "message {} did not reach every agent that it woke",
            """
            SELECT channel_id, id FROM (
                SELECT channel_id, id, length_in(routing, 'woke') + length_in(routing, 'recipients') AS owed
                FROM messages
                UNION ALL
                SELECT m.channel_id, m.id, -count(DISTINCT i.agent) FROM inputs i JOIN messages m ON m.id = i.message_id
                WHERE i.channel_id = m.channel_id OR i.channel_id = m.thread_id GROUP BY m.channel_id, m.id
                UNION ALL
                -- A deleted thread took its inputs with it.
                SELECT m.channel_id, m.id, -length_in(m.routing, 'woke') FROM channels c
                JOIN messages m ON m.id = c.root_message_id WHERE c.deleted_at IS NOT NULL
            ) AS marks GROUP BY channel_id, id HAVING sum(owed) > 0""",
        ),
        Rule(
            "turn {} was woken, and is missing",
            """
            SELECT channel_id, number_in(fields, 'turn_id') AS id FROM events WHERE kind = 'agent.woken'
            EXCEPT SELECT channel_id, id FROM turns""",
        ),
        Rule(
            "input {} waits for the end of a turn, and its agent has none",
            """
            SELECT i.channel_id, i.id FROM inputs i
            WHERE i.turn_id IS NULL AND i.deferred_wake IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM turns t WHERE t.ended_at IS NULL AND t.channel_id = i.channel_id AND t.agent = i.agent
                AND t.started_at IS NOT NULL AND t.state <> 'interrupted'
            )""",
        ),
        Rule(
            "turn {} does not have one boundary if it has ended and none if it has not, or that names another outcome",
            f"""
            SELECT channel_id, id FROM (
                SELECT channel_id, id, state, 1 AS endings, 0 AS boundaries FROM turns WHERE {_HAS_ENDED}
                UNION ALL
                SELECT channel_id, number_in(fields, 'turn_id'), text_in(fields, 'outcome'), 0, 1 FROM events
                WHERE kind = 'agent.turn_complete'
            ) AS marks GROUP BY channel_id, id HAVING sum(endings) <> sum(boundaries) OR min(state) <> max(state)""",
        ),
        Rule(
            "turn {} has a state and a time of ending that disagree",
            f"SELECT channel_id, id FROM turns WHERE ({_HAS_ENDED}) = (ended_at IS NULL)",
        ),
        Rule(
            "turn {} started the same attempt twice",
            """
            SELECT DISTINCT channel_id, id FROM (
                SELECT channel_id, number_in(fields, 'turn_id') AS id, number_in(fields, 'attempt') AS attempt
                FROM events WHERE kind = 'agent.turn_started'
            ) AS starts GROUP BY channel_id, id, attempt HAVING count(*) > 1""",
        ),
        Rule(
            "turn {} was overtaken by another turn of its agent between two attempts",
            """
            SELECT DISTINCT channel_id, id FROM (
                SELECT channel_id, number_in(fields, 'turn_id') AS id, number_in(fields, 'attempt') AS attempt,
                    lag(number_in(fields, 'turn_id')) OVER (
                        PARTITION BY channel_id, text_in(fields, 'agent') ORDER BY seq
                    ) AS previous
                FROM events WHERE kind = 'agent.turn_started'
            ) AS starts WHERE attempt > 1 AND previous <> id""",
        ),
        Rule(
            "turn {} was held by a budget while a tool call had no result",
            """
            SELECT DISTINCT e.channel_id, u.turn_id AS id FROM events e JOIN tool_uses u
            ON u.turn_id = number_in(e.fields, 'turn_id') AND u.attempt = number_in(e.fields, 'attempt')
            WHERE e.kind = 'budget.held' AND u.in_history AND u.ended_at IS NULL""",
        ),
    ),
)

STOPPED = Invariant(
    "Stopped work never comes back, and wakes nobody.",
    "that the processes of stopped work have ended on their host.",
    (
        Rule(
            "turn {} was stopped, and is neither interrupted nor aborted",
            f"SELECT channel_id, id FROM turns t WHERE interrupted_at IS NOT NULL AND NOT {_IS_STOPPED}",
        ),
        Rule(
            "message {} is the reply of a turn that did not complete",
            f"""
            SELECT m.channel_id, m.id FROM messages m JOIN turns t ON t.id = m.turn_id
            WHERE {IS_REPLY} AND t.state <> 'completed'""",
        ),
        Rule(
            "turn {} started, spoke, ran something or woke someone after it was stopped",
            """
            SELECT channel_id, id FROM (
                SELECT channel_id, number_in(fields, 'turn_id') AS id, seq AS stopped, 0 AS acted FROM events
                WHERE CASE kind WHEN 'agent.turn_complete' THEN text_in(fields, 'outcome') = 'aborted'
                      ELSE kind = 'agent.turn_interrupted' END
                UNION ALL
                SELECT channel_id, number_in(fields, 'turn_id'), NULL, seq FROM events
                WHERE kind IN ('agent.turn_started', 'agent.tool_started', 'job.started')
                UNION ALL
                SELECT channel_id, number_in(fields, 'cause_turn_id'), NULL, seq FROM events WHERE kind = 'agent.woken'
                UNION ALL
                SELECT channel_id, turn_id, NULL, seq FROM messages WHERE author_kind = 'agent'
            ) AS marks GROUP BY channel_id, id HAVING max(acted) > min(stopped)""",
        ),
        Rule(
            "turn {} has no input but stopped ones",
            f"""
            SELECT channel_id, id FROM turns t WHERE NOT {_IS_STOPPED}
            AND NOT EXISTS (SELECT 1 FROM inputs i WHERE i.turn_id = t.id AND NOT i.stopped)""",
        ),
        Rule(
            "turn {} goes on, though its dispatch was stopped or its channel closed",
            """
            SELECT t.channel_id, t.id FROM turns t
            JOIN channels c ON c.id = t.channel_id LEFT JOIN dispatches d ON d.id = t.dispatch_id
            WHERE t.ended_at IS NULL AND t.state <> 'interrupted' AND (c.status <> 'open' OR d.state = 'stopped')""",
        ),
        Rule(
            "turn {} goes on, though its agent has left the channel",
            f"""
            SELECT t.channel_id, t.id FROM turns t JOIN channels c ON c.id = t.channel_id
            WHERE t.ended_at IS NULL AND NOT EXISTS (
                SELECT 1 FROM seats s WHERE s.channel_id = {HOME} AND s.agent = t.agent AND s.position IS NOT NULL
            )""",
        ),
        Rule(
            "the thread of message {} is open, though its channel is closed",
            """
            SELECT c.id AS channel_id, c.root_message_id AS id
            FROM channels c JOIN channels home ON home.id = c.parent_id
            WHERE c.root_message_id IS NOT NULL AND c.status = 'open' AND home.status <> 'open'""",
        ),
        Rule(
            "job {} runs on, though its turn or dispatch was stopped or its channel closed",
            f"""
            SELECT j.channel_id, j.id FROM jobs j JOIN turns t ON t.id = j.turn_id
            JOIN channels c ON c.id = j.channel_id LEFT JOIN dispatches d ON d.id = j.dispatch_id
            WHERE j.state = 'running' AND ({_IS_STOPPED} OR c.status <> 'open' OR d.state = 'stopped')""",
        ),
    ),
)

RETIRED = Invariant(
    "A retired generation writes nothing.",
    "which generation wrote a report once its successor had started, or what a cut-off command did to its files.",
    (
        Rule(
            "turn {} is in flight without a live generation",
            """
            SELECT t.channel_id, t.id FROM turns t LEFT JOIN generations g ON g.id = t.generation_id
            WHERE t.state IN ('active', 'interrupted') AND (g.id IS NULL OR g.retired_at IS NOT NULL)""",
        ),
        Rule(
            "event {} was written for an agent whose generation was retired",
            # An agent's generation numbers only rise, and each write belongs to the one that last started a turn.
            """
            SELECT channel_id, seq AS id FROM (
                SELECT channel_id, seq, retired, max(started) OVER so_far AS writer, max(retired) OVER so_far AS dead
                FROM (
                    SELECT channel_id, seq, text_in(fields, 'agent') AS agent,
                        CASE kind WHEN 'agent.turn_started' THEN number_in(fields, 'generation') END AS started,
                        CASE kind WHEN 'runner.retired' THEN number_in(fields, 'generation') END AS retired
                    FROM events WHERE kind IN (
                        'runner.retired', 'agent.turn_started', 'agent.tool_started', 'agent.tool_called',
                        'agent.plan', 'agent.retrying', 'approval.opened', 'question.opened', 'job.started'
                    )
                    UNION ALL
                    SELECT channel_id, seq, author, NULL, NULL FROM messages
                    WHERE author_kind = 'agent' AND turn_id IS NOT NULL
                ) AS marks
                WINDOW so_far AS (PARTITION BY channel_id, agent ORDER BY seq)
            ) AS writes WHERE retired IS NULL AND writer <= dead""",
        ),
    ),
)

BOUNDED = Invariant(
    "No chain passes its limit without a human.",
    "the limit that a chain ran under, if it was changed afterwards. Such a chain is passed over.",
    (
        Rule(
            "chain {} started more turns than its allowances pay for",
            # Turns that a human woke always start, but the first of them counts toward the allowance before any that
            # follows from it.
            f"""
            SELECT chains.channel_id, chains.id FROM (
                SELECT t.chain_id AS id, home.max_chain_turns AS allowance, t.created_at, changes.at AS changed_at,
                    CASE WHEN t.human_woken THEN 1 ELSE 0 END AS by_human,
                    CASE WHEN t.human_woken OR t.started_at IS NULL THEN 0 ELSE 1 END AS by_agent, 0 AS continued
                FROM turns t JOIN channels c ON c.id = t.channel_id JOIN channels home ON home.id = {HOME} LEFT JOIN (
                    SELECT channel_id, max(at) AS at FROM events
                    WHERE kind = 'channel.updated' AND CAST(fields AS TEXT) LIKE '%"max_chain_turns"%'
                    GROUP BY channel_id
                ) AS changes ON changes.channel_id = home.id
                UNION ALL
                SELECT number_in(fields, 'chain'), NULL, NULL, NULL, 0, 0, 1 FROM events WHERE kind = 'chain.continued'
                UNION ALL
                -- The record of a deleted task's allowances went with it.
                SELECT t.chain_id, NULL, t.created_at, c.deleted_at, 0, 0, 0
                FROM channels c JOIN turns t ON t.channel_id = c.id WHERE c.deleted_at IS NOT NULL
            ) AS marks JOIN chains ON chains.id = marks.id GROUP BY chains.channel_id, chains.id
            HAVING sum(by_agent) + max(by_human) > max(allowance) * (1 + sum(continued))
                AND (max(changed_at) IS NULL OR max(changed_at) < min(created_at))""",
        ),
    ),
)
