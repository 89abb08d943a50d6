"""Record the hosts that turns reach and the outside text that channels take in, and let a project list hosts."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON(none_as_null=True)
CHANNELS = sa.table("channels", sa.column("id"), sa.column("parent_id"))
WEBHOOKS = sa.table("incoming_webhooks", *map(sa.column, ("channel_id", "name", "last_post_at")))
INPUTS = sa.table("inputs", *map(sa.column, ("channel_id", "kind", "sender")))
TURNS = sa.table("turns", sa.column("id"), sa.column("channel_id"))
TOOL_USES = sa.table("tool_uses", sa.column("turn_id"), sa.column("name"), sa.column("is_error", sa.Boolean))
PROJECTS = sa.table("projects", sa.column("had_network", sa.Boolean), sa.column("network", JSON))


def upgrade() -> None:
    op.alter_column("projects", "network", new_column_name="had_network")
    op.add_column("projects", sa.Column("network", JSON, nullable=False, server_default="true"))
    op.execute(PROJECTS.update().where(~PROJECTS.c.had_network).values(network=sa.literal_column("'false'")))
    op.drop_column("projects", "had_network")
    op.create_table(
        "host_visits",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("root_id", BIG, nullable=False),
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("port", sa.Integer(), nullable=False),
        sa.Column("refusal", sa.String(), nullable=False),
        sa.Column("is_background", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name=op.f("fk_host_visits_channel_id")),
        sa.ForeignKeyConstraint(["root_id"], ["channels.id"], name=op.f("fk_host_visits_root_id")),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name=op.f("fk_host_visits_turn_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_host_visits")),
    )
    op.create_index(op.f("ix_host_visits_channel_id_id"), "host_visits", ["channel_id", "id"])
    op.create_index(op.f("ix_host_visits_root_id_host"), "host_visits", ["root_id", "host"])
    op.create_index(op.f("ix_host_visits_turn_id"), "host_visits", ["turn_id"])
    outside_sources = op.create_table(
        "outside_sources",
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("root_id", BIG, nullable=False),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name=op.f("fk_outside_sources_channel_id")),
        sa.ForeignKeyConstraint(["root_id"], ["channels.id"], name=op.f("fk_outside_sources_root_id")),
        sa.PrimaryKeyConstraint("channel_id", "kind", "name", "root_id", name=op.f("pk_outside_sources")),
    )
    op.create_index(op.f("ix_outside_sources_root_id"), "outside_sources", ["root_id"])
    op.bulk_insert(outside_sources, earlier_sources())


def earlier_sources() -> list[dict[str, object]]:
    """Returns the outside text that channels took in before this revision, which their agents still remember."""
    rows = op.get_bind().execute
    posted = sa.select(WEBHOOKS.c.channel_id, WEBHOOKS.c.name).where(WEBHOOKS.c.last_post_at.is_not(None))
    woke = sa.select(INPUTS.c.channel_id, INPUTS.c.sender).where(INPUTS.c.kind == "webhook")
    read = sa.select(TURNS.c.channel_id).join_from(TURNS, TOOL_USES, TOOL_USES.c.turn_id == TURNS.c.id)
    read = read.where(TOOL_USES.c.name == "pull_request", ~TOOL_USES.c.is_error).distinct()
    sources = [(channel_id, "webhook", name) for channel_id, name in rows(sa.union(posted, woke))]
    sources += [(channel_id, "pull_request", "") for (channel_id,) in rows(read)]
    parents = {each.id: each.parent_id for each in rows(sa.select(CHANNELS))}

    def root_of(channel_id: int) -> int:
        while parents[channel_id] is not None:
            channel_id = parents[channel_id]
        return channel_id

    return [{"channel_id": each, "kind": kind, "name": name, "root_id": root_of(each)} for each, kind, name in sources]
