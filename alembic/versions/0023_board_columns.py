"""Add the columns by which boards and unread counts find their few threads among thousands."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
PARTIAL_INDEXES = (
    ("threads_by_activity", "channels", ["parent_id", "last_message_id"], "last_message_id IS NOT NULL"),
    ("unanswered_threads", "channels", ["parent_id", "last_message_id"], "unanswered IS NOT NULL"),
    ("followed_by_activity", "memberships", ["human", "last_message_id"], "last_message_id IS NOT NULL"),
    ("unread_threads", "memberships", ["human", "parent_id", "last_message_id"], "read_seq < reply_seq"),
    ("unread_mentions", "memberships", ["human", "parent_id"], "read_seq < mentioned_seq"),
)


def upgrade() -> None:
    op.add_column("channels", sa.Column("last_message_id", BIG, nullable=True))
    op.add_column("channels", sa.Column("unanswered", sa.Text(), nullable=True))
    for name in ("parent_id", "last_message_id", "reply_seq"):
        op.add_column("memberships", sa.Column(name, BIG, nullable=True))
    for name, table, columns, where in PARTIAL_INDEXES:
        op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))
