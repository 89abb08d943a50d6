"""Let a turn hold files for its reply, and let a file be passed on without copying its bytes."""

import sqlalchemy as sa
from alembic import op

revision = "0029"
down_revision = "0028"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("attachments", sa.Column("turn_id", BIG, nullable=True))
    op.add_column("attachments", sa.Column("path", sa.String(), nullable=False, server_default=""))
    op.add_column("attachments", sa.Column("is_for_link", sa.Boolean(), nullable=False, server_default=sa.false()))
    for name in ("copy_of", "content_id"):
        op.add_column("attachments", sa.Column(name, BIG, nullable=True))
        op.create_index(op.f(f"ix_attachments_{name}"), "attachments", [name])
