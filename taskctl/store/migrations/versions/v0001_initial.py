"""The first format."""

from alembic import op

from taskctl.store.tables import all_tables

revision = "0001"
down_revision = None


def upgrade() -> None:
    all_tables().create_all(op.get_bind())
    _create_search_index()
    if op.get_context().dialect.name == "postgresql":
        # Closed tasks dwarf the queue, so by default its statistics would go stale long before they were renewed.
        op.execute("ALTER TABLE tasks SET (autovacuum_analyze_scale_factor = 0, autovacuum_analyze_threshold = 500)")
        # The default compression takes longer than all else in storing a webhook. Not every server has lz4.
        op.execute("""
            DO $$ BEGIN
                EXECUTE 'ALTER TABLE webhook_log ALTER COLUMN body SET COMPRESSION lz4';
            EXCEPTION WHEN syntax_error OR feature_not_supported THEN NULL;
            END $$""")


def _create_search_index() -> None:
    if op.get_context().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE task_search "
            "USING fts5(folded, tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0)"
        )
        return
    op.execute("CREATE TABLE task_search (rowid bigint PRIMARY KEY, folded text NOT NULL)")
    # Where the server lacks pg_trgm or the role may not add it, search gives the same rows without an index.
    op.execute("""
        DO $$ BEGIN
            CREATE EXTENSION IF NOT EXISTS pg_trgm;
            CREATE INDEX ix_task_search ON task_search USING gin (folded gin_trgm_ops)
                WITH (gin_pending_list_limit = 512);
        EXCEPTION WHEN insufficient_privilege OR feature_not_supported OR undefined_file OR undefined_object THEN NULL;
        END $$""")
