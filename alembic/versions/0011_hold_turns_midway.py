"""Hold turns midway, and count the requests that were cut off."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"

BIG = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("turns", sa.Column("held_attempts", sa.JSON(none_as_null=True), nullable=False, server_default="[]"))
    op.add_column("spending", sa.Column("cut_off", BIG, nullable=False, server_default="0"))
