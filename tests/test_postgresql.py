"""PostgreSQL as hosts provide it: their URLs, schemas, roles and poolers."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psycopg2
import pytest
import sqlalchemy as sa

from taskctl.errors import Empty, Forbidden, Invalid
from taskctl.store import engine as engines
from taskctl.store.postgres_url import parse_url
from taskctl.store.tables.tasks import tasks
from tests.conftest import require
from tests.harness import Fleet
from tests.network import find_pgbouncer, pgbouncer

_roles = itertools.count()


@pytest.fixture
def empty(make_fleet):
    with make_fleet("postgresql", empty=True) as fleet:
        yield fleet


def run_sql(url, statement):
    with closing(psycopg2.connect(url)) as connection, connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize(
    ("query", "schemas", "is_pooled", "parameters"),
    [
        ("pgbouncer=true&connection_limit=1", (), True, {}),
        ("schema=My%20Board&sslaccept=strict", ("My Board",), False, {"sslmode": "verify-full"}),
        ('currentSchema=Tasks,"Ext"&ssl=true', ("tasks", "Ext"), False, {"sslmode": "require"}),
        ("sslmode=require&channel_binding=require", (), False, {"channel_binding": "require"}),
        ("sslmode=require&supa=base-pooler.x&options=endpoint%3Dep-1", (), False, {"options": "endpoint=ep-1"}),
    ],
)
def test_urls_as_hosts_hand_them_out(query, schemas, is_pooled, parameters):
    address = parse_url(f"postgres://me.project:pw@db.example:6543/board?{query}")
    assert (address.schemas, address.is_pooled) == (schemas, is_pooled)
    assert address.parameters.items() >= (parameters | {"user": "me.project", "port": "6543"}).items()


def test_an_unusable_parameter_is_named_and_a_password_is_not():
    with pytest.raises(Invalid, match=r"cannot use: loadBalanceHosts$"):
        parse_url("postgres://me:pw@localhost/board?loadBalanceHosts=true")
    for url in ("postgres://me:s3c/r?et=x@localhost/board", "postgres://localhost/board?password=a&s3cret"):
        with pytest.raises(Invalid) as refusal:
            parse_url(url)
        assert "s3c" not in str(refusal.value.to_json())


def test_boards_in_separate_schemas_share_no_rows_and_no_lock_and_both_have_a_search_index(empty, monkeypatch):
    monkeypatch.setattr(engines, "LOCK_WAIT_SECONDS", 0)
    run_sql(empty.url, "CREATE SCHEMA extensions; CREATE EXTENSION pg_trgm SCHEMA extensions")
    one, other = (Fleet(empty.home, f"{empty.url}?{query}") for query in ("schema=One%20Board", "currentSchema=other"))
    assert (one.task("Fix the brakes"), other.task("Paint the door")) == (1, 1)
    with one.board().write():
        assert other.task() == 2
    assert [it["title"] for it in one.items("task_query", action="search", query="brakes")] == ["Fix the brakes"]
    indexed = run_sql(empty.url, "SELECT schemaname FROM pg_indexes WHERE indexdef LIKE '%gin_trgm_ops%' ORDER BY 1")
    assert indexed == [("One Board",), ("other",)]


def test_a_role_that_cannot_create_is_told_what_to_grant(empty):
    for query in ("", "?schema=board"):
        role = f"guest{next(_roles)}"
        run_sql(empty.url, f"CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM public")
        guest = Fleet(empty.home, empty.url.replace("taskctl@", f"{role}@") + query)
        with pytest.raises(Forbidden, match="lacks the CREATE right") as refusal:
            guest.task()
        run_sql(empty.url, refusal.value.hint.partition("run: ")[2])
        assert guest.task("Without pg_trgm") == guest.items("task_query", action="search", query="trgm")[0]["id"]


def test_a_statement_is_planned_once_and_a_set_is_written_with_one(make_fleet):
    with make_fleet("postgresql") as fleet:
        ids, sent = [fleet.task(f"T{number}") for number in range(4)], []
        sa.event.listen(fleet.board().engine.pool, "before_cursor_execute", lambda *call: sent.append(call[2]))
        fleet.task()
        assert [sql for sql in sent if "EXECUTE taskctl_" not in sql] == ["COMMIT"]
        with fleet.board().write() as tx:
            sent.clear()
            tx.update_many(tasks, {one: {"title": f"100% '{one}'", "tags": ['\\"']} for one in ids})
            assert len(sent) == 1
        assert (fleet.get(4)["title"], fleet.get(4)["tags"]) == ("100% '4'", ['\\"'])


@pytest.mark.parametrize(("query", "sessions"), [("", 3), ("?pgbouncer=true&schema=board", 1)])
def test_behind_pgbouncer_claims_are_right_and_nothing_is_left_on_its_sessions(empty, postgres, query, sessions):
    def work(agent):
        done = []
        together.wait()
        with suppress(Empty):
            while task := fleet.call("task_claim", by=agent):
                done.append(fleet.status(task["id"], "done", by=agent, run_id=task["run_id"])["id"])
        return done

    require(find_pgbouncer(), "pgbouncer")
    state = (
        "SELECT current_setting('jit'), current_setting('search_path'), current_setting('lock_timeout'),"
        "current_setting('idle_in_transaction_session_timeout'), (SELECT count(*) FROM pg_prepared_statements),"
        "(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')"
    )
    with pgbouncer(postgres, sessions) as port, ThreadPoolExecutor(4) as pool:
        pooled, together = empty.url.replace(f":{postgres.port}/", f":{port}/"), threading.Barrier(4)
        fleet = Fleet(empty.home, pooled + query)
        ids = [fleet.task() for _ in range(16)]
        assert sorted(itertools.chain(*pool.map(work, "abcd"))) == ids
        assert fleet.cycle()["errors"] == []
        assert json.loads(fleet.cli("doctor").stdout)["checks"]["integrity"] == "ok"
        assert {run_sql(pooled, state)[0] for _ in range(2 * sessions)} == set(run_sql(empty.url, state))
