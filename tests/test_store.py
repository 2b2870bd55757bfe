import json
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.script import ScriptDirectory

from taskctl.errors import Conflict, Forbidden, Invalid
from taskctl.store import revision, sqlite
from taskctl.store.migrate import alembic_config
from taskctl.store.postgres_url import connection_parameters
from taskctl.store.statements import execute_sql
from taskctl.store.tables import all_tables
from taskctl.store.tables.tasks import tasks
from tests.harness import START, Fleet
from tests.postgres import free_port


def test_twenty_first_commands_race_to_create_one_board(make_fleet, engine):
    with make_fleet(engine, empty=True) as fleet:
        racers = [fleet.spawn("task", "create", f"T{number}") for number in range(20)]
        outputs = [racer.communicate() for racer in racers]
        assert [errors for _, errors in outputs] == [""] * 20
        assert sorted(json.loads(output)["id"] for output, _ in outputs) == list(range(1, 21))
        triggers = [rule["trigger_condition"] for rule in fleet.items("escalation_rules_manage", action="list")]
        assert len(triggers) == len(set(triggers)) > 6


_DEFINITIONS = {
    "sqlite": """
        WITH own AS (SELECT * FROM sqlite_master WHERE tbl_name NOT LIKE 'task_search%')
        SELECT sql FROM own WHERE type = 'index' AND sql IS NOT NULL
        UNION SELECT tbl_name || (sql LIKE '%AUTOINCREMENT%') FROM own WHERE type = 'table'
        UNION SELECT json_array(tbl_name, it.name, it.type, "notnull", pk) FROM own, pragma_table_info(own.name) AS it
        UNION SELECT json_array(tbl_name, "from", "table", on_delete) FROM own, pragma_foreign_key_list(own.name)""",
    "postgresql": """
        SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename != 'task_search'
        UNION SELECT conrelid::regclass || pg_get_constraintdef(oid) FROM pg_constraint
            WHERE connamespace = 'public'::regnamespace AND conrelid::regclass::text != 'task_search'
        UNION SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, collation_name)
            FROM information_schema.columns WHERE table_schema = 'public' AND table_name != 'task_search'""",
}


def test_the_migration_equals_the_models(fleet, make_fleet, engine):
    def definitions(connection):
        found = connection.execute(sa.text(_DEFINITIONS[engine])).scalars()
        checks = [check["sqltext"] for check in sa.inspect(connection).get_check_constraints("tasks")]
        return {sql for sql in (*found, *checks) if "taskctl_version" not in sql}

    with make_fleet(engine, empty=True) as other, other.board().connection() as modelled:
        all_tables().create_all(modelled)
        with fleet.board().connection() as migrated:
            assert definitions(migrated) == definitions(modelled) != set()
    assert ScriptDirectory.from_config(alembic_config()).get_current_head() == revision.CURRENT


def test_db_status_and_upgrade(make_fleet, engine):
    with make_fleet(engine, empty=True) as fleet:
        assert fleet.json("db", "status")["state"] == "empty"
        assert [fleet.json("db", "upgrade")["changed"] for _ in range(2)] == [True, False]
        assert (fleet.json("db", "status")["state"], fleet.task()) == ("current", 1)


@pytest.mark.parametrize("reshaping", ["SELECT 1", "ALTER TABLE board RENAME COLUMN settings TO options"])
def test_a_newer_board_is_refused_untouched(fleet, reshaping):
    with fleet.board().write() as tx:
        tx.execute(sa.text("UPDATE taskctl_version SET version_num = '9999'"))
        tx.execute(sa.text(reshaping))
    for command in (["task", "create", "x"], ["task", "list"], ["db", "upgrade"], ["scheduler", "run"]):
        result = fleet.cli(*command)
        assert (result.exit_code, "newer taskctl" in result.stderr) == (5, True), (command, result.stderr)
    with fleet.board().connection() as connection:
        assert (revision.stored(connection), connection.exec_driver_sql("SELECT count(*) FROM tasks").scalar()) == (
            "9999",
            0,
        )


def test_someone_elses_tables_are_left_alone(make_fleet, engine):
    with make_fleet(engine, empty=True) as fleet:
        with fleet.board().connection() as connection:
            connection.exec_driver_sql("CREATE TABLE tasks (id integer)")
        with pytest.raises(Conflict, match="not a taskctl board"):
            fleet.task()


def test_two_writers_cannot_each_add_half_of_a_cycle(fleet):
    def link(pair):
        together.wait()
        with suppress(Conflict):
            return fleet.call("task_dependencies", action="add", task_id=pair[0], depends_on_task_id=pair[1])

    together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        for _ in range(15):
            pair = (fleet.task(), fleet.task())
            assert sum(map(bool, pool.map(link, [pair, pair[::-1]]))) == 1


def test_a_fixed_clock_only_reads_a_board_that_was_not_created_under_it(make_fleet, engine):
    with make_fleet(engine, empty=True) as fleet:
        fleet.now = None
        fleet.agent("a")
        fleet.task(assigned_to_agent="a")
        fleet.now = START
        for write in (fleet.task, fleet.cycle):
            with pytest.raises(Forbidden, match="TASKCTL_NOW"):
                write()
        assert fleet.cycle(dry_run=True)["dispatch"]["agents"] == [{"agent_id": "a", "start": [1]}]
        assert fleet.call("agent_query", action="get", by="a")["last_seen_at"] is None


def test_sqlite_files_are_private_and_synced(tmp_path):
    fleet = Fleet(tmp_path / "new" / "home", None)
    fleet.task()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in [fleet.home, *fleet.home.iterdir()]}
    assert (modes.pop("home"), set(modes.values())) == (0o700, {0o600})
    assert fleet.call("task_system_health")["database"]["syncs_commits"] is True


@pytest.mark.parametrize(
    ("version", "buggy"),
    [
        ((3, 40, 1), True),
        ((3, 44, 6), False),
        ((3, 45, 0), True),
        ((3, 50, 7), False),
        ((3, 51, 2), True),
        ((3, 54, 1), False),
    ],
)
def test_wal_is_never_used_on_a_version_with_the_reset_bug(sqlite_fleet, monkeypatch, version, buggy):
    monkeypatch.setattr(sqlite.driver, "sqlite_version_info", version)
    assert sqlite_fleet.call("task_system_health")["database"]["journal_mode"] == ("delete" if buggy else "wal")


def test_a_network_file_system_is_told_from_a_local_one():
    mounts = "/dev/a / ext4 rw 0 0\nhost:/x /my\\040home nfs4 rw 0 0\n/dev/b /my\\040home/fast xfs rw 0 0\n"
    paths = ("/var/a.db", "/my home/a.db", "/my home/fast/a.db", "/my homework/a.db")
    assert [sqlite.is_local(Path(path), mounts) for path in paths] == [True, False, True, True]


def test_a_deleted_sqlite_board_is_not_written_to(sqlite_fleet):
    sqlite_fleet.task()
    shutil.rmtree(sqlite_fleet.home)
    assert sqlite_fleet.task() == 1


@pytest.mark.parametrize(
    "url",
    [
        "postgres://me:p@ss@localhost:5433/board?sslmode=require",
        "postgresql+asyncpg://me:p%40ss@localhost:5433/board?sslmode=require",
        "jdbc:postgresql://localhost:5433/board?user=me&password=p%40ss&sslmode=require",
        "host=localhost port=5433 dbname=board user=me password=p@ss sslmode=require",
    ],
)
def test_database_urls_as_people_paste_them(url):
    expected = {"host": "localhost", "port": "5433", "dbname": "board", "user": "me", "password": "p@ss"}
    assert connection_parameters(url).items() >= (expected | {"sslmode": "require"}).items()


@pytest.mark.parametrize("url", ["postgres://me:s3c/ret@localhost/board", "postgres://me:s3c%ret@localhost/board"])
def test_an_unreadable_url_is_not_echoed(url):
    with pytest.raises(Invalid) as refusal:
        connection_parameters(url)
    assert "s3c" not in str(refusal.value.to_json())


def test_a_database_out_of_reach_is_an_error_and_never_a_reason_to_use_another(tmp_path):
    result = Fleet(tmp_path, f"postgres://me:s3cret@127.0.0.1:{free_port()}/board").cli("task", "create", "x")
    assert (result.exit_code, "s3cret" in result.stderr, list(tmp_path.iterdir())) == (75, False, [])


def test_a_list_parameter_keeps_its_text(fleet):
    keys = ['a"b', "c\\", "{d,e}", "NULL", "f g", "%s"]
    ids = [fleet.task(idempotency_key=key) for key in keys]
    assert [fleet.task(idempotency_key=key) for key in keys] == ids


def test_the_search_index_is_merged_as_tasks_arrive(sqlite_fleet):
    """FTS5's own merging, in long bursts, is off. Without ours it would pile up 15 segments a level."""
    for number in range(30):
        sqlite_fleet.task(f"Task {number}")
    with sqlite_fleet.board().connection() as connection:
        assert connection.exec_driver_sql("SELECT v FROM task_search_config WHERE k = 'automerge'").scalar() == 0
        assert connection.exec_driver_sql("SELECT count(DISTINCT segid) FROM task_search_idx").scalar() <= 6


def test_a_failed_statement_undoes_only_its_own_attempt(fleet):
    """Three times over, because a statement takes a shorter path once it has been seen."""
    first = fleet.task()
    for number in range(3):
        with fleet.board().write() as tx:
            tx.update(tasks, first, {"title": f"Kept {number}"})
            assert isinstance(tx.attempt(lambda: tx.update(tasks, first, {"title": None})), Exception)
        assert fleet.get(first)["title"] == f"Kept {number}"


def test_a_statement_that_failed_fails_again_while_its_error_is_still_held(sqlite_fleet):
    errors = []
    with sqlite_fleet.board().write(dry_run=True) as tx:
        execute_sql(tx.connection, "SELECT paused_until FROM agents")
        execute_sql(tx.connection, "ALTER TABLE agents RENAME COLUMN paused_until TO other")
        for _ in range(2):
            with pytest.raises(sa.exc.OperationalError, match="no such column") as error:
                execute_sql(tx.connection, "SELECT paused_until FROM agents")
            errors.append(error)
