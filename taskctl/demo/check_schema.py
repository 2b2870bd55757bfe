"""The demo's check: `check_schema.py FILE` passes if SQLite can load the file."""

import sqlite3
import sys
from pathlib import Path

if __name__ == "__main__":
    try:
        sqlite3.connect(":memory:").executescript(Path(sys.argv[1]).read_text())
    except sqlite3.Error as error:
        sys.exit(f"{sys.argv[1]}: {error}")
