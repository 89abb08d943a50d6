"""Defines the promises about messages: that they are kept, and who may read them."""

from orchestra.queries.invariants.rules import IS_REPLY, Invariant, Rule, delivered_twice_sql, outside_a_commit_of
from orchestra.store.tables.directory import SHARED_WITH_THREADS

KEPT = Invariant(
    "An acknowledged message is never lost or doubled.",
    "that nothing was lost whole, as by restoring an older backup. Only a sender knows what was acknowledged.",
    (
        Rule(
            "its events are not numbered from 1 to {} without a gap",
            """
            SELECT c.id AS channel_id, c.seq AS id FROM channels c LEFT JOIN (
                SELECT channel_id, count(*) AS events, max(seq) AS newest FROM events GROUP BY channel_id
            ) e ON e.channel_id = c.id
            WHERE coalesce(e.events, 0) <> c.seq OR coalesce(e.newest, 0) <> c.seq""",
        ),
        Rule(
            "message {} was announced, and is missing",
            """
            SELECT e.channel_id, number_in(e.fields, 'message_id') AS id FROM events e WHERE e.kind = 'message.posted'
            EXCEPT SELECT channel_id, id FROM messages""",
        ),
        Rule(
            "message {} is not announced exactly once, at its own place",
            """
            SELECT channel_id, id FROM (
                SELECT channel_id, id, seq, 0 AS announced FROM messages
                UNION ALL
                SELECT channel_id, number_in(fields, 'message_id'), seq, 1 FROM events WHERE kind = 'message.posted'
            ) AS marks GROUP BY channel_id, id
            HAVING min(announced) = 0 AND (sum(announced) <> 1 OR min(seq) <> max(seq))""",
        ),
        Rule(
            "message {} has lost its text, though nobody redacted it",
            """
            SELECT channel_id, id FROM messages
            WHERE author_kind = 'human' AND text = '' AND attachments IS NULL AND redacted_by IS NULL""",
        ),
        Rule(
            "message {} has lost an earlier version, though nobody redacted it",
            """
            SELECT m.channel_id, m.id FROM messages m WHERE m.edits > 0 AND m.redacted_by IS NULL
              AND m.edits <> (SELECT count(*) FROM message_versions v WHERE v.message_id = m.id)""",
        ),
        Rule(
            "turn {} posted more than one reply",
            f"""
            SELECT m.channel_id, m.turn_id AS id FROM messages m WHERE {IS_REPLY}
            GROUP BY m.channel_id, m.turn_id HAVING count(*) > 1""",
        ),
        Rule(
            "turn {} has ended, and has a file that was neither posted nor discarded",
            """
            SELECT DISTINCT t.channel_id, t.id FROM attachments a JOIN turns t ON t.id = a.turn_id
            WHERE a.channel_id IS NOT NULL AND a.message_id IS NULL AND t.ended_at IS NOT NULL""",
        ),
        Rule(
            "attachment {} was passed on, and has lost its bytes",
            """
            SELECT a.channel_id, a.id FROM attachments a WHERE a.channel_id IS NOT NULL AND a.content_id IS NOT NULL
              AND a.size > 0 AND NOT EXISTS (SELECT 1 FROM attachment_chunks c WHERE c.attachment_id = a.content_id)""",
        ),
        Rule(
            "the thread of message {} does not hang from that message",
            """
            SELECT c.id AS channel_id, c.root_message_id AS id FROM channels c
            WHERE c.root_message_id IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM messages m JOIN channels home ON home.id = m.channel_id
                WHERE m.id = c.root_message_id AND m.thread_id = c.id AND m.lane = 'front'
                AND home.id = c.parent_id AND home.root_message_id IS NULL
            )""",
        ),
        Rule("message {} was given to one agent twice", delivered_twice_sql("i.kind <> 'report'")),
    ),
)

PRIVATE = Invariant(
    "Nobody reads what they may not.",
    "who was served what. Access is checked at each read; the database shows only that text is in its right lane.",
    (
        Rule(
            "message {} is backstage work, and is in the front lane",
            # The report with which a crew agent closes a task is for everyone.
            f"""
            SELECT m.channel_id, m.id FROM messages m JOIN turns t ON t.id = m.turn_id
            WHERE m.author_kind = 'agent' AND m.lane = 'front' AND (
                length_in(m.routing, 'recipients') > 0
                OR t.role = 'crew' AND {outside_a_commit_of("'channel.closed'", "m.channel_id", "m.created_at")}
            )""",
        ),
        Rule(
            "message {} is backstage, and its event is not",
            """
            SELECT m.channel_id, m.id FROM messages m JOIN events e ON e.channel_id = m.channel_id AND e.seq = m.seq
            WHERE m.lane = 'backstage' AND e.lane = 'front'""",
        ),
        Rule(
            "message {} quotes one from backstage or from another channel",
            """
            SELECT m.channel_id, m.id FROM messages m JOIN messages quoted ON quoted.id = m.reply_to
            WHERE quoted.lane <> 'front' OR quoted.channel_id <> m.channel_id""",
        ),
        Rule(
            "the thread of message {} has settings or a roster of its own, which would outlast its channel's",
            f"""
            SELECT c.id AS channel_id, c.root_message_id AS id FROM channels c WHERE c.root_message_id IS NOT NULL AND (
                {" OR ".join(f"c.{name} IS NOT NULL" for name in SHARED_WITH_THREADS)}
                OR EXISTS (SELECT 1 FROM seats s WHERE s.channel_id = c.id AND s.position IS NOT NULL)
            )""",
        ),
        Rule(
            "the thread of message {} is followed by someone who is not in its channel",
            """
            SELECT DISTINCT c.id AS channel_id, c.root_message_id AS id
            FROM channels c JOIN memberships follower ON follower.channel_id = c.id
            WHERE c.root_message_id IS NOT NULL AND NOT EXISTS (
                SELECT 1 FROM memberships joined WHERE joined.channel_id = c.parent_id AND joined.human = follower.human
            )""",
        ),
        Rule(
            "message {} was redacted, and has kept an earlier version",
            # Retention, which redacts as `system`, deletes the versions in a later commit.
            """
            SELECT DISTINCT m.channel_id, m.id FROM message_versions v JOIN messages m ON m.id = v.message_id
            WHERE m.redacted_by <> 'system' AND m.redacted_by IS NOT NULL""",
        ),
        Rule(
            "it is shown as a direct conversation, and has {} other members",
            """
            SELECT c.id AS channel_id, count(*) AS id FROM channels c JOIN memberships s ON s.channel_id = c.id
            WHERE s.human <> c.direct_human GROUP BY c.id""",
        ),
        Rule(
            "turn {} works backstage, and has a tool call, plan, approval or job in the front lane",
            """
            SELECT channel_id, id FROM turns WHERE role <> 'peer'
            INTERSECT SELECT * FROM (
                SELECT channel_id, number_in(fields, 'turn_id') FROM events
                WHERE lane = 'front' AND kind IN ('agent.tool_started', 'agent.tool_called', 'agent.plan')
                UNION ALL SELECT channel_id, turn_id FROM cards WHERE lane = 'front' AND kind = 'approval'
                UNION ALL SELECT channel_id, turn_id FROM jobs WHERE lane = 'front'
            ) AS shown""",
        ),
    ),
)
