"""Follow pull requests and labelled issues on forges."""

import sqlalchemy as sa
from alembic import op

revision = "0035"
down_revision = "0034"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "labelled_issues",
        sa.Column("channel_id", BIG, sa.ForeignKey("channels.id"), primary_key=True),
        sa.Column("project", sa.String(), sa.ForeignKey("projects.name"), primary_key=True),
        sa.Column("number", BIG, primary_key=True),
        sa.Column("updated_at", sa.String(), nullable=False),
        sa.Column("labelling", sa.String(), nullable=False),
        sa.Column("thread_id", BIG, sa.ForeignKey("channels.id")),
        sa.Column("awaits_link", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "pull_request_watches",
        sa.Column("channel_id", BIG, sa.ForeignKey("channels.id"), primary_key=True),
        sa.Column("project", sa.String(), sa.ForeignKey("projects.name"), primary_key=True),
        sa.Column("turn_id", BIG, sa.ForeignKey("turns.id"), nullable=False),
        sa.Column("number", BIG),
        sa.Column("seen", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("active_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.add_column("channels", sa.Column("issue_label", sa.String()))
    has_label = sa.text("issue_label IS NOT NULL")
    op.create_index("channels_with_a_label", "channels", ["id"], sqlite_where=has_label, postgresql_where=has_label)
