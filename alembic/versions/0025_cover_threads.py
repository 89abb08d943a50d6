"""Let erasures, budgets, schedules and webhooks cover a channel's threads."""

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("erasures", sa.Column("source", sa.String(), nullable=True))
    for table, column in (("incoming_webhooks", "thread"), ("schedules", "thread"), ("schedules", "awaits_outcome")):
        op.add_column(table, sa.Column(column, sa.Boolean(), nullable=False, server_default=sa.false()))
    op.create_index(op.f("ix_schedules_awaits_outcome"), "schedules", ["awaits_outcome"])
    op.create_table(
        "thread_activity",
        sa.Column("id", BIG, nullable=False),
        sa.Column("outgoing_id", BIG, nullable=True),
        sa.Column("schedule_id", BIG, nullable=True),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("after", BIG, nullable=False),
        sa.Column("until", BIG, nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_thread_activity")),
    )
    op.create_index(op.f("ix_thread_activity_outgoing_id"), "thread_activity", ["outgoing_id"])
    op.create_index(op.f("ix_thread_activity_schedule_id"), "thread_activity", ["schedule_id"])
    op.create_table(
        "thread_spending",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("tokens", BIG, nullable=False),
        sa.Column("cost_usd", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name=op.f("fk_thread_spending_channel_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_thread_spending")),
    )
    op.create_index(op.f("ix_thread_spending_channel_id"), "thread_spending", ["channel_id"])
