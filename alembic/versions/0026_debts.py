"""Record the humans whom an agent owes an answer."""

import sqlalchemy as sa
from alembic import op

revision = "0026"
down_revision = "0025"


def upgrade() -> None:
    op.add_column("seats", sa.Column("debts", sa.JSON(none_as_null=True), nullable=True))
