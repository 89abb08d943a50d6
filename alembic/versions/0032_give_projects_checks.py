"""Give projects checks, which a commit must pass before it is published."""

import sqlalchemy as sa
from alembic import op

revision = "0032"
down_revision = "0031"


def upgrade() -> None:
    op.add_column("projects", sa.Column("checks", sa.JSON(none_as_null=True), nullable=False, server_default="{}"))
