"""Keep the earlier versions of edited messages, and mark the channels that are direct conversations."""

import sqlalchemy as sa
from alembic import op

revision = "0027"
down_revision = "0026"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("messages", sa.Column("edits", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("messages", sa.Column("edited_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("channels", sa.Column("edited_seq", BIG, nullable=False, server_default="0"))
    op.add_column("seats", sa.Column("edited_seq", BIG, nullable=False, server_default="0"))
    op.add_column("seats", sa.Column("parent_edited_seq", BIG, nullable=False, server_default="0"))
    op.create_table(
        "message_versions",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("message_id", BIG, nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("posted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("written_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("replaced_seq", BIG, nullable=False),
        sa.Column("read_by", sa.JSON(none_as_null=True), nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name=op.f("fk_message_versions_channel_id")),
        sa.ForeignKeyConstraint(["message_id"], ["messages.id"], name=op.f("fk_message_versions_message_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_message_versions")),
        sa.UniqueConstraint("message_id", "number", name=op.f("uq_message_versions_message_id_number")),
        sqlite_autoincrement=True,
    )
    op.create_index(
        op.f("ix_message_versions_channel_id_replaced_seq"), "message_versions", ["channel_id", "replaced_seq"]
    )

    op.add_column("channels", sa.Column("direct_human", sa.String(), nullable=True))
    op.add_column("channels", sa.Column("direct_agent", sa.String(), nullable=True))
    is_direct = sa.text("direct_agent IS NOT NULL")
    op.create_index(
        "one_direct_conversation",
        "channels",
        ["direct_human", "direct_agent"],
        unique=True,
        sqlite_where=is_direct,
        postgresql_where=is_direct,
    )
