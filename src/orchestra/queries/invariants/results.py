"""Defines the promise that the results of dispatches and jobs are delivered."""

from orchestra.queries.invariants.rules import (
    IS_REPLY,
    WAS_HANDED_ON,
    Invariant,
    Rule,
    delivered_twice_sql,
    outside_a_commit_of,
)

# These kinds of event may end a dispatch and leave no Secretary to receive its result.
_CHANNEL_CHANGES = "'channel.closed', 'channel.updated'"

DELIVERED = Invariant(
    "Every dispatch and job result is delivered exactly once.",
    "that a job which is recorded as running still runs, or that each of a monitor's lines came.",
    (
        Rule(
            "dispatch {} does not have one ending if it has ended and none if it is open, or that names another state",
            """
            SELECT channel_id, id FROM (
                SELECT channel_id, id, state, 1 AS endings, 0 AS events FROM dispatches WHERE state <> 'open'
                UNION ALL
                SELECT channel_id, number_in(fields, 'dispatch_id'), text_in(fields, 'state'), 0, 1 FROM events
                WHERE kind = 'dispatch.ended'
            ) AS marks GROUP BY channel_id, id HAVING sum(endings) <> sum(events) OR min(state) <> max(state)""",
        ),
        Rule(
            "dispatch {} is open, and no work is left that could end it",
            """
            SELECT channel_id, id FROM dispatches WHERE state = 'open'
            EXCEPT SELECT channel_id, dispatch_id FROM turns WHERE ended_at IS NULL AND state <> 'interrupted'
            EXCEPT SELECT channel_id, dispatch_id FROM jobs WHERE ended_at IS NULL
            EXCEPT SELECT channel_id, number_in(deferred_wake, 'dispatch') FROM inputs WHERE turn_id IS NULL""",
        ),
        Rule(
            "turn {} ended its dispatch, and did not wake the Secretary",
            f"""
            SELECT channel_id, id FROM (
                SELECT e.channel_id, number_in(e.fields, 'turn_id') AS id, e.seq AS ended, 0 AS woke FROM events e
                WHERE CASE e.kind WHEN 'dispatch.ended' THEN text_in(e.fields, 'state') <> 'stopped'
                      AND {outside_a_commit_of(_CHANNEL_CHANGES, "e.channel_id", "e.at")} END
                UNION ALL
                SELECT channel_id, number_in(fields, 'cause_turn_id'), 0, seq FROM events WHERE kind = 'agent.woken'
            ) AS marks GROUP BY channel_id, id HAVING max(ended) > max(woke)""",
        ),
        Rule(
            "message {} is a crew agent's reply, and did not reach the Secretary",
            # While the dispatch is open, its replies are interim.
            f"""
            SELECT m.channel_id, m.id FROM messages m
            JOIN turns t ON t.id = m.turn_id JOIN dispatches d ON d.id = t.dispatch_id
            WHERE {IS_REPLY} AND d.state IN ('completed', 'failed')
                AND {outside_a_commit_of(_CHANNEL_CHANGES, "d.channel_id", "d.ended_at")}
            EXCEPT SELECT channel_id, message_id FROM inputs WHERE kind = 'report'""",
        ),
        Rule(
            "message {} is a crew agent's reply, and reached the Secretary twice",
            delivered_twice_sql("i.kind = 'report'"),
        ),
        Rule(
            "job {} does not have one result if it has ended and none if it runs",
            # An agent that kills its own job learns of that from the call.
            f"""
            SELECT channel_id, id FROM (
                SELECT channel_id, id, 1 AS owed FROM jobs
                WHERE state <> 'running' AND NOT (state = 'killed' AND coalesce(ended_by, '') = agent)
                UNION ALL
                SELECT i.channel_id, i.job_id, -1 FROM inputs i LEFT JOIN turns t ON t.id = i.turn_id
                WHERE i.job_id IS NOT NULL AND (t.id IS NULL OR NOT ({WAS_HANDED_ON}))
            ) AS marks GROUP BY channel_id, id HAVING sum(owed) <> 0""",
        ),
    ),
)
