"""Add inboxes and push."""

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
