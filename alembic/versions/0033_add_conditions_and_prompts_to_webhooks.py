"""Give incoming webhooks conditions, a prompt and a signing secret, and let a crew file own webhooks."""

import sqlalchemy as sa
from alembic import op

revision = "0033"
down_revision = "0032"

JSON = sa.JSON(none_as_null=True)


def upgrade() -> None:
    for table in ("incoming_webhooks", "outgoing_webhooks"):
        op.add_column(table, sa.Column("applied", JSON, nullable=False, server_default="[]"))
    op.add_column("incoming_webhooks", sa.Column("when", JSON, nullable=False, server_default="{}"))
    op.add_column("incoming_webhooks", sa.Column("prompt", sa.String(), nullable=False, server_default=""))
    op.add_column("incoming_webhooks", sa.Column("sealed_signing_secret", sa.String(), nullable=True))
    op.add_column("messages", sa.Column("is_unmatched", sa.Boolean(), nullable=False, server_default=sa.false()))
