"""Whether the database is whole."""

import sqlalchemy as sa

from taskctl.store.search import task_search
from taskctl.store.tables import all_tables
from taskctl.store.tables.tasks import tasks

_INDEX_NAMES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'index'",
    "postgresql": "SELECT relname FROM pg_class JOIN pg_index ON indexrelid = oid "
    "WHERE indisvalid AND pg_table_is_visible(oid)",
}
_UNSEARCHABLE = (
    sa.select(sa.func.count()).where(~sa.exists().where(task_search.c.rowid == tasks.c.id)).select_from(tasks)
)


def damage(connection: sa.Connection) -> list[str]:
    """Stops at the first kind of fault, since each check relies on the one before."""
    return _damaged_pages(connection) or _missing_parts(connection) or _missing_rows(connection)


def _damaged_pages(connection: sa.Connection) -> list[str]:
    """PostgreSQL has no such check that an ordinary role may run."""
    if connection.dialect.name != "sqlite":
        return []
    faults = [fault for fault in connection.exec_driver_sql("PRAGMA integrity_check(3)").scalars() if fault != "ok"]
    orphans = {(row[0], row[2]) for row in connection.exec_driver_sql("PRAGMA foreign_key_check")}
    return faults + [f"rows of {table} refer to missing rows of {parent}" for table, parent in sorted(orphans)]


def _missing_parts(connection: sa.Connection) -> list[str]:
    inspector = sa.inspect(connection)
    indexes = set(connection.exec_driver_sql(_INDEX_NAMES[connection.dialect.name]).scalars())
    missing = []
    for table in (*all_tables().tables.values(), task_search):
        if not inspector.has_table(table.name):
            missing.append(f"table {table.name}")
            continue
        # SQLite does not list a rowid.
        columns = {"rowid", *(column["name"] for column in inspector.get_columns(table.name))}
        missing += [f"column {table.name}.{column.name}" for column in table.c if column.name not in columns]
        missing += sorted(f"index {index.name}" for index in table.indexes if index.name not in indexes)
    return [f"the {part} is missing" for part in missing]


def _missing_rows(connection: sa.Connection) -> list[str]:
    unsearchable = connection.execute(_UNSEARCHABLE).scalar_one()
    return [f"the search index lacks {unsearchable} of the tasks"] if unsearchable else []
