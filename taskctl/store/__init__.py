"""Tables, transactions, migrations, and the few differences between SQLite and PostgreSQL."""
