"""SQL that the two engines spell differently."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _Spelled(FunctionElement[Any]):
    inherit_cache = True
    sqlite: str
    postgresql: str


@compiles(_Spelled)
def _spell(element: _Spelled, compiler: SQLCompiler, **options: Any) -> str:
    spelling: str = getattr(element, compiler.dialect.name)
    return spelling.format(*(compiler.process(clause, **options) for clause in element.clauses))


class all_within(_Spelled):
    """Whether every string of one JSON list is in another."""

    inherit_cache = True
    sqlite = "(NOT EXISTS (SELECT 1 FROM json_each({0}) WHERE value NOT IN (SELECT value FROM json_each({1}))))"
    postgresql = "(CAST({0} AS jsonb) <@ CAST({1} AS jsonb))"


class _any_case(_Spelled):
    inherit_cache = True
    sqlite = "({0} GLOB {1})"
    postgresql = "(translate({0}, {2}, {3}) = {4})"


class _item_in_any_case(_Spelled):
    inherit_cache = True
    sqlite = "EXISTS (SELECT 1 FROM json_each({0}) WHERE value GLOB {1})"
    postgresql = (
        "EXISTS (SELECT 1 FROM jsonb_array_elements_text(CAST({0} AS jsonb)) AS it WHERE translate(it, {2}, {3}) = {4})"
    )


def in_any_case(column: sa.ColumnElement[Any], text: str, *, is_list: bool = False) -> sa.ColumnElement[Any]:
    """Whether the text, or an item of the JSON list, is this. The engines' own `lower` may know only ASCII."""
    cases = {
        letter: "".join(sorted({it for it in (letter, letter.lower(), letter.upper()) if len(it) == 1}))
        for letter in text
    }
    glob = "".join(f"[{cases[letter]}]" if cases[letter][1:] or letter in "*?[" else letter for letter in text)
    to_first = {other: forms[0] for forms in cases.values() for other in forms[1:]}
    translation = "".join(to_first), "".join(to_first.values()), text.translate(str.maketrans(to_first))
    return (_item_in_any_case if is_list else _any_case)(column, glob, *translation)


class in_subquery(_Spelled):
    """`IN` for a correlated subquery, in the form that each planner runs once for each outer row."""

    inherit_cache = True
    sqlite = "({0} IN {1})"
    postgresql = "({0} = ANY (ARRAY {1}))"


class _opaque(_Spelled):
    inherit_cache = True
    sqlite = "({0})"
    postgresql = "(CASE WHEN {0} THEN true ELSE false END)"


def checked_per_row(*conditions: Any) -> sa.ColumnElement[Any]:
    """Conditions that most rows meet. PostgreSQL would guess that few do, and sort a whole queue to find its head."""
    return _opaque(sa.and_(*conditions))


class _List(sa.TypeDecorator[Any]):
    """JSON on SQLite. On PostgreSQL an array constant, which the server can hash."""

    impl = sa.Text()
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str:
        if dialect.name == "sqlite":
            return orjson.dumps(value).decode()
        return array_text(value)


def array_text(items: Iterable[object]) -> str:
    return "{" + ",".join('"' + str(item).replace("\\", "\\\\").replace('"', '\\"') + '"' for item in items) + "}"


class _in_list(_Spelled):
    inherit_cache = True
    sqlite = "({0} IN (SELECT value FROM json_each({1})))"
    postgresql = "({0} = ANY ({1}))"


def among(column: sa.ColumnElement[Any], values: str | list[Any]) -> sa.ColumnElement[Any]:
    """`IN` a list of any length, sent as one parameter. A string names a parameter to be given later."""
    return _in_list(
        column, sa.bindparam(values, type_=_List()) if isinstance(values, str) else sa.literal(values, _List())
    )


class _items(_Spelled):
    inherit_cache = True
    sqlite = "json_each({0})"
    postgresql = "(SELECT unnest(CAST({0} AS text[])) AS value)"


def each_of(parameter: str) -> sa.TableValuedAlias:
    """A list of strings, to be given later, as a table with the column `value`."""
    return _items(sa.bindparam(parameter, type_=_List())).table_valued("value")


def walk(connection: sa.Connection, recursive_query: sa.Executable, /, **parameters: Any) -> Sequence[Any]:
    """With stale statistics PostgreSQL would scan the whole table at each step of the recursion."""
    if connection.dialect.name != "postgresql":
        return connection.execute(recursive_query, parameters).all()
    connection.exec_driver_sql("SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off")
    rows = connection.execute(recursive_query, parameters).all()
    connection.exec_driver_sql("SET LOCAL enable_hashjoin TO DEFAULT; SET LOCAL enable_mergejoin TO DEFAULT")
    return rows


class json_object(_Spelled):
    """A JSON object of alternating keys and values."""

    inherit_cache = True


@compiles(json_object)
def _json_object(element: json_object, compiler: SQLCompiler, **options: Any) -> str:
    function = "json_object" if compiler.dialect.name == "sqlite" else "json_build_object"
    return f"{function}({compiler.process(element.clauses, **options)})"


class seconds_between(_Spelled):
    inherit_cache = True
    type = sa.Float()
    sqlite = "((julianday({1}) - julianday({0})) * 86400)"
    postgresql = "CAST(EXTRACT(EPOCH FROM {1} - {0}) AS float)"
