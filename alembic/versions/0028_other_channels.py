"""Let a channel's agents read other channels, and record the messages that they have read there."""

import sqlalchemy as sa
from alembic import op

revision = "0028"
down_revision = "0027"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("channels", sa.Column("reads", sa.JSON(none_as_null=True), nullable=True))
    op.execute("UPDATE channels SET reads = '[]' WHERE root_message_id IS NULL")
    op.create_table(
        "message_reads",
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("message_id", BIG, nullable=False),
        sa.Column("source_id", BIG, nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name=op.f("fk_message_reads_channel_id")),
        sa.ForeignKeyConstraint(["message_id"], ["messages.id"], name=op.f("fk_message_reads_message_id")),
        sa.ForeignKeyConstraint(["source_id"], ["channels.id"], name=op.f("fk_message_reads_source_id")),
        sa.PrimaryKeyConstraint("channel_id", "message_id", name=op.f("pk_message_reads")),
    )
    op.create_index(op.f("ix_message_reads_source_id"), "message_reads", ["source_id"])
