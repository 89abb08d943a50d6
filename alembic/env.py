"""Runs migrations on the connection that `orchestra.store.engine` opened and locked."""

from alembic import context

from orchestra.store.search import is_modelled
from orchestra.store.tables import Table

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Table.metadata,
    include_name=is_modelled,
    render_as_batch=True,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
