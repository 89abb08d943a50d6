"""Let a project say which forge it is on."""

import sqlalchemy as sa
from alembic import op

revision = "0034"
down_revision = "0033"


def upgrade() -> None:
    op.add_column("projects", sa.Column("forge", sa.Text()))
    op.add_column("projects", sa.Column("forge_api", sa.String()))
    op.add_column("projects", sa.Column("detected_api", sa.String()))
