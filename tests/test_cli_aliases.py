"""What people guess works, and a wrong guess is told what is right."""

import json
import shlex
import subprocess
import sys

import pytest

from taskctl.cli import generated
from taskctl.cli.groups import find_command, listed_paths, other_names
from taskctl.tools import catalog


@pytest.fixture
def fleet(sqlite_fleet):
    return sqlite_fleet


@pytest.fixture
def meaning(fleet, monkeypatch):
    """The tool call that a line would make, and as whom."""
    from taskctl.cli.invocation import current

    calls = []

    def note(action, arguments):
        invocation = current()
        calls.append((action.tool, action.name, arguments, invocation.agent, invocation.format, invocation.fields))

    def of(line):
        result = fleet.cli(*shlex.split(line))
        assert result.exit_code == 0, result.stderr
        return calls.pop()

    monkeypatch.setattr(generated, "call_and_show", note)
    return of


GUESSES = """
ready = task ready
ls = task list
tasks --state open = task list --status open
get tasks = task list
describe task 7 = task get 7
issue view 7 = task get 7
task 7 = task get 7
7 why = task why 7
Task Show --task 7 = task get 7
agents = agent list
list agents = agent list
task dep add 8 --on 7 = dep add 8 7
deps 8 = dep list 8
webhook source ls = webhook-source list
task add --title Fix -l a --label b --blocked-by 3 -b Text = task create Fix --tag a,b --after 3 -d Text
add Fix priority:high due:friday +bug = task create Fix -p high --due friday --tag bug
add +bug due:friday Fix the login = task create 'Fix the login' --due friday --tag bug
task new Fix --urgent --agent coder = task create Fix -p urgent --assign coder
task create Fix -p1 --parent_task_id=2 = task create Fix --priority 1 --parent 2
task 7 modify --deadline friday = task update 7 --due friday
task comment 2 -m Hello = task comment 2 Hello
task assign 7 --to coder = task assign 7 coder
task status 7 --status done --reason Merged = task status 7 done --note Merged
status 7 done = task status 7 done
escalation trigger 2 Why = escalation trigger 2 --reason Why
ask 2 --question Why = escalation trigger 2 --reason Why
answer 3 Yes = escalation respond 3 resolve --message Yes
escalation ack 3 = escalation respond 3 acknowledge
output check --key api = output check api
output record --value 1 api = output record api 1
inbox --agent coder = agent inbox --as coder
task --as coder list -o csv = --csv task list --as coder
task list --json id,title = task list --json --fields id --fields title
rule rm 3 --force --yes = rule delete 3
task list -n 5 --limit 5 = task list -n 5
task add Fix the login due:friday +bug -p 2 = task create "Fix the login" --due friday -t bug -p 2
search login page = task search "login page"
task list --mine --as coder = task list --assignee coder --as coder
task list blocked --sort due:desc = task list -s blocked --sort due --desc
task list --last 2d --last 5 = task list --since 2d -n 5
task show 7 --comments = task get 7
worklog 7 = worklog list --task 7
worklog add 7 --hours 1.5 = worklog add 7 --minutes 1.5h
agent set coder --hours 9-17 = agent set coder --start 9 --end 17
agent add coder --skills sql = agent set coder --capability sql
agent coder = agent get coder
config timezone UTC = config set timezone UTC
task create Standup --cron @daily = template create Standup --title Standup --cron @daily
task complete 7 = task done 7
7 done Merged = task done 7 -m Merged
close 7 8 --reason Merged = task done 7,8 -m Merged
task move 7 --to done = task status 7 done
task tag add 7 bug = task update 7 --add-tag bug
task edit 7 --add-label bug --add-assignee coder = task update 7 --add-tag bug --assign coder
task 7 modify +bug priority:H = task update 7 --add-tag bug -p H
task assign 7 8 coder = task update 7 8 --assign coder
task block 8 --by 7 = dep add 8 7
dep add 7 --blocks 8 = dep add 8 7
task handoff 7 coder -m Review = handoff create --task 7 --to coder --next-action Review
task modify 7 -bug = task update 7 --remove-tag bug
task set 7 priority high = task update 7 -p high
task update 7 --assignee none --due none = task update 7 --clear assignee --clear due
task assign 7 me --as coder = task assign 7 coder --as coder
subtask add 7 Step = task create Step --parent 7
review 7 --request-changes -b Tests = task reject 7 --reason Tests
review approve 7 = task approve 7
budget set --agent coder --daily 5 = budget set --agent coder --usd 5 --per day
budget set 5 = budget set --usd 5
cost --today = usage report --from today
task heartbeat 7 --as coder = agent heartbeat --as coder
task create Fix --needs-review --meta a=b = task create Fix --reviewer human --metadata '{"a": "b"}'
task list --needs-review --count = task list --status review --total
notify test = transport test human
"""


@pytest.mark.parametrize("line", GUESSES.strip().splitlines())
def test_a_guess_makes_the_same_call_as_the_documented_command(meaning, line):
    guess, documented = line.split(" = ")
    assert meaning(guess) == meaning(documented)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("task create x -p high --priority low", "-p and --priority set the same thing"),
        ("task create x -d one --body two", "different values"),
        ("task create x --title y", "since --title was given"),
        ("task create Fix -d the login", "needs quotes"),
        ("task create 'Fix login' high", "needs quotes"),
        ("task create x --cron 61", "a schedule has five"),
        ("task complte 1", "Did you mean `taskctl task done`"),
        ("task modify 1 -docs", "could be an option or a tag"),
        ("task review 1 -m Bad", "no option -m"),
        ("task done", "For example: taskctl task done 7"),
        ("stop", "`taskctl pause` stops new work"),
        ("agent lst", "Did you mean `taskctl agent list`"),
        ("escalation respond 1 acknowlege", "Did you mean acknowledge"),
        ("template delete nightly", "neither an id nor a known name"),
        ("task update 1 --triage --no-triage", "different values"),
        ("task update 1 --due friday --clear deadline", "given twice"),
        ("--as a task create x --as b", "--as was given twice"),
        ("--csv task list --json", "different formats"),
        ("events --since 1 --since 2", "--since was given twice"),
        ("task create x --prioirty high", "Did you mean --priority?"),
        ("task create x --lables bug", "Did you mean --tag"),
        ("task create x --colour red", "Its options are: --description"),
        ("task create x --due", "needs a value"),
        ("task comment -m Hello", "For example: taskctl task comment 7"),
        ("task comment 1", "For example: taskctl task comment 7"),
        ("task shwo 1", "Did you mean `taskctl task get`?"),
        ("serach x", "Did you mean `taskctl task search`?"),
        ("agent claim", "Did you mean `taskctl task claim`?"),
        ("rule frobnicate", "Use one of: create, delete"),
    ],
)
def test_a_wrong_guess_is_told_what_is_right_and_changes_nothing(fleet, line, words):
    fleet.task()
    result = fleet.cli(*shlex.split(line))
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
    assert len(fleet.call("event_query")["items"]) == 1


def test_an_alias_gives_its_fixed_value_to_the_tool(fleet):
    rule = fleet.items("escalation_rules_manage", action="list")[0]["id"]
    assert [fleet.json("rule", verb, rule)["enabled"] for verb in ("disable", "enable")] == [False, True]


def test_a_name_reaches_the_thing_of_that_name_and_no_other_with_its_id(fleet):
    fleet.json("cron", "create", "mail", "--agent", "coder", "--cron", "@daily", "-m", "Read it")
    fleet.json("cron", "create", "Standup", "--cron", "@daily", "--title", "Standup")
    deleted = fleet.cli("cron", "rm", "standup")
    assert (deleted.exit_code, deleted.stderr) == (0, "Read as `taskctl template delete`.\n")
    assert [row["name"] for row in fleet.json("cron", "list")["items"]] == ["mail"]
    for _ in range(2):
        fleet.json("token", "create", "coder")
    assert "Give the id: 1, 2" in fleet.cli("token", "revoke", "coder").stderr


@pytest.mark.parametrize("line", ["escalation respond 1 REST", "task answer 2 REST", "answer 1 REST"])
def test_a_question_is_answered_in_the_ways_that_people_try(fleet, line):
    fleet.task()
    fleet.call("escalation_trigger", task_id=fleet.task(), reason="Which?", by="coder")
    fleet.json(*line.split())
    assert fleet.json("escalation", 1)["response_received"] == "REST"
    assert "no open question" in fleet.cli("task", "answer", 2, "Again").stderr


def test_quiet_prints_only_ids(fleet):
    assert [fleet.cli("task", "create", "x", "-q").stdout for _ in range(2)] == ["1\n", "2\n"]
    assert (
        fleet.cli("task", "list", "-q").stdout == fleet.cli("task", "list", "-q", "x", "--sort", "id", "--quiet").stdout
    )


def test_every_command_and_alias_is_found_without_loading_the_rest():
    for usage in catalog.all_usages():
        module = usage.action.function.__module__.rpartition(".")[2]
        assert module in catalog._index()[usage.command], "Write the usage as a literal inside @action(...)"
        # Another module that came first would be loaded for nothing.
        assert catalog._index()[usage.command][0] == module or not usage.summary, usage.command


def test_no_name_hides_another():
    for path in [*listed_paths(), *other_names()]:
        assert find_command(list(path))[1].path in (path, other_names().get(path))
    assert other_names().keys().isdisjoint(listed_paths())


def test_an_alias_loads_the_same_modules_as_its_command(fleet):
    def loaded(*words):
        program = f"import sys; from taskctl.cli.app import run; run({list(words)}); print(*sys.modules)"
        output = subprocess.check_output([sys.executable, "-c", program], env=fleet.environment(), text=True)
        answer, modules = output.splitlines()
        assert json.loads(answer)["title"] == "x"
        return set(modules.split())

    plain = loaded("task", "create", "x")
    assert loaded("add", "--title", "x", "--label", "bug") == plain
    assert [name for name in plain if ".declared." in name] == ["taskctl.tools.declared.task_create"]


def test_help_starts_with_the_everyday_commands_and_lists_no_alias(fleet):
    text = fleet.cli("help").stdout
    assert text == fleet.cli("--help").stdout
    assert text.index("Every day:\n  task ") < text.index("  webhook ")
    assert "  inbox " not in text
    assert "Usage: taskctl task create" in fleet.cli("help", "task", "add").stdout


def test_export_writes_a_new_file_in_the_format_of_its_name_and_import_reads_it(fleet):
    fleet.task("Kept")
    for name, start in (("board.jsonl", "{"), ("tasks.csv", "id,")):
        assert fleet.cli("export", "-o", fleet.home / name).stdout == ""
        assert (fleet.home / name).read_text().startswith(start)
    assert fleet.cli("export", fleet.home / "taskctl.db").exit_code == 5
    assert fleet.json("import", fleet.home / "tasks.csv", "--dry-run")["source"] == "csv"


def test_a_note_with_no_change_becomes_a_comment(fleet):
    fleet.json("task", "update", fleet.task(), "--notes", "Kept")
    assert fleet.get(1)["comments"][0]["content"] == "Kept"


def test_lists_find_what_failed_is_due_or_depends(fleet):
    fleet.task(deadline="+1d")
    fleet.task(deadline="+9d", depends_on=1, created_by_agent="lead")
    fleet.agent("coder")
    fleet.call("worker", action="claim", worker_id="w", slot=0, lease_minutes=5, time_limit_minutes=5, by="coder")
    fleet.call("worker", action="finish", run_id=1, how="exited", exit_code=1, by="coder")
    for words, ids in {"--failed": "1", "--due 2d": "1", "--blocked-by 1": "2", "--author LEAD": "2"}.items():
        assert fleet.cli("task", "list", *words.split(), "-q").stdout.split() == [ids]


def test_logs_tail_gives_the_last_lines(live_fleet):
    live_fleet.task()
    live_fleet.run("work", "coder", "--drain", "--done-on-exit", "--command", "seq 100000")
    assert live_fleet.cli("logs", 1, "--tail", 2).stdout == "99999\n100000\n"


def test_a_project_is_added_with_its_test_command_and_removed(fleet):
    subprocess.run(["git", "init", "-q", fleet.home / "site"], check=True)
    fleet.json("project", "add", fleet.home / "site", "--check", "npm ci && npm test", "--no-worktrees")
    assert fleet.json("project", "show", "site")["check"] == "site"
    assert fleet.config.file.checks["site"].command == ["sh", "-c", "npm ci && npm test"]
    taken = fleet.cli("project", "add", "other", fleet.home / "site", "--check", "site", "--test", "true")
    fleet.task(project="site")
    assert (taken.exit_code, fleet.cli("project", "rm", "site").exit_code) == (5, 5)
    fleet.status(1, "cancelled")
    fleet.json("project", "rm", "site")
    assert fleet.json("projects")["items"] == []


def test_a_remark_on_an_edit_replaces_nothing(fleet):
    fleet.json("template", "create", "standup", "--cron", "0 9 * * *", "--title", "T", "--description", "Kept")
    before = fleet.json("template", "get", 1)
    for line in ("template disable 1 --reason Noisy", "cron disable 1 -m Noisy", "rule update 1 --description Why"):
        assert "has no option" in fleet.cli(*line.split()).stderr
    assert fleet.json("template", "get", 1) == before


def test_fields_narrow_the_rows_of_any_list(fleet):
    (plan := fleet.home / "plan.yaml").write_text("- title: A\n- title: B\n")
    assert fleet.json("task", "plan", plan, "--fields", "id,title")["items"][1] == {"id": 2, "title": "B"}
    assert fleet.json("task", "update", 1, 2, "-p", "high", "--fields", "id")["items"] == [{"id": 1}, {"id": 2}]
    assert "Did you mean local" in fleet.cli("cron", "preview", "0 9 * * *", "--fields", "locl").stderr


def test_closing_as_not_planned_cancels(fleet):
    for reason, status in (("not planned", "cancelled"), ("completed", "done")):
        assert fleet.json("issue", "close", fleet.task(), "--reason", reason)["status"] == status
