"""Substring search. Text is case-folded here, not by the engine, so both engines find the same rows."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from taskctl.store.columns import ID
from taskctl.store.constructs import among
from taskctl.store.transaction import Row, Tx

# An FTS5 trigram table on SQLite and a pg_trgm index on PostgreSQL, so the migration declares it in SQL.
task_search = sa.Table("task_search", sa.MetaData(), sa.Column("rowid", ID), sa.Column("folded", sa.Text()))


def fold(text: str) -> str:
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # Turkish dotted and dotless i fold to plain i, so that each matches its capital.
    return folded.replace("ı", "i").replace("i\u0307", "i")


def search_rows(tasks: Iterable[Row]) -> list[Row]:
    return [{"rowid": task["id"], "folded": fold(f"{task['title']}\n{task['description'] or ''}")} for task in tasks]


def index_tasks(tx: Tx, tasks: Iterable[Row]) -> None:
    tx.insert_many(task_search, search_rows(tasks))


def reindex_tasks(tx: Tx, tasks: list[Row]) -> None:
    tx.execute(task_search.delete().where(among(task_search.c.rowid, [task["id"] for task in tasks])))
    index_tasks(tx, tasks)


def contains(tx: Tx, query: str) -> sa.ColumnElement[Any]:
    folded = fold(query)
    if tx.board.engine.name == "postgresql":
        return task_search.c.folded.like("%" + re.sub(r"([\\%_])", r"\\\1", folded) + "%")
    exact = sa.func.instr(task_search.c.folded, folded) > 0
    trigrams = dict.fromkeys(folded[start : start + 3] for start in range(min(len(folded), 64) - 2))
    if not trigrams:
        return exact
    quoted = " ".join('"' + trigram.replace('"', '""') + '"' for trigram in trigrams)
    return sa.and_(sa.literal_column(task_search.name).op("MATCH", is_comparison=True)(quoted), exact)
