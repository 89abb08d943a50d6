"""Let nodes share a database."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("hosts", sa.Column("node", BIG, nullable=True))
    op.add_column("hosts", sa.Column("link", BIG, nullable=True))
