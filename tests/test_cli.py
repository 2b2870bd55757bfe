import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest

from taskctl.config.permissions import ALIASES, GROUPS


@pytest.fixture
def fleet(sqlite_fleet):
    return sqlite_fleet


def error_of(result):
    assert result.stdout == ""
    return json.loads(result.stderr)["error"]


@pytest.mark.parametrize(
    ("arguments", "exit_code", "code", "words"),
    [
        (["task", "get", "9"], 3, "not_found", "no task 9"),
        (["task", "get", ""], 2, "invalid", "empty"),
        (["task", "get"], 2, "invalid", "id"),
        (["task", "status", "", "done"], 2, "invalid", "empty"),
        (["task", "get", "1", "--colour"], 2, "invalid", "--colour"),
        (["task", "lst"], 2, "invalid", "Did you mean `taskctl task list`"),
        (["task", "create", "x", "--assign", ""], 2, "invalid", "empty"),
        (["task", "create", "x", "--after", ""], 2, "invalid", "empty"),
        (["task", "create", "x", "--due", "03/04/2027"], 2, "invalid", "ambiguous"),
        (["task", "create", "x" * 1001], 2, "invalid", "1,000 characters"),
        (["task", "create", "x", "--tag", ",".join(map(str, range(101)))], 2, "invalid", "limit of 100"),
        (["task", "create", "x", "--after", "1," * 10_001], 2, "invalid", "limit of 10,000"),
        (["task", "create", "x", "--metadata", '{"a":' * 65 + "1" + "}" * 65], 2, "invalid", "limit of 64"),
        (["task", "create", "x", "-d", "é" * 600_000], 2, "invalid", "1 MiB"),
        (["task", "create", "bad \udcff byte"], 2, "invalid", "Unicode"),
        (["task", "create", "x", "--description-file", "/no/such"], 3, "not_found", "/no/such"),
        (["task", "list", "--fields", "id,titel"], 2, "invalid", "Did you mean title"),
        (["task", "list", "--as", ""], 2, "invalid", "--as"),
        (["call", "task_create", '{"title": "a\\u0000"}'], 2, "invalid", "NUL"),
        (["call", "task_create", '{"title": "a", "priorty": 1}'], 2, "invalid", "Did you mean priority"),
        (["call", "task_create", "[]"], 2, "invalid", "object"),
        (["call", "task_create", "{"], 2, "invalid", "JSON"),
        (["call", "task_query", "{}"], 2, "invalid", "my_tasks"),
        (["call", "task_creat"], 2, "invalid", "Did you mean task_create"),
        (["config", "set", "timezone", "Mars"], 2, "invalid", "time zone"),
        (["config", "set", "scheduler.cleanup_dais", "1"], 2, "invalid", "cleanup_days"),
        (["config", "set", "permissions.a", "task_opps"], 2, "invalid", "task_ops"),
        (["config", "set", "timezone", "UTC", "--as", "scheduler"], 4, "forbidden", "operator"),
        (["scheduler", "run", "--as", "coder"], 4, "forbidden", "scheduler_admin"),
        (["scheduler", "run", "--loop", "--as", "coder"], 4, "forbidden", "scheduler_admin"),
        (["db", "upgrade", "--as", "scheduler"], 4, "forbidden", "operator"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(fleet, arguments, exit_code, code, words):
    result = fleet.cli(*arguments)
    error = error_of(result)
    assert (result.exit_code, error["code"]) == (exit_code, code)
    assert words in f"{error['message']} {error['hint']}"
    assert fleet.call("event_query")["items"] == []


def test_a_terminal_gets_a_table_unless_an_agent_is_calling(fleet):
    fleet.call("config_set", key="timezone", value="Asia/Tokyo")
    fleet.task("[red]x[/] \x1b]0;pwned\x07 数据", deadline="2027-01-05T00:00Z")

    def on_terminal(*arguments):
        reader, writer = pty.openpty()
        process = fleet.spawn(*arguments, stdout=writer, variables={"COLUMNS": "120"})
        process.communicate()
        os.close(writer)
        with open(reader, "rb", buffering=0) as terminal:
            return terminal.read(100_000).decode()

    table = on_terminal("task", "list")
    assert "[red]x[/] \\x1b]0;pwned\\x07 数据" in table
    assert "2027-01-05 09:00" in table
    assert json.loads(on_terminal("task", "list", "--as", "a")) == json.loads(on_terminal("--json", "task", "list"))


def test_list_options(fleet):
    fleet.call("task_plan", tasks=[{"title": f"T{n}", "description": "long"} for n in range(60)])
    page = fleet.json("task", "list", "--total")
    assert (len(page["items"]), page["next_offset"], page["total"], "description" in page["items"][0]) == (
        50,
        50,
        60,
        False,
    )
    assert len(fleet.json("task", "list", "--all")["items"]) == 60
    lines = fleet.cli("task", "list", "--jsonl", "--fields", "id,description").stdout.splitlines()
    assert (len(lines), lines[0]) == (60, '{"id":1,"description":"long"}')
    assert fleet.json("--fields", "title", "task", "get", 2) == {"title": "T1"}


def test_csv_holds_no_formula(fleet):
    fleet.task('=HYPERLINK("x"),\n"y"', tags="a,b")
    rows = list(csv.reader(io.StringIO(fleet.cli("task", "list", "--csv", "--fields", "id,title,tags").stdout)))
    assert rows == [["id", "title", "tags"], ["1", '\'=HYPERLINK("x"),\n"y"', "a,b"]]


def test_text_that_looks_like_an_option_stays_text(fleet):
    assert fleet.json("task", "create", "-d", "--table", "--", "--as")["description"] == "--table"


def test_long_text_comes_from_a_file_or_stdin(fleet):
    (fleet.home / "notes.md").write_bytes("\ufeffUn café\n".encode())
    assert (
        fleet.json("task", "create", "x", "--description-file", fleet.home / "notes.md")["description"] == "Un café\n"
    )
    assert fleet.json("task", "comment", 1, "-", input="piped")["content"] == "piped"
    assert fleet.json("call", "task_create", "-", input='{"title": "y"}')["id"] == 2


def test_a_batch_answers_each_line_in_order(fleet):
    create = json.dumps({"tool": "task_create", "args": {"title": "x"}})
    result = fleet.run("call", "--batch", input=f'{create}\r\n\nnot json\n{{"tool": "nope"}}\n{create}')
    answers = [json.loads(line) for line in result.stdout.splitlines()]
    assert (result.returncode, [it.get("id") or it["error"]["code"] for it in answers]) == (
        2,
        [1, "invalid", "invalid", 2],
    )


def test_a_reader_that_stops_early_causes_no_traceback(fleet):
    fleet.call("task_plan", tasks=[{"title": "x" * 900} for _ in range(500)])
    listing = fleet.spawn("task", "list", "--jsonl", variables={"PYTHONUNBUFFERED": "1"})
    listing.stdout.readline()
    listing.stdout.close()
    assert (listing.stderr.read(), listing.wait() != 0) == ("", True)


def test_an_openclaw_shell_must_name_its_agent(fleet):
    assert fleet.cli("task", "list", OPENCLAW_SHELL="exec").exit_code == 4
    assert fleet.json("whoami", OPENCLAW_SHELL="exec", TASKCTL_AGENT="coder")["caller"] == "coder"


def test_an_agents_own_entry_replaces_the_default(fleet):
    def groups(agent):
        return set(fleet.json("whoami", "--as", agent)["groups"])

    assert (len(GROUPS), groups("scheduler"), len(groups("coder"))) == (17, set(GROUPS), 10)
    fleet.json("permission", "set", "coder", "READ_ALL")
    assert (groups("coder"), fleet.cli("task", "create", "x", "--as", "coder").exit_code) == (
        set(ALIASES["read_all"]),
        4,
    )
    fleet.json("permission", "grant", "coder", "write_all")
    fleet.json("permission", "revoke", "coder", "cron_admin")
    fleet.json("config", "set", "permissions.*", "system")
    assert (groups("coder"), groups("other")) == (set(GROUPS) - {"cron_admin"}, {"system"})
    fleet.json("permission", "reset", "coder")
    assert groups("coder") == {"system"}


def test_a_broken_config_is_named_without_its_secrets(fleet):
    fleet.configure('[transports.human]\nkind = "apprise"\nurl = "ntfy://s3cret"')
    result = fleet.cli("task", "list")
    assert (result.exit_code, "Did you mean urls" in result.stderr, "s3cret" in result.stderr) == (2, True, False)


def test_a_plain_call_loads_no_heavy_library(fleet):
    program = "import sys; from taskctl.cli.app import run; run(['task', 'create', 'x']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], env=fleet.environment(), text=True).split()
    heavy = {"textual", "aiohttp", "alembic", "psycopg2", "mcp", "apprise", "rich", "yaml", "croniter", "pendulum"}
    assert "taskctl.tasks.create" in loaded
    assert heavy.isdisjoint(loaded)
    # Each table's class takes milliseconds to build.
    assert {name.rpartition(".")[2] for name in loaded if ".tables." in name} <= {"agents", "board", "runs", "tasks"}


def test_a_person_is_shown_only_what_a_cycle_did(fleet):
    fleet.agent("coder")
    assert "Nothing to do" in fleet.cli("scheduler", "run", "--table").stdout
    assert "uuid" not in fleet.cli("task", "create", "x", "--assign", "coder", "--table").stdout
    shown = fleet.cli("scheduler", "run", "--table").stdout
    assert (shown.split()[-2:], "ageing" in shown) == (["coder", "1"], False)


def test_a_channel_that_is_a_url_is_hidden_from_other_agents(fleet):
    for name in ("a", "b"):
        fleet.call("agent_register", channel="ntfy://s3cret", by=name)
    for command in (["agent", "list"], ["agent", "health"]):
        assert ["s3cret" in fleet.cli(*command, "--as", name).stdout for name in ("human", "c")] == [True, False]


def test_a_full_disk_under_the_output_is_a_failure_but_no_bug(fleet):
    with open("/dev/full", "w") as full:
        listing = fleet.spawn("task", "list", stdout=full)
        errors = listing.communicate()[1]
    assert (listing.returncode, "No space left" in errors, "bug" in errors) == (1, True, False)


def test_quiet_prints_a_token_that_is_shown_only_once(sqlite_fleet):
    assert sqlite_fleet.cli("token", "create", "coder", "-q").stdout.startswith("tctl_")
    assert sqlite_fleet.cli("token", "list", "-q").stdout == "1\n"
    secret = sqlite_fleet.cli("webhook-source", "create", "ci", "-q").stdout
    assert len(secret) > 20
    assert sqlite_fleet.cli("webhook-source", "get", "ci", "-q").stdout == "1\n"
