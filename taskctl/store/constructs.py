"""SQL that the two engines spell differently."""

from typing import Any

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


class _in_numbers(_Spelled):
    inherit_cache = True
    sqlite = "({0} IN (SELECT value FROM json_each({1})))"
    postgresql = "({0} = ANY (CAST(translate(CAST({1} AS text), '[]', '{{}}') AS bigint[])))"


class _in_strings(_Spelled):
    inherit_cache = True
    sqlite = _in_numbers.sqlite
    postgresql = "({0} = ANY (ARRAY(SELECT json_array_elements_text(CAST({1} AS json)))))"


def among(column: sa.ColumnElement[Any], values: str | list[Any]) -> sa.ColumnElement[Any]:
    """`IN` a list of any length, sent as one parameter. A string names a parameter to be given later."""
    listed = sa.bindparam(values, type_=sa.JSON()) if isinstance(values, str) else sa.literal(values, sa.JSON())
    return (_in_numbers if isinstance(column.type, sa.Integer) else _in_strings)(column, listed)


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
