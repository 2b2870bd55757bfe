"""Restores an export, row for row, to a board that holds nothing."""

import base64
import codecs
import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby
from typing import Any

import orjson
import sqlalchemy as sa

from taskctl.config.settings import parse_settings
from taskctl.errors import Conflict, Invalid
from taskctl.formats.jsonio import Json
from taskctl.formats.text import count
from taskctl.store import bulk, revision
from taskctl.store.board import Board
from taskctl.store.columns import Instant
from taskctl.store.derived import derive_rows
from taskctl.store.tables import all_tables
from taskctl.store.tables.board import board as board_table
from taskctl.store.tables.board import events
from taskctl.store.tables.escalations import escalation_rules
from taskctl.store.tables.messages import messages
from taskctl.store.transaction import Row, Tx
from taskctl.transfer.batches import Writer, in_batches, is_empty
from taskctl.transfer.export import FORMAT, VERSION
from taskctl.transfer.report import Report
from taskctl.transfer.secrets import stand_in
from taskctl.transfer.spool import Spool
from taskctl.transfer.starting_rules import starting_rules

# What a new board has from the start, or gains while it idles. A restore replaces it.
_REPLACED = (events, escalation_rules, board_table)
_WAITING = sa.select(sa.func.count()).where(messages.c.status.in_(("pending", "sending")))


def restore_board(board: Board, spool: Spool, report: Report) -> None:
    header, tables = _verified_header(spool), all_tables().tables
    with board.write(dry_run=report.dry_run) as tx:
        _refuse_used_board(tx)
        # Whether a fixed clock may write is a fact about this database, and stays as it is.
        rehearsal = tx.value(sa.select(board_table.c.rehearsal))
        for table in _REPLACED:
            tx.execute(table.delete())
        writer = Writer(tx)
        try:
            for name, entries in groupby(_entries(spool), lambda entry: entry[0]["table"]):
                report.imported[name] = _restore_table(writer, tables[name], entries, report)
            parse_settings(tx.value(sa.select(board_table.c.settings)))
        except (KeyError, TypeError, ValueError, sa.exc.IntegrityError) as error:
            fault = str(getattr(error, "orig", error)).splitlines()[0]
            raise Invalid(f"{spool.name} holds a row that does not fit this taskctl's tables: {fault}") from None
        tx.update(board_table, 1, {"rehearsal": rehearsal})
        if waiting := tx.value(_WAITING):
            report.afterwards.append(
                f"A scheduler on this board will send {count(waiting, 'message')} that had not yet gone out. "
                "Stop the old board's scheduler first."
            )
        if not report.dry_run:
            writer.finish()
            if header["revision"] != revision.CURRENT:
                derive_rows(tx.connection)
            for name, last_id in header["last_ids"].items():
                bulk.advance_counter(tx, tables[name], last_id)


def _lines(spool: Spool, stage: str) -> Iterator[bytes]:
    """Line ends and blank lines may change on a file's travels, and mean nothing."""
    return filter(None, (line.removeprefix(codecs.BOM_UTF8).strip() for line in spool.read(stage)))


def _object(line: bytes) -> Json:
    with suppress(orjson.JSONDecodeError):
        if isinstance(parsed := orjson.loads(line), dict):
            return parsed
    return {}


def _verified_header(spool: Spool) -> Json:
    lines = _lines(spool, "Checking")
    last = next(lines, b"")
    header, digest = _object(last), hashlib.sha256()
    if header.get("format") != FORMAT:
        raise Invalid(
            f"{spool.name} does not begin with the header of a taskctl export",
            "Give the UTF-8 file that `taskctl export` wrote. If it is compressed: zcat FILE | taskctl import board -",
        )
    if header.get("version") != VERSION or header.get("revision") not in (*revision.RELEASED, revision.CURRENT):
        raise Conflict(
            f"{spool.name} has version {header.get('version')} and format {header.get('revision')}; "
            f"this taskctl reads version {VERSION} and formats up to {revision.CURRENT}",
            "It was written by a newer taskctl. Upgrade taskctl on this host.",
        )
    for line in lines:
        digest.update(last + b"\n")
        last = line
    if "sha256" not in (trailer := _object(last)):
        raise Invalid(
            f"{spool.name} is truncated: it does not end with an export's last line", "Export the board again."
        )
    if trailer["sha256"] != digest.hexdigest():
        raise Invalid(f"{spool.name} was altered or damaged: its checksum does not match", "Export the board again.")
    return header


def _refuse_used_board(tx: Tx) -> None:
    used = [table.name for table in all_tables().sorted_tables if table not in _REPLACED and not is_empty(tx, table)]
    if len(starting_rules(tx)) < len(tx.rows(escalation_rules.select())):
        used.append(escalation_rules.name)
    if used:
        raise Conflict(
            f"A restore needs an empty board, and {tx.board.engine.location} has rows in: {', '.join(used)}",
            "Point TASKCTL_HOME at a new folder, or TASKCTL_DATABASE_URL at an empty database.",
        )


def _entries(spool: Spool) -> Iterator[tuple[Json, int]]:
    """Each line that holds a row, and its size."""
    entries = ((orjson.loads(line), len(line)) for line in _lines(spool, "Restoring"))
    return (entry for entry in entries if "table" in entry[0])


def _restore_table(writer: Writer, table: sa.Table, entries: Iterator[tuple[Json, int]], report: Report) -> int:
    decoders = {str(column.name): decode for column in table.c if (decode := _decoder(column))}
    own_references = [str(key.parent.name) for key in table.foreign_keys if key.column.table is table]
    # A row may name a later row of its own table, so that reference is written last.
    forward: dict[str, list[tuple[int, int]]] = {name: [] for name in own_references}
    total = 0
    with writer.overlapping():
        for batch in in_batches(entries, lambda entry: entry[1]):
            rows = [_decoded(entry, decoders, writer.tx, report) for entry, _ in batch]
            for name in own_references:
                forward[name] += [(row["id"], row.pop(name)) for row in rows if (row.get(name) or 0) > row["id"]]
            writer.insert(table, rows)
            total += len(rows)
    for name, references in forward.items():
        for some in in_batches(references):
            writer.tx.update_many(table, {key: {name: target} for key, target in some})
    return total


def _decoder(column: sa.Column[Any]) -> Callable[[str], Any] | None:
    if isinstance(column.type, Instant):
        return datetime.fromisoformat
    return base64.b64decode if isinstance(column.type, sa.LargeBinary) else None


def _decoded(entry: Json, decoders: dict[str, Callable[[str], Any]], tx: Tx, report: Report) -> Row:
    row: Row = entry["row"]
    for name, decode in decoders.items():
        # A column that an older format lacks takes its default.
        if row.get(name) is not None:
            row[name] = decode(row[name])
    return stand_in(entry["table"], row, entry["withheld"], tx.now, report) if "withheld" in entry else row
