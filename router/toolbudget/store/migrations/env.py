"""Run by Alembic, on the connection that `upgrade` hands it."""

from alembic import context

from toolbudget.store.tables import schema_version

context.configure(context.config.attributes["connection"], version_table=schema_version.name, transactional_ddl=True)
context.run_migrations()
