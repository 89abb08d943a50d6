"""Index each person's memberships of channels, apart from the threads that they follow."""

import sqlalchemy as sa
from alembic import op

revision = "0037"
down_revision = "0036"


def upgrade() -> None:
    # A thread that was followed before the column was added has no parent in it.
    op.execute(
        "UPDATE memberships SET parent_id = (SELECT parent_id FROM channels WHERE id = memberships.channel_id)"
        " WHERE parent_id IS NULL AND channel_id IN (SELECT id FROM channels WHERE root_message_id IS NOT NULL)"
    )
    where = sa.text("parent_id IS NULL")
    op.create_index("joined_channels", "memberships", ["human"], sqlite_where=where, postgresql_where=where)
