"""A training table whose label column is completed as it is read: by late labels, and by --rest-normal."""

import datetime
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.history.keys import row_hashes
from odlib.labels.ages import end_of_day
from odlib.labels.meanings import NORMAL_WORD
from odlib.labels.store import CLASS, ID_HASH, SOURCE_HASH, Labels
from odlib.options import TableOptions
from odlib.tables.batches import Batch, Part, Table, batch_rows
from odlib.tables.cells import read_labels
from odlib.tables.classes import count_classes
from odlib.tables.label_words import answer_is_yes, word_means_outlier
from odlib.tables.names import plain, positions
from odlib.tables.schema import Column, Schema
from odlib.training.time_column import time_candidates

_NO_FOR_YES = {"1": "0", "true": "false", "yes": "no", "t": "f", "y": "n"}


class Relabelling(Protocol):
    @property
    def names(self) -> tuple[str, ...]:
        """The other columns that it reads."""

    def __call__(self, labels: pa.Array, batch: Batch) -> pa.Array: ...


@dataclass(frozen=True)
class RecordedLabels:
    """A recorded label replaces the table's own. Without ids, rows are known by their file and number."""

    labels: Labels
    names: tuple[str, ...]  # the ids

    def __call__(self, labels: pa.Array, batch: Batch) -> pa.Array:
        if self.names:
            found = self.labels.latest(row_hashes([batch.column(name) for name in self.names]), CLASS, ID_HASH)
        else:
            found = self.labels.latest(row_hashes([batch.source_file, batch.source_row]), CLASS, SOURCE_HASH)
        return pc.coalesce(found, labels)


@dataclass(frozen=True)
class RestNormal:
    """Rows that are too young lose their labels: among them only outliers have one, which would flatter the model."""

    normal_class: str
    time: Column | None = None
    young_from: float = np.inf

    @property
    def names(self) -> tuple[str, ...]:
        return (self.time.name,) if self.time else ()

    def __call__(self, labels: pa.Array, batch: Batch) -> pa.Array:
        filled = labels.fill_null(self.normal_class)
        if self.time is None:
            return filled
        is_young = np.asarray(self.time.read(batch)[0]) >= self.young_from
        return pc.if_else(is_young, None, filled)

    @classmethod
    def from_labels(cls, counts: Counter[str], options: TableOptions) -> RestNormal:
        """The rest joins the table's own normal class, if it has one."""
        names = sorted(counts, key=lambda name: (-counts[name], name))
        usual = [name for name in names if False in (word_means_outlier(name), answer_is_yes(name, names))]
        opposites = [_NO_FOR_YES[plain(name)] for name in names if plain(name) in _NO_FOR_YES]
        return cls([*options.normal, *usual, *opposites, NORMAL_WORD][0])

    def until(self, today: datetime.date, schema: Schema, options: TableOptions) -> RestNormal:
        """For the rows that are as old as the label delay by the end of this day."""
        if not options.label_delay:
            return self
        times = time_candidates(schema, options)
        if len(times) != 1:
            raise OdlibError("--rest-normal with --label-delay must know each row's age. Name its column with --time.")
        return replace(self, time=times[0], young_from=end_of_day(today) - options.label_delay.total_seconds())


@dataclass(frozen=True)
class _LabelledPart:
    part: Part
    label: str
    relabel: Relabelling

    @property
    def rows(self) -> int:
        return self.part.rows

    def batches(self, names: tuple[str, ...], batch_rows: int) -> Iterator[Batch]:
        found = positions((self.label,), names)
        if not found:
            yield from self.part.batches(names, batch_rows)
            return
        label = names[found[self.label]]
        for batch in self.part.batches(tuple(dict.fromkeys((*names, *self.relabel.names))), batch_rows):
            labels = self.relabel(read_labels(batch.column(label)).text().cast(pa.string()), batch)
            yield replace(batch, cells={**batch.cells, label: labels}, untyped=batch.untyped | {label})


@dataclass(frozen=True)
class LabelledTable:
    """It has the label column, whether or not its files do."""

    table: Table
    label: str
    relabel: Relabelling

    @property
    def parts(self) -> Sequence[Part]:
        return [_LabelledPart(part, self.label, self.relabel) for part in self.table.parts]

    @property
    def rows(self) -> int:
        return self.table.rows

    @property
    def folder_names(self) -> tuple[str, ...]:
        return self.table.folder_names

    def names(self, implied: bool = False) -> tuple[str, ...]:
        names = self.table.names(implied)
        return names if has_column(self.table, self.label) else (*names, self.label)


def has_column(table: Table, name: str) -> bool:
    return bool(positions((name,), table.names(implied=True)))


def count_labels(part: Part, label: str) -> Counter[str]:
    return sum(
        (count_classes(batch.column(label), label) for batch in part.batches((label,), batch_rows(1))), Counter()
    )
