"""schema/, completions/ and docs/reference.md are current and true, and every command is documented."""

import json
import shlex
import subprocess
import sys
from contextlib import suppress
from itertools import takewhile
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from jsonschema import Draft202012Validator

from scripts import rows
from scripts.commands import all_commands
from scripts.generate import ROOT
from taskctl.cli import generated
from taskctl.cli.app import root_command
from taskctl.cli.groups import LazyGroup
from taskctl.cli.invocation import CURRENT, Invocation
from taskctl.errors import Invalid, NotFound
from taskctl.onboarding.guide import COMMANDS
from taskctl.store import integrity
from tests.harness import START


def generated_files(root):
    paths = [*root.glob("schema/*"), *root.glob("completions/*"), root / "docs/reference.md", root / rows.PATH]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def test_generated_files_are_current(tmp_path):
    # In a process of its own, because tables come out in the order that their modules were imported.
    subprocess.run([sys.executable, "-m", "scripts.generate", tmp_path], cwd=ROOT, check=True)
    stale = {name for name, _ in generated_files(tmp_path).items() ^ generated_files(ROOT).items()}
    assert not stale, "Run: python -m scripts.generate"


def test_the_sql_builds_a_whole_database(make_fleet, engine):
    with make_fleet(engine, empty=True) as fleet:
        sql = (ROOT / "schema" / f"{engine}.sql").read_text()
        with fleet.board().connection() as connection:
            driver = connection.connection.driver_connection
            if engine == "sqlite":
                driver.executescript(sql)
            else:
                driver.cursor().execute(sql)
            assert integrity.damage(connection) == []


def test_the_json_schema_tells_good_calls_from_bad():
    schema = json.loads((ROOT / "schema" / "tools.schema.json").read_text(encoding="utf-8"))
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema | {"$ref": "#/$defs/task_system_cron_manage"})
    call = {"action": "create", "name": "n", "message": "m", "schedule": {"kind": "every", "everyMs": 60000}}
    assert validator.is_valid(call)
    assert not validator.is_valid(call | {"action": "destroy"})
    assert not validator.is_valid(call | {"colour": "red"})


@pytest.fixture
def parse(monkeypatch):
    """Parses a shell line's taskctl command, and gives its path. A declared command's values are validated too."""
    clock = SimpleNamespace(now=START, zone=ZoneInfo("UTC"))
    monkeypatch.setattr(generated, "call_and_show", lambda action, arguments: action.model.parse(arguments, clock))
    token = CURRENT.set(Invocation())

    def parse_line(line):
        CURRENT.set(Invocation())
        words = shlex.split(line)
        words = list(takewhile(lambda word: word not in ("|", "<", ">", ">>"), words[words.index("taskctl") + 1 :]))
        command, path = root_command(), ()
        while isinstance(command, LazyGroup):
            name, command, words = command.resolve_command(command.make_context("taskctl", list(words)), words)
            path += tuple(name.split())
        with command.make_context(path[-1], list(words)) as context, suppress(NotFound):
            # An example may name a file that is not here.
            if command.callback.__module__ == generated.__name__ and "-" not in words:
                command.invoke(context)
        return path

    yield parse_line
    CURRENT.reset(token)


@pytest.mark.parametrize("command", list(all_commands()), ids=lambda command: command.name)
def test_each_command_has_help_and_an_example_that_parses(command, parse):
    assert command.description
    assert [one.name for one in command.own_parameters if not (one.help or "").strip(". ")] == []
    assert command.path in [parse(example) for example in command.examples]


def test_an_example_with_a_bad_value_would_be_caught(parse):
    with pytest.raises(Invalid, match="priority"):
        parse("taskctl task create Title --priority soonish")


@pytest.mark.parametrize("words", [words for _, words, _ in COMMANDS])
def test_the_commands_taught_to_agents_parse(words, parse):
    path = parse(f"taskctl {words.replace('ID', '7')} --as coder")
    assert path == tuple(words.split()[:2])
