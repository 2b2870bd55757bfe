"""The one shape of a list: its parameters, and the page that answers them."""

from collections.abc import Collection
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from taskctl.errors import Invalid, did_you_mean
from taskctl.formats.inputs import Flags, Input, optional
from taskctl.formats.jsonio import Json
from taskctl.formats.values import Count, Names, Since, Until
from taskctl.store.columns import constant
from taskctl.store.statements import column_names
from taskctl.store.transaction import Row, Tx, as_rows


class Listing(Input):
    limit: Annotated[Count, Field(ge=1), Flags("-n")] = optional("Rows in a page", 50)
    offset: Count = optional("Rows to skip", 0)
    all: bool = optional("Every row", False)
    fields: Names = optional("The keys of each row, or *", [])
    total: bool = optional("Add the count", False)


class Period(Input):
    date_from: Annotated[Since | None, Flags("--from --since")] = optional("From this time")
    date_to: Annotated[Until | None, Flags("--to --until")] = optional("Up to this time")

    def covers(self, column: sa.ColumnElement[Any]) -> list[sa.ColumnElement[bool]]:
        conditions = [column >= self.date_from] if self.date_from else []
        if self.date_to:
            # Times are typed and shown to the second, so the whole of that second is inside.
            conditions.append(column <= self.date_to.replace(microsecond=999_999))
        return conditions


def equal_to(table: sa.Table, **wanted: Any) -> list[sa.ColumnElement[bool]]:
    """A condition for each filter that was given."""
    return [table.c[name] == value for name, value in wanted.items() if value is not None]


def page(tx: Tx, listing: Listing, *parts: sa.Select[*tuple[Any, ...]], long: Collection[str] = ()) -> Json:
    """Ordered selects of the same columns, read one after another. `long` columns come only when asked for."""
    names = _chosen(listing, parts[0].selected_columns.keys(), long)
    items: list[Row] = []
    skip = listing.offset
    for part in parts:
        statement = part.with_only_columns(*(part.selected_columns[name] for name in names), maintain_column_froms=True)
        statement = statement.offset(skip or None).limit(None if listing.all else listing.limit + 1 - len(items))
        result = tx.connection.execute(statement)
        fetched = 0
        for batch in result.partitions(1000):
            fetched += len(batch)
            (tx.sink if tx.sink and listing.all else items.extend)(as_rows(column_names(result), batch))
        if not listing.all and len(items) > listing.limit:
            break
        skip = skip - _count(tx, part) if skip and not fetched else 0
    return _answer(listing, items, sum(_count(tx, part) for part in parts) if listing.total else None)


def page_of(listing: Listing, rows: list[Row], long: Collection[str] = ()) -> Json:
    """The same for rows that are already in memory."""
    names = _chosen(listing, list(rows[0]), long) if rows else []
    shown = rows[listing.offset : None if listing.all else listing.offset + listing.limit + 1]
    items = [{name: row.get(name) for name in names} for row in shown]
    return _answer(listing, items, len(rows) if listing.total else None)


def _chosen(listing: Listing, available: list[str], long: Collection[str]) -> list[str]:
    if listing.fields == ["*"]:
        return available
    for name in listing.fields:
        if name not in available:
            raise Invalid(f"fields: there is no field {name!r}", did_you_mean(name, available))
    return listing.fields or [name for name in available if name not in long]


def _count(tx: Tx, statement: sa.Select[*tuple[Any, ...]]) -> int:
    counting = statement.with_only_columns(constant(1), maintain_column_froms=True).order_by(None)
    return int(tx.value(sa.select(sa.func.count()).select_from(counting.subquery())))


def _answer(listing: Listing, items: list[Row], total: int | None) -> Json:
    more = not listing.all and len(items) > listing.limit
    answer = {"items": items[:-1] if more else items, "next_offset": listing.offset + listing.limit if more else None}
    return answer if total is None else answer | {"total": total}
