"""Add inboxes and push."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", BIG, nullable=False),
        sa.Column("human", sa.String(), nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("seq", BIG, nullable=False),
        sa.Column("message_id", BIG, nullable=True),
        sa.Column("card_id", BIG, nullable=True),
        sa.Column("turn_id", BIG, nullable=True),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["card_id"], ["cards.id"], name="fk_alerts_card_id"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_alerts_channel_id"),
        sa.ForeignKeyConstraint(["human"], ["humans.handle"], name="fk_alerts_human"),
        sa.ForeignKeyConstraint(["message_id"], ["messages.id"], name="fk_alerts_message_id"),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_alerts_turn_id"),
        sa.PrimaryKeyConstraint("id", name="pk_alerts"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_alerts_human_id", "alerts", ["human", "id"])
    op.create_index("ix_alerts_human_kind_id", "alerts", ["human", "kind", "id"])
    op.create_index("ix_alerts_human_kind_channel_id_seq", "alerts", ["human", "kind", "channel_id", "seq"])
    op.create_table(
        "push_key",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("public", sa.String(), nullable=False),
        sa.Column("sealed", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_push_key"),
    )
    op.create_table(
        "subscriptions",
        sa.Column("id", BIG, nullable=False),
        sa.Column("session", sa.String(), nullable=False),
        sa.Column("human", sa.String(), nullable=False),
        sa.Column("endpoint", sa.String(), nullable=False),
        sa.Column("p256dh", sa.String(), nullable=False),
        sa.Column("auth", sa.String(), nullable=False),
        sa.Column("contact", sa.String(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["session"], ["tokens.digest"], name="fk_subscriptions_session", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_subscriptions"),
        sa.UniqueConstraint("session", name="uq_subscriptions_session"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_subscriptions_human", "subscriptions", ["human"])
    op.create_table(
        "pushes",
        sa.Column("subscription_id", BIG, nullable=False),
        sa.Column("alert_id", BIG, nullable=False),
        sa.Column("due_at", TIME, nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("subscription_id", "alert_id", name="pk_pushes"),
    )
    op.create_index("ix_pushes_due_at", "pushes", ["due_at"])
    _alert_to_unread_mentions()
    _alert_to_held_chains()
    _alert_to_pending_cards()


def _alert_to_unread_mentions() -> None:
    unread = """
        SELECT m.id, m.channel_id, m.seq, m.turn_id, m.routing, mine.human
        FROM memberships mine JOIN messages m ON m.channel_id = mine.channel_id
        WHERE m.lane = 'front' AND m.seq > mine.read_seq AND m.seq <= mine.mentioned_seq ORDER BY m.id"""
    for message in _rows(unread, routing=sa.JSON()):
        if message.human in message.routing.get("notified", ()):
            _alert("mention", message.human, "message", message.id)


def _alert_to_held_chains() -> None:
    notes = """
        SELECT MAX(m.id) AS id, chains.opener
        FROM messages m JOIN turns t ON t.id = m.turn_id JOIN chains ON chains.id = t.chain_id
        WHERE m.author_kind = 'system' AND m.text LIKE 'This work has used its allowance%'
        AND m.channel_id IN (SELECT channel_id FROM turns WHERE ended_at IS NULL AND state = 'held')
        AND t.chain_id IN (SELECT chain_id FROM turns WHERE ended_at IS NULL AND state = 'held')
        GROUP BY m.channel_id, chains.id, chains.opener ORDER BY 1"""
    for note in _rows(notes):
        _alert("held", note.opener, "message", note.id)


def _alert_to_pending_cards() -> None:
    """The chain's opener if they may decide it, and otherwise all who may."""
    pending = """
        SELECT cards.id, cards.kind, cards.lane, cards.channel_id, chains.opener, agents.approvers, c.owner, c.backstage
        FROM cards JOIN turns ON turns.id = cards.turn_id JOIN chains ON chains.id = turns.chain_id
        JOIN agents ON agents.handle = cards.agent JOIN channels c ON c.id = cards.channel_id
        WHERE cards.ended_at IS NULL ORDER BY cards.id"""
    admins = {human.handle for human in _rows("SELECT handle FROM humans WHERE admin")}
    memberships = _rows("SELECT channel_id, human FROM memberships")
    for card in _rows(pending, approvers=sa.JSON()):
        deciders = admins | {each.human for each in memberships if each.channel_id == card.channel_id}
        if card.approvers is not None:
            deciders &= set(card.approvers)
        elif card.lane == "backstage" and card.backstage != "members":
            deciders = admins | {card.owner}
        for human in [card.opener] if card.kind == "question" or card.opener in deciders else sorted(deciders):
            _alert(card.kind, human, "card", card.id)


def _rows(query: str, **types: Any) -> list[Any]:
    return list(op.get_bind().execute(sa.text(query).columns(**types)))


def _alert(kind: str, human: str, subject: str, subject_id: int) -> None:
    insert = f"""
        INSERT INTO alerts (human, kind, {subject}_id, channel_id, seq, turn_id, created_at)
        SELECT :human, :kind, id, channel_id, seq, turn_id, created_at FROM {subject}s WHERE id = :id"""
    op.get_bind().execute(sa.text(insert), {"human": human, "kind": kind, "id": subject_id})
