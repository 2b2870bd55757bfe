"""Writes the whole board as JSON lines: a header, a line for each row, and a trailer that vouches for them."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import orjson
import sqlalchemy as sa

from taskctl.formats.jsonio import Json
from taskctl.store import bulk, revision
from taskctl.store.board import Board
from taskctl.store.tables import all_tables
from taskctl.store.transaction import Row, Tx
from taskctl.transfer.batches import BATCH_ROWS, in_batches
from taskctl.transfer.secrets import secret_columns

FORMAT = "taskctl-board"
VERSION = 1


def export_board(board: Board, write: Callable[[bytes], object], with_secrets: bool) -> None:
    """The same board always gives the same bytes, on either engine."""
    digest, counts = hashlib.sha256(), {}

    def put(entries: list[Json]) -> None:
        lines = b"".join([_line(entry) for entry in entries])
        digest.update(lines)
        write(lines)

    tables = all_tables().sorted_tables
    with board.read() as tx:
        header = {"format": FORMAT, "version": VERSION, "revision": revision.CURRENT, "with_secrets": with_secrets}
        put([header | {"last_ids": {str(it.name): bulk.last_id(tx, it) for it in tables if bulk.never_reuses_ids(it)}}])
        for table in tables:
            name = str(table.name)
            counts[name] = 0
            for rows in _pages(tx, table):
                put([_entry(name, row, with_secrets) for row in rows])
                counts[name] += len(rows)
    write(_line({"end": True, "rows": counts, "sha256": digest.hexdigest()}))


def _pages(tx: Tx, table: sa.Table) -> Iterator[list[Row]]:
    """Sized by their text, since one webhook body can be 25 MiB."""
    key = list(table.primary_key)
    long = [column for column in table.c if isinstance(column.type, sa.LargeBinary | sa.JSON | sa.Text)]
    lengths = [sa.func.length(sa.cast(it, sa.Text()) if isinstance(it.type, sa.JSON) else it) for it in long]
    size = sum((sa.func.coalesce(length, 0) for length in lengths), sa.literal(0))
    after: list[sa.ColumnElement[bool]] = []
    while sizes := tx.values(sa.select(size).select_from(table).where(*after).order_by(*key).limit(BATCH_ROWS)):
        for page in in_batches(sizes, lambda size: size):
            rows = tx.rows(table.select().where(*after).order_by(*key).limit(len(page)))
            after = [sa.tuple_(*key) > tuple(rows[-1][column.name] for column in key)]
            yield rows


def _entry(table: str, row: Row, with_secrets: bool) -> Json:
    if not with_secrets and (withheld := secret_columns(table, row)):
        return {"table": table, "row": row | dict.fromkeys(withheld), "withheld": withheld}
    return {"table": table, "row": row}


def _line(entry: Json) -> bytes:
    return orjson.dumps(entry, default=_base64, option=orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE)


def _base64(value: Any) -> str:
    return base64.b64encode(value).decode()
