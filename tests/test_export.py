"""Export and restore."""

import hashlib
import json
from datetime import timedelta

import pytest
import sqlalchemy as sa

from taskctl.store.columns import Instant
from taskctl.store.tables import all_tables
from taskctl.transfer import batches, export
from taskctl.transfer.export import export_board
from tests.exports import exported
from tests.harness import START

TEXTS = ["tab\t new\nline\r \\N \\ ' \" % :x 世界 🙂", "", "\\."]
DOCUMENTS = [{"z": [1.0, 1e-7, 2**63 - 1, None], "a": "\\ \u2028 \n"}, [], "text"]
CONSTRAINED = {"status": "todo", "priority": 2, "original_priority": 3}


def value_for(column, number):
    if column.table.name == "tasks" and column.name in CONSTRAINED:
        return CONSTRAINED[column.name]
    if column.nullable and number == 1:
        return None
    if column.foreign_keys or (column.primary_key and isinstance(column.type, sa.Integer)):
        # Ids have gaps, and a reference to the same table points forwards.
        return 100 + 7 * ((number + bool(column.foreign_keys)) % 3)
    is_key = column.primary_key or any(index.unique and column.name in index.columns for index in column.table.indexes)
    by_type = {
        Instant: START + timedelta(microseconds=123_456 * number),
        sa.JSON: DOCUMENTS[number],
        sa.LargeBinary: bytes(range(256)) * number,
        sa.Boolean: number == 0,
        sa.Integer: 2**40 + number,
        sa.Float: number / 3,
        sa.Text: f"{TEXTS[number]}{number}" if is_key else TEXTS[number],
    }
    return next(value for kind, value in by_type.items() if isinstance(column.type, kind))


def fill_every_table(fleet):
    with fleet.board().write() as tx:
        for table in all_tables().sorted_tables:
            if table.name != "board":
                rows = [{column.name: value_for(column, number) for column in table.c} for number in range(3)]
                tx.execute(table.insert().values(rows))


def contents(fleet):
    with fleet.board().read() as tx:
        return {
            table.name: tx.rows(table.select().order_by(*table.primary_key)) for table in all_tables().sorted_tables
        }


def restore(fleet, data, *options):
    return fleet.json("import", "board", "-", *options, input=data)


def test_every_table_survives_sqlite_to_postgresql_and_back(make_fleet, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    monkeypatch.setattr(export, "BATCH_ROWS", 2)
    with make_fleet("sqlite") as first, make_fleet("postgresql", empty=True) as second, make_fleet("sqlite") as third:
        fill_every_table(first)
        original = contents(first)
        assert [name for name, rows in original.items() if not rows] == []
        for source, target in ((first, second), (second, third)):
            restore(target, exported(source, "--with-secrets"))
            assert contents(target) == original
            assert exported(target, "--with-secrets") == exported(first, "--with-secrets")


def test_a_restored_board_goes_on_working(fleet, make_fleet):
    with make_fleet("sqlite") as old:
        old.agent("coder")
        old.task("Fix the LOGIN page", assigned_to_agent="coder")
        old.set(cleanup_days=9)
        for value in (5, 1.0, "5", False):
            old.call("output_record", by="coder", key=repr(value), value=value)
        old.cycle()
        rule = old.call("escalation_rules_manage", action="create", name="Gone", trigger_condition="blocked")
        old.call("escalation_rules_manage", action="delete", id=rule["id"])
        data = exported(old)
        last_event = old.board().last_event_id()
    before = contents(fleet)
    assert restore(fleet, data, "--dry-run")["imported"]["tasks"] == 1
    assert contents(fleet) == before
    report = restore(fleet, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"))
    assert "1 message" in report["afterwards"][0]
    assert fleet.json("config", "get", "scheduler.cleanup_days")["value"] == 9
    assert [task["id"] for task in fleet.items("task_query", action="search", query="login")] == [1]
    assert "#1 Fix the LOGIN page" in fleet.inbox("coder")[0]["text"]
    assert [repr(row["value"]) for row in contents(fleet)["outputs"]] == ["5", "1.0", "'5'", "False"]
    assert fleet.task() == 2
    assert fleet.board().last_event_id() > last_event
    again = fleet.call("escalation_rules_manage", action="create", name="New", trigger_condition="blocked")
    assert again["id"] == rule["id"] + 1


def test_secrets_leave_only_when_asked_for(fleet, make_fleet):
    sources = {
        "signed": {"secret": "signing-secret"},
        "relay": {"scheme": "none", "forward_url": "https://chat.example/services/T0/B0/pathSecret9"},
        "open": {"scheme": "none", "forward_url": "https://example.com/hooks/in"},
    }
    for slug, fields in sources.items():
        fleet.call("webhook_source_manage", action="create", name=slug, **fields)
    fleet.json("webhook", "ingest", "relay", input="{}")
    fleet.call("agent_register", agent_id="coder", channel="https://bot:channelSecret@chat.example")
    fleet.json("token", "create", "coder")
    secrets = ["signing-secret", "pathSecret9", "channelSecret", contents(fleet)["tokens"][0]["token_hash"]]
    assert contents(fleet)["messages"]
    assert [secret for secret in secrets if secret.encode() in exported(fleet)] == []
    assert [secret for secret in secrets if secret.encode() in exported(fleet, "--with-secrets")] == secrets
    with make_fleet("sqlite") as other:
        assert len(restore(other, exported(fleet))["notes"]) == 4
        restored = contents(other)
    assert [source["enabled"] for source in restored["webhook_sources"]] == [False, False, True]
    assert restored["webhook_sources"][0]["secret"] not in (None, "signing-secret")
    assert restored["tokens"][0]["revoked_at"] == START


def test_an_export_is_one_snapshot_while_others_write(fleet):
    fleet.task()
    before, chunks = exported(fleet), []

    def write(chunk):
        chunks.append(chunk)
        fleet.task("Written meanwhile")

    export_board(fleet.board(), write, False)
    assert len(chunks) > 3
    assert b"".join(chunks) == before


def signed(lines):
    return b"".join(lines) + json.dumps({"sha256": hashlib.sha256(b"".join(lines)).hexdigest()}).encode()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lines: b"".join(lines[:-1]), "truncated"),
        (lambda lines: b"".join(lines)[:-9], "truncated"),
        (lambda lines: lines[0], "truncated"),
        (lambda lines: b"".join(lines[1:]), "header"),
        (lambda lines: b"".join(lines[:3] + lines[4:]), "checksum"),
        (lambda lines: b"".join(lines).replace(b"A task", b"B task"), "checksum"),
        (lambda lines: b"".join(lines * 2), "checksum"),
        (lambda lines: b"".join(lines).replace(b'"version":1', b'"version":2'), "newer taskctl"),
        (lambda lines: b"".join(lines).replace(b'"revision":"0', b'"revision":"9'), "newer taskctl"),
        (lambda lines: signed([line for line in lines[:-1] if b'"table":"tasks"' not in line]), "does not fit"),
    ],
)
def test_a_spoilt_file_is_refused(fleet, make_fleet, spoil, cause):
    with make_fleet("sqlite") as old:
        old.task()
        lines = exported(old).splitlines(keepends=True)
    before = contents(fleet)
    result = fleet.cli("import", "board", "-", input=spoil(lines))
    assert result.exit_code in (2, 5)
    assert cause in result.stderr
    assert contents(fleet) == before


@pytest.mark.parametrize("command", ["task create Mine", "token create coder", "rule update 1 --timeout 5"])
def test_a_board_that_holds_anything_is_refused(fleet, command):
    data = exported(fleet)
    fleet.json(*command.split())
    before = contents(fleet)
    result = fleet.cli("import", "board", "-", input=data)
    assert (result.exit_code, "needs an empty board" in result.stderr) == (5, True)
    assert contents(fleet) == before


def test_a_full_disk_is_an_error(sqlite_fleet):
    with open("/dev/full", "w") as full:
        process = sqlite_fleet.spawn("export", stdout=full)
        assert "incomplete" in process.communicate()[1]
    assert process.returncode == 75
