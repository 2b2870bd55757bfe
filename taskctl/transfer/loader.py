"""The one way in for tasks from other systems. It writes history, so it sends nothing and moves nothing."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import orjson
import sqlalchemy as sa

from taskctl.formats.values import HUMAN
from taskctl.store.board import Board
from taskctl.store.constructs import among
from taskctl.store.derived import derive_rows
from taskctl.store.tables.comments import task_comments
from taskctl.store.tables.tasks import task_dependencies, tasks, work_logs
from taskctl.store.transaction import Row
from taskctl.transfer import links
from taskctl.transfer.batches import Stage, Writer, in_batches, is_empty
from taskctl.transfer.import_warnings import forecast, tally
from taskctl.transfer.links import Link
from taskctl.transfer.records import Fitter, Record
from taskctl.transfer.report import Report

_KNOWN = sa.select(tasks.c.uuid, tasks.c.id, tasks.c.status, tasks.c.updated_at, tasks.c.external_ref_id)
_BY_UUID = _KNOWN.where(among(tasks.c.uuid, "uuids"))
_BY_REF = _KNOWN.where(tasks.c.external_ref_type == sa.bindparam("tracker"), among(tasks.c.external_ref_id, "refs"))


class _Overtaken(Exception):
    """Another import has meanwhile added some of these tasks, or one that they name has been deleted."""


@contextmanager
def importing(board: Board, report: Report, ready: bool, project: str | None = None) -> Iterator["Loader"]:
    """One transaction, so an import is all or nothing."""
    with board.write(dry_run=report.dry_run) as tx:
        loader = Loader(Writer(tx), report, ready, project)
        yield loader
        _finish(loader.writer, report, loader.new_ids, loader.resolve_links())


def import_records(
    board: Board, report: Report, ready: bool, project: str | None, read: Callable[[], Iterable[Record]]
) -> None:
    """Reads, checks and encodes everything first, so that other writers wait only while the rows are loaded."""
    try:
        _stage_and_load(board, report, ready, project, read())
    except _Overtaken:
        report.clear()
        with importing(board, report, ready, project) as loader:
            loader.load(read())


def _stage_and_load(board: Board, report: Report, ready: bool, project: str | None, records: Iterable[Record]) -> None:
    with tempfile.TemporaryFile() as file:
        with board.read() as tx:
            loader = Loader(stage := Stage(tx, file), report, ready, project)
        loader.load(records)
        late_parents = loader.resolve_links()
        if report.dry_run or not report.imported.total():
            return
        with board.write() as tx:
            try:
                stage.load_into(writer := Writer(tx))
            except sa.exc.IntegrityError:
                raise _Overtaken from None
            real = partial(stage.real_ids, tasks)
            late_parents = dict(zip(real(late_parents), real(late_parents.values()), strict=True))
            _finish(writer, report, set(real(loader.new_ids)), late_parents)


def _finish(writer: Writer, report: Report, new_ids: set[int], late_parents: dict[int, int | None]) -> None:
    if report.imported.total() and not report.dry_run:
        for batch in in_batches(late_parents):
            writer.tx.update_many(tasks, {task_id: {"parent_task_id": late_parents[task_id]} for task_id in batch})
        writer.finish()
        derive_rows(writer.tx.connection, new_ids)
        writer.tx.emit("board.imported", {"source": report.source} | report.imported)


class Loader:
    """Keeps ids and links in memory, and no text. A task that is on the board already is left as it is."""

    def __init__(self, writer: Writer, report: Report, ready: bool, project: str | None) -> None:
        self.tx, self.writer, self.report = writer.tx, writer, report
        self.fitter = Fitter(self.tx, report, ready, project)
        self.board_was_empty = is_empty(self.tx, tasks)
        self.ids: dict[str, int] = {}
        self.new_ids: set[int] = set()
        self._uuids: set[str] = set()
        self._cancelled: set[int] = set()
        self._dependencies: list[Link] = []
        self._parents: list[Link] = []
        self._parents_written: dict[int, int] = {}
        self._tally: Counter[str] = Counter()
        report.imported["tasks"] = 0

    def load(self, records: Iterable[Record], *, with_history: bool = False) -> None:
        """`with_history` says that the source has its own ids and work logs, which an empty board keeps."""
        with self.writer.overlapping():
            for batch in in_batches(((record, self.fitter.task_row(record)) for record in records), _size):
                self._load_batch(batch, with_history)

    def write(self, what: str, table: sa.Table, rows: list[Row]) -> None:
        self.writer.insert(table, rows)
        if rows:
            self.report.imported[what] += len(rows)

    def link(self, task_id: int, target: str, kind: str, where: str, created_at: datetime) -> None:
        self._dependencies.append(Link(task_id, target, kind, where, created_at))

    def resolve_links(self) -> dict[int, int | None]:
        """Writes the dependencies, and gives the parents that are still to be written."""
        self._write_dependencies()
        with self.writer.reading() as tx:
            self.report.afterwards[:0] = forecast(tx, self._tally)
        return self._late_parents()

    def _known(self, batch: list[tuple[Record, Row]]) -> dict[str, Row]:
        """The tasks that are on the board already, by their uuid in the batch."""
        refs = {row["external_ref_id"]: row["uuid"] for record, row in batch if record.has_lasting_ref}
        with self.writer.reading() as tx:
            renamed = tx.rows(_BY_REF, tracker=str(self.report.tracker).lower(), refs=list(refs)) if refs else []
            same = tx.rows(_BY_UUID, uuids=[row["uuid"] for _, row in batch])
        return {refs[task["external_ref_id"]]: task for task in renamed} | {task["uuid"]: task for task in same}

    def _load_batch(self, batch: list[tuple[Record, Row]], with_history: bool) -> None:
        known = {} if self.board_was_empty else self._known(batch)
        new = [(record, row) for record, row in batch if self._place(record, row, known, with_history)]
        self.writer.insert(tasks, [row for _, row in new])
        self.report.imported["tasks"] += len(new)
        if not with_history:
            self.writer.insert(work_logs, [self._first_log(row) for _, row in new])
        comments = [self._comment(record, row, comment) for record, row in new for comment in record.comments]
        self.write("comments", task_comments, comments)

    def _place(self, record: Record, row: Row, known: dict[str, Row], keep_id: bool) -> bool:
        """Gives the task its id, and says whether it is new."""
        if row["uuid"] in self._uuids:
            self.report.skipped("The source has this task twice; the first was taken", record.where)
            return False
        self._uuids.add(row["uuid"])
        task = known.get(row["uuid"], row)
        if task is row:
            row["id"] = row["id"] if keep_id and self.board_was_empty else self.writer.next_id(tasks)
        else:
            self.report.already_here["tasks"] += 1
            edited_at = record.fields.get("updated_at")
            if task["status"] != row["status"] or (edited_at and edited_at > task["updated_at"]):
                self.report.skipped("Imported before and left as it is, though the source now differs", record.where)
        if task["status"] == "cancelled":
            self._cancelled.add(task["id"])
        if task is row and record.parent:
            self._parents.append(Link(row["id"], record.parent, links.PARENT, record.where, row["created_at"]))
            if parent_id := self.ids.get(record.parent):
                row["parent_task_id"] = self._parents_written[row["id"]] = parent_id
        for name in record.names:
            self.ids.setdefault(name, task["id"])
        for target, kind in record.links:
            self.link(task["id"], target, kind, record.where, row["created_at"])
        if task is row:
            self.new_ids.add(row["id"])
            if row["closed_at"] is None:
                self._tally.update(tally(row, self.tx.now))
        return task is row

    def _first_log(self, task: Row) -> Row:
        return {
            "id": self.writer.next_id(work_logs),
            "task_id": task["id"],
            "agent_id": HUMAN,
            "action": "created",
            "status_to": task["status"],
            "created_at": self.tx.now,
            "notes": f"Imported from {self.report.source}",
        }

    def _comment(self, record: Record, task: Row, comment: Row) -> Row:
        author = self.fitter.agent(comment.get("author"), record.where) or HUMAN
        return {
            "id": self.writer.next_id(task_comments),
            "task_id": task["id"],
            "author": author,
            "author_type": "human" if author == HUMAN else "agent",
            "untrusted": task["untrusted"],
            "created_at": comment.get("created_at") or task["created_at"],
            "content": self.fitter.text(comment["content"], "a comment", record.where),
        }

    def _write_dependencies(self) -> None:
        """Older tasks gain no links, so no cycle can run through the rest of the board."""
        for link in self._dependencies:
            if link.task_id not in self.new_ids and self.ids.get(link.target) in self.new_ids:
                reason = "Imported before and left as it is, without its dependency on a new task"
                self.report.skipped(reason, f"{link.where}: {link.target}")
        of_new_tasks = (link for link in self._dependencies if link.task_id in self.new_ids)
        resolved = links.resolve(of_new_tasks, self.ids, "dependency", self.report)
        for batch in in_batches(self._dependency(target_id, link) for (_, target_id), link in resolved.items()):
            self.write("dependencies", task_dependencies, batch)

    def _dependency(self, target_id: int, link: Link) -> Row:
        kind = link.kind
        if kind == "blocks" and target_id in self._cancelled:
            kind = "follows"
            reason = "Its blocker is cancelled and would hold it for ever, so `blocks` became `follows`"
            self.report.changed(reason, f"{link.where}: {link.target}")
        row = {"task_id": link.task_id, "depends_on_task_id": target_id}
        return row | {"dependency_type": kind, "created_at": link.created_at}

    def _late_parents(self) -> dict[int, int | None]:
        """A parent that came before its subtask was written with it."""
        parents = dict(links.resolve(self._parents, self.ids, "parent", self.report).keys())
        late = (
            task for task in parents | self._parents_written if parents.get(task) != self._parents_written.get(task)
        )
        if parents:
            self.report.imported["parents"] = len(parents)
        return {task_id: parents.get(task_id) for task_id in late}


def _size(entry: tuple[Record, Row]) -> int:
    record, row = entry
    size = len(row["description"] or "") + len(row["status_note"] or "")
    size += len(orjson.dumps(row["metadata"])) if row["metadata"] else 0
    return size + sum(len(comment["content"]) for comment in record.comments) if record.comments else size
