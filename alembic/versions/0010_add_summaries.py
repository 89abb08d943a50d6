"""Add summaries."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "summaries",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("prompt_id", BIG, nullable=False),
        sa.Column("up_to", BIG, nullable=False),
        sa.Column("text", sa.String(), nullable=False),
        sa.Column("since", TIME, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_summaries_agent"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_summaries_channel_id"),
        sa.PrimaryKeyConstraint("id", name="pk_summaries"),
    )
    op.create_index("ix_summaries_channel_id_agent_prompt_id", "summaries", ["channel_id", "agent", "prompt_id"])
