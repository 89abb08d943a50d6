"""Keep the sources of a turn's web searches, and show them with its reply."""

import sqlalchemy as sa
from alembic import op

revision = "0031"
down_revision = "0030"


def upgrade() -> None:
    op.add_column("turns", sa.Column("sources", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("messages", sa.Column("sources", sa.JSON(none_as_null=True), nullable=True))
