"""Add search."""

from alembic import op

from orchestra.store.rows import Transaction
from orchestra.store.search import index_all

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    connection = op.get_bind()
    if connection.dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE message_index USING fts5(terms, content='', tokenize='ascii')")
        index_all(Transaction(connection))
        return
    op.execute(
        'CREATE TABLE message_index (id bigint PRIMARY KEY, scope bigint NOT NULL, terms text COLLATE "C" NOT NULL)'
    )
    index_all(Transaction(connection))
    # Every search of every shelf would read a list of pending entries from end to end.
    op.execute(
        "CREATE INDEX message_terms ON message_index"
        " USING gin (array_to_tsvector(string_to_array(terms, ' '))) WITH (fastupdate = off)"
    )
