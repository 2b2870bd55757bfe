"""Writes schema/, completions/ and docs/reference.md. Run it as `python -m scripts.generate [FOLDER]`."""

import io
import json
import sys
from itertools import groupby
from pathlib import Path

from alembic import command

from scripts.reference import reference
from taskctl.cli.shell_scripts import SCRIPTS
from taskctl.store.migrate import alembic_config
from taskctl.tools.catalog import all_tools
from taskctl.tools.schemas import input_schema, tool_description

ROOT = Path(__file__).parent.parent
_NOTICE = "Written by `python -m scripts.generate`."
_COMPLETION_FILES = {"bash": "taskctl.bash", "zsh": "_taskctl", "fish": "taskctl.fish"}


def migration_sql(dialect: str) -> str:
    output = io.StringIO()
    command.upgrade(alembic_config(dialect_name=dialect, output_buffer=output), "head", sql=True)
    lines = [line.rstrip().replace("\t", "    ") for line in output.getvalue().strip().splitlines()]
    # SQLAlchemy keeps a table's indexes in a set, whose order differs from run to run.
    runs = groupby(filter(None, lines), lambda line: line.startswith(("CREATE INDEX", "CREATE UNIQUE INDEX")))
    sql = "\n".join(line for are_indexes, run in runs for line in (sorted(run) if are_indexes else run))
    heading = f"-- {_NOTICE} For reading: taskctl sets up an empty database by itself."
    return f"{heading}\n{sql}\n".replace("\nCREATE TABLE", "\n\nCREATE TABLE")


def tools_schema() -> str:
    definitions = {
        tool: {"description": tool_description(actions)} | input_schema(actions)
        for tool, actions in all_tools().items()
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": _NOTICE,
        "title": "The parameters of each taskctl tool, at #/$defs/TOOL",
        "$defs": definitions,
    }
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


def generated_files() -> dict[str, str]:
    files = {f"schema/{dialect}.sql": migration_sql(dialect) for dialect in ("sqlite", "postgresql")}
    files |= {f"completions/{name}": SCRIPTS[shell] + "\n" for shell, name in _COMPLETION_FILES.items()}
    return files | {"schema/tools.schema.json": tools_schema(), "docs/reference.md": reference()}


def write_into(folder: Path) -> None:
    for name, text in generated_files().items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_into(Path(sys.argv[1]) if sys.argv[1:] else ROOT)
