"""Runs migrations on the connection that `orchestra.store.engine` opened and locked."""

from alembic import context

from orchestra.store.columns import every_table

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=every_table(),
    render_as_batch=True,
    transactional_ddl=True,
)
with context.begin_transaction():
    context.run_migrations()
