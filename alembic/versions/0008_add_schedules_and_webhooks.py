"""Add schedules and webhooks."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "incoming_webhooks",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("set_by", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("wakes", sa.String(), nullable=True),
        sa.Column("last_post_at", TIME, nullable=True),
        sa.Column("owed_s", sa.Float(), nullable=False),
        sa.Column("turn_id", BIG, nullable=True),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_incoming_webhooks_channel_id"),
        sa.PrimaryKeyConstraint("id", name="pk_incoming_webhooks"),
        sa.UniqueConstraint("channel_id", "name", name="uq_incoming_webhooks_channel_id_name"),
        sa.UniqueConstraint("digest", name="uq_incoming_webhooks_digest"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "outgoing_webhooks",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("set_by", sa.String(), nullable=False),
        sa.Column("sealed_url", sa.String(), nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("is_internal", sa.Boolean(), nullable=False),
        sa.Column("sealed_secret", sa.String(), nullable=False),
        sa.Column("events", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("cursor", BIG, nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_outgoing_webhooks_channel_id"),
        sa.PrimaryKeyConstraint("id", name="pk_outgoing_webhooks"),
        sa.UniqueConstraint("channel_id", "name", name="uq_outgoing_webhooks_channel_id_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "schedules",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("set_by", sa.String(), nullable=False),
        sa.Column("cron", sa.String(), nullable=True),
        sa.Column("time_zone", sa.String(), nullable=False),
        sa.Column("quiet_minutes", sa.Integer(), nullable=True),
        sa.Column("agent", sa.String(), nullable=True),
        sa.Column("prompt", sa.String(), nullable=False),
        sa.Column("applied", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("due_at", TIME, nullable=True),
        sa.Column("planned_at", TIME, nullable=True),
        sa.Column("seen_seq", BIG, nullable=False),
        sa.Column("listens", sa.Boolean(), nullable=False),
        sa.Column("spent_at", TIME, nullable=True),
        sa.Column("in_a_row", sa.Integer(), nullable=False),
        sa.Column("ran_at", TIME, nullable=True),
        sa.Column("skipped", sa.String(), nullable=True),
        sa.Column("chain_id", BIG, nullable=True),
        sa.Column("turn_id", BIG, nullable=True),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_schedules_channel_id"),
        sa.PrimaryKeyConstraint("id", name="pk_schedules"),
        sa.UniqueConstraint("channel_id", "name", name="uq_schedules_channel_id_name"),
    )
    op.create_index("ix_schedules_due_at", "schedules", ["due_at"], unique=False)
    op.create_index("ix_schedules_listens", "schedules", ["listens"], unique=False)
    op.create_index("ix_schedules_planned_at", "schedules", ["planned_at"], unique=False)
    op.create_table(
        "deliveries",
        sa.Column("id", BIG, nullable=False),
        sa.Column("outgoing_id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("webhook_id", sa.String(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("seq", BIG, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("status", sa.Integer(), nullable=True),
        sa.Column("result", sa.String(), nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("next_attempt_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_deliveries_channel_id"),
        sa.ForeignKeyConstraint(["outgoing_id"], ["outgoing_webhooks.id"], name="fk_deliveries_outgoing_id"),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_deliveries_next_attempt_at", "deliveries", ["next_attempt_at"], unique=False)
    op.create_index("ix_deliveries_outgoing_id_id", "deliveries", ["outgoing_id", "id"], unique=False)
