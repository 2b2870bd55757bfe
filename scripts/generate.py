"""Writes schema/, completions/, the row types and the reference. Run it as `python -m scripts.generate [FOLDER]`."""

import io
import json
import sys
from pathlib import Path

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy.schema import CreateIndex, CreateTable

from scripts import rows
from scripts.reference import reference
from taskctl.cli.shell_scripts import SCRIPTS
from taskctl.store.migrations.versions import v0001_initial
from taskctl.store.tables import all_tables
from taskctl.tools.catalog import all_tools
from taskctl.tools.schemas import input_schema, tool_description

ROOT = Path(__file__).parent.parent
_NOTICE = "Written by `python -m scripts.generate`."
_COMPLETION_FILES = {"bash": "taskctl.bash", "zsh": "_taskctl", "fish": "taskctl.fish"}


def schema_sql(dialect: str) -> str:
    output = io.StringIO()
    context = MigrationContext.configure(dialect_name=dialect, opts={"as_sql": True, "output_buffer": output})
    with Operations.context(context):
        for table in all_tables().sorted_tables:
            context.execute(CreateTable(table))
            for index in sorted(table.indexes, key=lambda index: index.name):
                context.execute(CreateIndex(index))
        v0001_initial._create_search_index()
    lines = [line.rstrip().replace("\t", "    ") for line in output.getvalue().splitlines()]
    heading = f"-- {_NOTICE} For reading: taskctl sets up an empty database by itself."
    return "\n".join([heading, *filter(None, lines), ""]).replace("\nCREATE TABLE", "\n\nCREATE TABLE")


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
    files = {f"schema/{dialect}.sql": schema_sql(dialect) for dialect in ("sqlite", "postgresql")}
    files |= {f"completions/{name}": SCRIPTS[shell] + "\n" for shell, name in _COMPLETION_FILES.items()}
    files[rows.PATH] = rows.row_types()
    return files | {"schema/tools.schema.json": tools_schema(), "docs/reference.md": reference()}


def write_into(folder: Path) -> None:
    for name, text in generated_files().items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_into(Path(sys.argv[1]) if sys.argv[1:] else ROOT)
