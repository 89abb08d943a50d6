"""Add budgets jobs and message details."""

from collections import Counter, defaultdict
from datetime import UTC, date

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "monthly_budget",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("budget_tokens", BIG, nullable=True),
        sa.Column("budget_usd", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_monthly_budget"),
    )
    op.create_table(
        "spending",
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("human", sa.String(), nullable=False),
        sa.Column("requests", BIG, nullable=False),
        sa.Column("uncounted", BIG, nullable=False),
        sa.Column("unpriced", BIG, nullable=False),
        sa.Column("input_tokens", BIG, nullable=False),
        sa.Column("output_tokens", BIG, nullable=False),
        sa.Column("cached_tokens", BIG, nullable=False),
        sa.Column("reasoning_tokens", BIG, nullable=False),
        sa.Column("cost_usd", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_spending_channel_id"),
        sa.PrimaryKeyConstraint("day", "channel_id", "agent", "model", "human", name="pk_spending"),
    )
    op.create_index("ix_spending_channel_id_day", "spending", ["channel_id", "day"])
    op.create_table(
        "jobs",
        sa.Column("id", BIG, nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("dispatch_id", BIG, nullable=True),
        sa.Column("generation_id", BIG, nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("lane", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("command", sa.String(), nullable=True),
        sa.Column("url", sa.String(), nullable=True),
        sa.Column("until", sa.String(), nullable=True),
        sa.Column("timeout_s", sa.Float(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("exit_code", sa.Integer(), nullable=True),
        sa.Column("ended_by", sa.String(), nullable=True),
        sa.Column("result", sa.String(), nullable=False),
        sa.Column("last_batch", BIG, nullable=False),
        sa.Column("created_at", TIME, nullable=False),
        sa.Column("ended_at", TIME, nullable=True),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name="fk_jobs_agent"),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name="fk_jobs_channel_id"),
        sa.ForeignKeyConstraint(["dispatch_id"], ["dispatches.id"], name="fk_jobs_dispatch_id"),
        sa.ForeignKeyConstraint(["generation_id"], ["generations.id"], name="fk_jobs_generation_id"),
        sa.ForeignKeyConstraint(["host"], ["hosts.key"], name="fk_jobs_host"),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name="fk_jobs_turn_id"),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("key", name="uq_jobs_key"),
    )
    op.create_index("ix_jobs_channel_id_id", "jobs", ["channel_id", "id"])
    op.create_index(
        "running_jobs",
        "jobs",
        ["ended_at", "channel_id"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.add_column("channels", sa.Column("budget_tokens", BIG, nullable=True))
    op.add_column("channels", sa.Column("budget_usd", sa.Float(), nullable=True))
    op.add_column("dispatches", sa.Column("interim_since", TIME, nullable=True))
    op.add_column("dispatches", sa.Column("interim", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("generations", sa.Column("model", sa.String(), nullable=True))
    op.add_column("hosts", sa.Column("runs_jobs", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("inputs", sa.Column("riding", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("inputs", sa.Column("handover", sa.String(), nullable=True))
    op.add_column("inputs", sa.Column("job_id", BIG, nullable=True))
    op.add_column("messages", sa.Column("reply_to", BIG, nullable=True))
    op.add_column("messages", sa.Column("attachments", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("messages", sa.Column("source", sa.String(), nullable=True))
    op.add_column("messages", sa.Column("redacted_by", sa.String(), nullable=True))
    op.add_column("turns", sa.Column("over_budget", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("turns", sa.Column("retried_as", BIG, nullable=True))
    interim = sa.text("interim_since IS NOT NULL")
    op.create_index(
        "interim_dispatches", "dispatches", ["interim_since"], sqlite_where=interim, postgresql_where=interim
    )
    _count_past_spending()


def _count_past_spending() -> None:
    """From the turns' totals. Their models were not recorded, and scripts spend nothing."""
    turns = sa.table(
        "turns",
        *map(sa.column, ("channel_id", "agent", "chain_id", "requests")),
        sa.column("usage", sa.JSON),
        sa.column("started_at", TIME),
    )
    chains = sa.table("chains", sa.column("id"), sa.column("opener"))
    agents = sa.table("agents", sa.column("handle"), sa.column("runner", sa.JSON))
    past = (
        sa.select(turns, chains.c.opener)
        .join(chains, chains.c.id == turns.c.chain_id)
        .join(agents, agents.c.handle == turns.c.agent)
        .where(turns.c.requests > 0, agents.c.runner["kind"].as_string() != "script")
    )
    totals: dict[tuple[date, int, str, str], Counter[str]] = defaultdict(Counter)
    for turn in op.get_bind().execute(past):
        day = (turn.started_at.astimezone(UTC) if turn.started_at.tzinfo else turn.started_at).date()
        unknown = {"uncounted": "input_tokens", "unpriced": "cost_usd"}
        totals[day, turn.channel_id, turn.agent, turn.opener].update(
            turn.usage,
            requests=turn.requests,
            **{name: turn.requests for name in unknown if unknown[name] not in turn.usage},
        )
    spending = sa.Table("spending", sa.MetaData(), autoload_with=op.get_bind())
    figures = [column.name for column in spending.c if not column.primary_key]
    op.bulk_insert(
        spending,
        [
            {"day": day, "channel_id": channel_id, "agent": agent, "model": "", "human": human}
            | {name: total[name] for name in figures}
            for (day, channel_id, agent, human), total in totals.items()
        ],
    )
