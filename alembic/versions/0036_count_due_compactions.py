"""Count the erasures whose terms are still in SQLite's search index."""

import sqlalchemy as sa
from alembic import op

revision = "0036"
down_revision = "0035"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("installation", sa.Column("compactions_due", BIG, nullable=False, server_default="0"))
    if op.get_bind().dialect.name == "sqlite":
        # Earlier erasures merged only a part of a large index.
        op.execute("UPDATE installation SET compactions_due = 1 WHERE EXISTS (SELECT 1 FROM messages)")
