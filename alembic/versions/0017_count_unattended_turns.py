"""Count unattended turns and the failures of schedules, and record which models have a price."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    # Work that is under way counts as a human's. It still ends at its chain's limit.
    op.add_column("chains", sa.Column("unattended", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("turns", sa.Column("unattended", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("turns", sa.Column("held_unattended", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("schedules", sa.Column("failures", sa.Integer(), nullable=False, server_default="0"))
    op.create_table(
        "unattended_starts",
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("root_id", BIG, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("turn_id", name="pk_unattended_starts"),
    )
    op.create_index("ix_unattended_starts_root_id_started_at", "unattended_starts", ["root_id", "started_at"])
    op.create_table(
        "price_lookups",
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("has_price", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("model", name="pk_price_lookups"),
    )
