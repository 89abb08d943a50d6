"""Runs migrations on the connection that `orchestra.store.engine` opened and locked."""

from alembic import context

from orchestra.store import cards, directory, notes, projects, work  # noqa: F401  (importing them defines the tables)
from orchestra.store.columns import Table

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Table.metadata,
    render_as_batch=True,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
