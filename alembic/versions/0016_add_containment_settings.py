"""Give agents a network list and resource limits, and channels an allowance of unattended turns."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

JSON = sa.JSON(none_as_null=True)


def upgrade() -> None:
    op.add_column("agents", sa.Column("network", JSON, nullable=False, server_default='["public"]'))
    op.add_column("agents", sa.Column("limits", JSON, nullable=False, server_default="{}"))
    op.add_column("channels", sa.Column("max_unattended_turns", sa.Integer(), nullable=False, server_default="100"))
