"""Add threads, which are channels whose settings are null because they are their parent's."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
SETTINGS = (
    "owner",
    "mode",
    "mention_only",
    "max_chain_turns",
    "max_unattended_turns",
    "backstage",
    "goal",
    "context",
    "projects",
    "checkouts",
)


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    # SQLite drops NOT NULL by copying the table. For a moment, the rows that refer to it have nothing to refer to.
    if is_sqlite:
        op.execute("PRAGMA defer_foreign_keys=ON")
    with op.batch_alter_table("channels") as channels:
        for name in SETTINGS:
            channels.alter_column(name, nullable=True)
        channels.add_column(sa.Column("threads", sa.Text(), nullable=True))
        channels.add_column(sa.Column("root_message_id", BIG, nullable=True))
    if is_sqlite:
        op.execute("PRAGMA defer_foreign_keys=OFF")
    op.execute("UPDATE channels SET threads = 'manual'")
    op.create_index(op.f("ix_channels_root_message_id_parent_id"), "channels", ["root_message_id", "parent_id"])
    op.add_column("messages", sa.Column("thread_id", BIG, nullable=True))
    op.add_column("messages", sa.Column("chain_id", BIG, nullable=True))
