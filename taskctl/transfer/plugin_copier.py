"""Copies one of the plugin's tables into ours: its ids, its repeats, and the columns that we lack."""

from collections.abc import Callable, Iterator
from typing import Any

import sqlalchemy as sa

from taskctl.errors import Invalid
from taskctl.formats.inputs import Input
from taskctl.store.transaction import Row
from taskctl.transfer.batches import BATCH_ROWS, in_batches, is_empty
from taskctl.transfer.loader import Loader
from taskctl.transfer.plugin_source import PluginData

_NOTHING: tuple[Any, ...] = (None, "", [], {})
_PEOPLE = ("agent_id", "author", "assigned_to_agent", "from_agent", "to_agent", "reports_to")


class Copier:
    def __init__(self, loader: Loader, data: PluginData) -> None:
        self.loader, self.data = loader, data
        self.tx, self.report = loader.tx, loader.report

    def task_id(self, theirs: int | None) -> int | None:
        return self.loader.ids.get(str(theirs))

    def copy(
        self, source: str, table: sa.Table, convert: Callable[[str, Row], Row], identity: tuple[str, ...] = ()
    ) -> dict[int, int]:
        """With an `identity`, rows that have those columns in common with one of ours are here already, and the
        result gives our id for each of theirs. Without one, a row belongs to a task and comes only with it."""
        ids: dict[int, int] = {}
        rows = self._new_rows(source, table, convert, identity, ids)
        for batch in in_batches(rows, lambda row: sum(len(it) for it in row.values() if isinstance(it, str | bytes))):
            self.loader.write("comments" if source == "task_comments" else str(table.name), table, batch)
        return ids

    def fit(self, table: sa.Table, where: str, row: Row) -> Row:
        """Our columns only, with the rest in the metadata where the table has any."""
        lacking = {name: value for name, value in row.items() if name not in table.c and value not in _NOTHING}
        fitted = {name: value for name, value in row.items() if name in table.c}
        if "updated_at" in table.c:
            fitted.setdefault("updated_at", row["created_at"])
        if "metadata" in table.c:
            own = fitted.get("metadata", {})
            metadata = (own if isinstance(own, dict) else {"metadata": own}) | lacking
            fitted["metadata"] = metadata and self.loader.fitter.json(metadata, "metadata", where)
        else:
            for name in lacking:
                self.report.skipped(f"Our {table.name} have no place for {name}", where)
        for name in _PEOPLE:
            if name in fitted:
                fitted[name] = self.loader.fitter.agent(fitted[name], where)
                fitted[name] = fitted[name] or (None if table.c[name].nullable else "human")
        return fitted

    def checked(self, model: type[Input], row: Row) -> tuple[Row, dict[str, str]]:
        """The fields that today's rules accept, in their stored form, and the fault of each that they refuse."""
        accepted, faults = {}, {}
        required = {name: row[name] for name, field in model.model_fields.items() if field.is_required()}
        for name in (name for name in model.model_fields if name in row):
            try:
                accepted[name] = model.parse(required | {name: row[name]}, self.tx).model_dump()[name]
            except Invalid as error:
                faults[name] = error.message
        return accepted, faults

    def disabled_if_refused(self, model: type[Input], where: str, row: Row) -> Row:
        accepted, faults = self.checked(model, row)
        for fault in faults.values():
            self.report.changed("Imported disabled, because taskctl would refuse to save it", f"{where}: {fault}")
        return row | accepted | ({"enabled": False} if faults else {})

    def _new_rows(
        self,
        source: str,
        table: sa.Table,
        convert: Callable[[str, Row], Row],
        identity: tuple[str, ...],
        ids: dict[int, int],
    ) -> Iterator[Row]:
        keep_ids = is_empty(self.tx, table)
        ours = (
            self.tx.connection.execute(sa.select(table.c.id, *(table.c[name] for name in identity))) if identity else ()
        )
        known = {tuple(key): our_id for our_id, *key in ours}
        for number, (where, row) in enumerate(self.data.rows(source), 1):
            if number % BATCH_ROWS == 0:
                # PostgreSQL ends a writer that is idle for a minute, as one that only skips rows would be.
                self.tx.value(sa.select(1))
            their_id = row["id"]
            if identity and (our_id := known.get(tuple(row.get(name) for name in identity))):
                ids[their_id] = our_id
                self.report.already_here[str(table.name)] += 1
                continue
            if not identity:
                row["task_id"] = self.task_id(row["task_id"])
                if row["task_id"] not in self.loader.new_ids:
                    continue
            fitted = self.fit(table, where, convert(where, row))
            fitted["id"] = their_id if keep_ids else self.loader.writer.next_id(table)
            if identity:
                ids[their_id] = fitted["id"]
            yield fitted
