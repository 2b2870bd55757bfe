"""Runs migrations on the connection, and inside the transaction, that `store.migrate` opened."""

from alembic import context

from taskctl.store.revision import VERSION_TABLE

context.configure(version_table=VERSION_TABLE, **context.config.attributes)
context.run_migrations()
