"""Substring search. Text is case-folded here, not by the engine, so both engines find the same rows."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from taskctl.store.columns import ID
from taskctl.store.constructs import among
from taskctl.store.tables.tasks import tasks
from taskctl.store.transaction import Row, Tx

# An FTS5 trigram table on SQLite and a pg_trgm index on PostgreSQL, so the migration declares it in SQL.
task_search = sa.Table("task_search", sa.MetaData(), sa.Column("rowid", ID), sa.Column("folded", sa.Text()))
SEARCHED_FIELDS = ("title", "description", "category", "tags")

_WORD_OR_PHRASE = re.compile(r'"([^"\n]+)"|(\S+)')
_PAIR_BEFORE_NON_ASCII = re.compile(r"(?=(\S\S)[^\x00-\x7f])")
# More would not narrow a search further.
_MOST_TRIGRAMS = 64
_BATCH = 5000
_MERGE = sa.text("INSERT INTO task_search (task_search, rank) VALUES ('merge', :pages)")
# Text is merged again at each of the index's levels, so this is several times its own size.
_CHARACTERS_PER_MERGED_PAGE = 1000


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    # Turkish dotted and dotless i fold to plain i, so that each matches its capital.
    return folded.replace("ı", "i").replace("i\u0307", "i")


def _indexed_text(task: Row) -> str:
    """Each pair of characters in it is somewhere followed by an ASCII one, so a few trigrams can stand for a pair."""
    # Nearly every task has the default category, which would match any part of that word.
    category = "" if task["category"] == "general" else task["category"]
    text = fold("\n".join([task["title"], task["description"] or "", category, *task["tags"]]))
    pairs = () if text.isascii() else dict.fromkeys(_PAIR_BEFORE_NON_ASCII.findall(text))
    return "\n".join([text, *pairs, ""])


def search_rows(rows: Iterable[Row]) -> list[Row]:
    return [{"rowid": task["id"], "folded": _indexed_text(task)} for task in rows]


def index_tasks(tx: Tx, rows: Iterable[Row]) -> None:
    """Each commit adds a segment to SQLite's index, and pays for merging a few pages. Left to itself, FTS5 saves that
    work up and does hundreds of pages at once, which holds the write lock for up to 0.3 s on a large board."""
    indexed = search_rows(rows)
    tx.insert_many(task_search, indexed)
    if indexed and tx.board.engine.name == "sqlite":
        tx.execute(_MERGE, pages=2 + sum(len(row["folded"]) for row in indexed) // _CHARACTERS_PER_MERGED_PAGE)


def reindex_tasks(tx: Tx, rows: list[Row]) -> None:
    tx.execute(task_search.delete().where(among(task_search.c.rowid, [task["id"] for task in rows])))
    index_tasks(tx, rows)


def forget_tasks(tx: Tx, ids: list[int]) -> None:
    tx.execute(task_search.delete().where(among(task_search.c.rowid, ids)))
    if tx.board.engine.name == "sqlite":
        # Until its segments are merged, FTS5 keeps a deleted row's trigrams, and adds them again to mark them deleted.
        tx.execute(sa.text("INSERT INTO task_search (task_search) VALUES ('optimize')"))


def rebuild_index(connection: sa.Connection) -> None:
    connection.execute(task_search.delete())
    searched = sa.select(tasks.c.id, *(tasks.c[name] for name in SEARCHED_FIELDS)).order_by(tasks.c.id).limit(_BATCH)
    last_id = 0
    while batch := [dict(row) for row in connection.execute(searched.where(tasks.c.id > last_id)).mappings()]:
        connection.execute(task_search.insert(), search_rows(batch))
        last_id = batch[-1]["id"]


def matches(tx: Tx, query: str) -> sa.ColumnElement[Any]:
    """Whether the text holds each word of the query, and each phrase in double quotes."""
    terms = list(dict.fromkeys(fold(phrase or word) for phrase, word in _WORD_OR_PHRASE.findall(query)))
    longest = max(terms, key=len)
    is_pair = len(longest) == 2 and longest.split() == [longest]
    text = task_search.c.folded
    if tx.board.engine.name == "postgresql":
        like = [text.like("%" + re.sub(r"([\\%_])", r"\\\1", term) + "%") for term in terms]
        # pg_trgm holds only letters and digits, and finds the trigrams of a regular expression by itself.
        return sa.and_(*like, *[text.op("~")(longest + r"[\x01-\x7f]")] * (is_pair and longest.isalnum()))
    exact = [sa.func.instr(text, term) > 0 for term in terms]
    if is_pair:
        return sa.and_(_has_trigrams(" OR ", [longest + chr(code) for code in range(1, 128)]), *exact)
    trigrams = list(dict.fromkeys(term[start : start + 3] for term in terms for start in range(len(term) - 2)))
    return sa.and_(_has_trigrams(" AND ", trigrams[:_MOST_TRIGRAMS]), *exact) if trigrams else sa.and_(*exact)


def _has_trigrams(operator: str, trigrams: list[str]) -> sa.ColumnElement[Any]:
    quoted = operator.join('"' + trigram.replace('"', '""') + '"' for trigram in trigrams)
    return sa.literal_column(task_search.name).op("MATCH", is_comparison=True)(quoted)
