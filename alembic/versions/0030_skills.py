"""Add skills, their versions and files, and the proposals that agents make of them."""

import sqlalchemy as sa
from alembic import op

revision = "0030"
down_revision = "0029"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.JSON(none_as_null=True)


def upgrade() -> None:
    op.create_table(
        "skills",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("deleted_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_skills")),
    )
    op.create_table(
        "skill_contents",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["name"], ["skills.name"], name=op.f("fk_skill_contents_name")),
        sa.PrimaryKeyConstraint("name", "digest", name=op.f("pk_skill_contents")),
    )
    op.create_table(
        "skill_versions",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("description", sa.String(), nullable=False),
        sa.Column("body", sa.String(), nullable=False),
        sa.Column("front_matter", sa.String(), nullable=False),
        sa.Column("files", JSON, nullable=False),
        sa.Column("author", sa.String(), nullable=False),
        sa.Column("proposed_by", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["name"], ["skills.name"], name=op.f("fk_skill_versions_name")),
        sa.PrimaryKeyConstraint("name", "number", name=op.f("pk_skill_versions")),
    )
    op.create_table(
        "skill_proposals",
        sa.Column("id", BIG, nullable=False),
        sa.Column("channel_id", BIG, nullable=False),
        sa.Column("turn_id", BIG, nullable=False),
        sa.Column("message_id", BIG, nullable=False),
        sa.Column("agent", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("base", sa.Integer(), nullable=True),
        sa.Column("description", sa.String(), nullable=True),
        sa.Column("body", sa.String(), nullable=True),
        sa.Column("files", JSON, nullable=False),
        sa.Column("reason", sa.String(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("decided_by", sa.String(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["agent"], ["agents.handle"], name=op.f("fk_skill_proposals_agent")),
        sa.ForeignKeyConstraint(["channel_id"], ["channels.id"], name=op.f("fk_skill_proposals_channel_id")),
        sa.ForeignKeyConstraint(["message_id"], ["messages.id"], name=op.f("fk_skill_proposals_message_id")),
        sa.ForeignKeyConstraint(["turn_id"], ["turns.id"], name=op.f("fk_skill_proposals_turn_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_skill_proposals")),
        sqlite_autoincrement=True,
    )
    op.create_index(op.f("ix_skill_proposals_channel_id_id"), "skill_proposals", ["channel_id", "id"])
    op.create_index(op.f("ix_skill_proposals_message_id"), "skill_proposals", ["message_id"])

    op.add_column("agents", sa.Column("skills", JSON, nullable=False, server_default="[]"))
    op.add_column("generations", sa.Column("skills", JSON, nullable=False, server_default="{}"))
    op.add_column("tool_uses", sa.Column("skill", JSON, nullable=True))
    op.add_column("channels", sa.Column("skills", JSON, nullable=True))
    # A thread stores null, and reads its parent's.
    op.execute("UPDATE channels SET skills = '[]' WHERE root_message_id IS NULL")
