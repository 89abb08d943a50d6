"""Add reviews."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "reviews",
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("flagged_by", sa.String(), nullable=True),
        sa.Column("flagged_at", TIME, nullable=True),
        sa.Column("reviewed_by", sa.String(), nullable=True),
        sa.Column("reviewed_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_reviews_channel_id"),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_reviews_turn_id"),
        sa.PrimaryKeyConstraint("turn_id", name="pk_reviews"),
    )
    op.create_index("ix_reviews_state", "reviews", ["state"])
    op.create_table(
        "review_notes",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["author"], ["humans.handle"], name="fk_review_notes_author"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_review_notes_channel_id"),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_review_notes_turn_id"),
        sa.PrimaryKeyConstraint("id", name="pk_review_notes"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_review_notes_turn_id", "review_notes", ["turn_id"])

    op.create_index("messages_in_time", "messages", ["channel_id", "created_at"])
    op.create_index("messages_of_a_turn", "messages", ["turn_id"])
    op.create_index("chains_of_a_human", "chains", ["opener"])
    op.create_index("history_of_a_turn", "history", ["turn_id"])
    for name, table, columns, where in (
        ("messages_of_a_human", "messages", ["channel_id", "author", "created_at"], "author_kind = 'human'"),
        ("turns_in_time", "turns", ["channel_id", "created_at"], "attempt > 0"),
        ("turns_of_an_agent", "turns", ["channel_id", "agent", "created_at"], "attempt > 0"),
        ("turns_in_a_state", "turns", ["channel_id", "state", "created_at"], "attempt > 0"),
        ("turns_of_a_chain", "turns", ["chain_id"], "attempt > 0"),
    ):
        op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
