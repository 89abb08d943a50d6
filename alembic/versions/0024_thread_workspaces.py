"""Record when a thread last used its workspace, and whether what it published has been merged."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.add_column("workspaces", sa.Column("used_at", sa.DateTime(timezone=True), nullable=True))
    op.create_index(op.f("ix_workspaces_used_at"), "workspaces", ["used_at"])
    op.add_column("checkouts", sa.Column("merge", sa.Text(), nullable=True))
    op.add_column("checkouts", sa.Column("merging_pull_request", sa.String(), nullable=True))
    op.create_index(op.f("ix_checkouts_merge"), "checkouts", ["merge"])
    op.create_table(
        "merge_cursors",
        sa.Column("project", sa.String(), nullable=False),
        sa.Column("pool", sa.String(), nullable=False),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("cursor", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("project", "pool", name=op.f("pk_merge_cursors")),
    )
