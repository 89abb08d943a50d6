"""Hold turns midway, and count the requests that were cut off."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("turns", sa.Column("holds", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("turns", sa.Column("held_attempt", sa.Integer(), nullable=True))
    op.add_column("spending", sa.Column("cut_off", BIG, nullable=False, server_default="0"))
