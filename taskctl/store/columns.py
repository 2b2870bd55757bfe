"""Column types that hold the same values, in the same order, on both engines."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.engine import Dialect
from sqlmodel import Field, SQLModel


class Instant(sa.TypeDecorator[datetime]):
    """`timestamptz` on PostgreSQL; fixed-width UTC text, which sorts by time, on SQLite."""

    impl = sa.DateTime(timezone=True)
    cache_ok = True

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], Any] | None:
        if dialect.name != "sqlite":
            return None
        return lambda moment: moment and moment.astimezone(UTC).isoformat(timespec="microseconds")

    def result_processor(self, dialect: Dialect, coltype: Any) -> Callable[[Any], Any] | None:
        return (lambda text: text and datetime.fromisoformat(text)) if dialect.name == "sqlite" else None


ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
INTEGER = sa.BigInteger()
BOOLEAN = sa.Boolean()
BYTES = sa.LargeBinary()
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TIME = Instant()
# Not jsonb, which would reorder keys and respell numbers.
JSON = sa.JSON(none_as_null=True)
# SQLite would otherwise give a deleted row's id to the next row.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


class Stored(SQLModel):
    """Rows are read and written in sets through Core, so no model's validator is ever built."""

    model_config = {"defer_build": True}


def column(kind: Any, *constraints: Any, null: bool = False, name: str | None = None, **options: Any) -> Any:
    return Field(sa_column=sa.Column(name, kind, *constraints, nullable=null, **options))


def serial() -> Any:
    return column(ID, primary_key=True)


def reference(target: str, *, on_delete: str | None = None, **options: Any) -> Any:
    return column(ID, sa.ForeignKey(target, ondelete=on_delete), **options)


def partial_index(name: str, *columns: Any, where: str, unique: bool = False) -> sa.Index:
    return sa.Index(name, *columns, unique=unique, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def table_of(model: type[SQLModel]) -> sa.Table:
    return SQLModel.metadata.tables[str(model.__tablename__)]


if TYPE_CHECKING:
    Typed = TypeVar("Typed")

    class TableOf(sa.Table, Generic[Typed]):
        """A table, and the type of its rows."""


def typed_table_of(model: type[SQLModel], row_type: "type[Typed]") -> "TableOf[Typed]":
    return cast("TableOf[Typed]", table_of(model))


def constant(value: str | int) -> sa.ColumnElement[Any]:
    """One of our own constants, written into the SQL: a partial index cannot match a parameter."""
    return sa.literal_column(repr(value))
