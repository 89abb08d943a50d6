"""Record what crew files applied, and let agents be deleted."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

JSON = sa.JSON(none_as_null=True)
AUDIT = sa.table("audit", *map(sa.column, ("id", "actor", "what", "channel", "subject")))
CHANNELS = sa.table("channels", sa.column("id"), sa.column("name"), sa.column("applied", JSON))
SCHEDULES = sa.table("schedules", sa.column("channel_id"), sa.column("name"), sa.column("applied", JSON))
AGENTS = sa.table("agents", sa.column("handle"), sa.column("applied", JSON))
PROJECTS = sa.table("projects", sa.column("name"), sa.column("applied", JSON))


def upgrade() -> None:
    op.add_column("agents", sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=True))
    op.create_table(
        "home_removals",
        sa.Column("host", sa.String(), nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name=op.f("fk_home_removals_agent")),
        sa.ForeignKeyConstraint(["host"], ["hosts.key"], name=op.f("fk_home_removals_host")),
        sa.PrimaryKeyConstraint("host", "agent", name=op.f("pk_home_removals")),
    )
    applied_settings = op.create_table(
        "applied_settings",
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("base", JSON, nullable=False),
        sa.PrimaryKeyConstraint("kind", "name", name=op.f("pk_applied_settings")),
    )
    # The values that files set were never stored. With an empty base, `apply` asks the audit log who changed what.
    known = sorted(set_by_files() | made_by_files())
    op.bulk_insert(applied_settings, [{"kind": kind, "name": name, "base": {}} for kind, name in known])


def set_by_files() -> set[tuple[str, str]]:
    in_channel = sa.select(CHANNELS.c.name.concat("/").concat(SCHEDULES.c.name), SCHEDULES.c.applied)
    queries = {
        "agent": sa.select(AGENTS),
        "project": sa.select(PROJECTS),
        "channel": sa.select(CHANNELS.c.name, CHANNELS.c.applied),
        "schedule": in_channel.where(SCHEDULES.c.channel_id == CHANNELS.c.id),
    }
    run = op.get_bind().execute
    return {(kind, name) for kind, query in queries.items() for name, applied in run(query) if applied}


def made_by_files() -> set[tuple[str, str]]:
    """From the audit log, which also knows those that people have deleted since. A file acts there as `system`."""
    deeds = [f"{kind}.{verb}" for kind in ("project", "channel", "schedule") for verb in ("created", "deleted")]
    entries = sa.select(AUDIT).where(AUDIT.c.actor == "system", AUDIT.c.what.in_(deeds)).order_by(AUDIT.c.id)
    made = set()
    for entry in op.get_bind().execute(entries):
        kind, _, verb = entry.what.partition(".")
        name = "/".join(filter(None, (entry.channel, entry.subject)))
        if verb == "created":
            made.add((kind, name))
        else:
            made.discard((kind, name))
    return made
