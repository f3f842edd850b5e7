"""What history keeps of a row: its time, its keys, its label and a few of its values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.history.keys import hash_keys, row_hashes
from odlib.kernels.hashing import NO_KEY
from odlib.tables.batches import Batch
from odlib.tables.classes import Classes
from odlib.tables.schema import Column

type Events = dict[str, np.ndarray]  # columns of one length

# Stored history has these columns, and those that `number_name`, `level_name` and `id_name` give.
KEY, TIME, LABEL = "key", "time", "label"
ID_PREFIX = "id:"
SOURCE = "source"  # of a row without ids, a hash of its file and number. A late label knows it by that
ROW = "row"  # not stored: the row's place among those that want features, or -1
NORMAL, OUTLIER, UNKNOWN = 0, 1, -1


def number_name(column: str) -> str:
    return f"number:{column}"


def level_name(column: str) -> str:
    return f"level:{column}"


def id_name(columns: Sequence[str]) -> str:
    return ID_PREFIX + "+".join(columns)


def _empty_column(name: str, rows: int) -> np.ndarray:
    if name.startswith(number_name("")):
        return np.full(rows, np.nan, np.float32)
    if name == LABEL:
        return np.full(rows, UNKNOWN, np.int8)
    return np.full(rows, NO_KEY, np.int64)


def joined_column(parts: Sequence[Events], name: str) -> np.ndarray:
    """A column that some parts lack is empty in their rows."""
    return np.concatenate([part[name] if name in part else _empty_column(name, len(part[KEY])) for part in parts])


def join(parts: Sequence[Events]) -> Events:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: joined_column(parts, name) for name in names}


def take(events: Events, rows: np.ndarray) -> Events:
    return {name: values.take(rows) for name, values in events.items()}


def sliced(events: Events, start: int, stop: int) -> Events:
    return {name: values[start:stop] for name, values in events.items()}


def between_keys(events: Events, lowest: int, highest: int) -> Events:
    """Of events that are in the order of their keys."""
    keys = events[KEY]
    return sliced(events, int(keys.searchsorted(lowest)), int(keys.searchsorted(highest, "right")))


@dataclass(frozen=True)
class EventReader:
    """A row is an event whether or not it can be scored. A cell that cannot be read is empty."""

    entities: tuple[str, ...]
    numbers: tuple[Column, ...]
    levels: tuple[str, ...] = ()
    time: Column | None = None
    ids: tuple[str, ...] = ()
    label: str | None = None
    classes: Classes = Classes()  # noqa: RUF009
    no_label: int = UNKNOWN  # what a cell of the label counts as that names no class
    keeps_source: bool = False

    @property
    def required_names(self) -> tuple[str, ...]:
        """History may lack the values. Peers have nothing else."""
        return (
            (*self.entities, self.time.name) if self.time else (*self.entities, *(each.name for each in self.numbers))
        )

    @property
    def names(self) -> tuple[str, ...]:
        names = [*self.required_names, *(column.name for column in self.numbers), *self.levels, *self.ids, self.label]
        return tuple(name for name in dict.fromkeys(names) if name is not None)

    def read(self, batch: Batch) -> Events:
        """Each entity's key stands among the levels."""
        events = {TIME: self._times(batch)}
        for name in dict.fromkeys((*self.entities, *self.levels)):
            if name in batch.cells or name in self.entities:
                events[level_name(name)] = hash_keys(batch.column(name))
        for column in self.numbers:
            if column.name in batch.cells or self.time is None:
                events[number_name(column.name)] = read_floats(column, batch)
        if self.ids and all(name in batch.cells for name in self.ids):
            events[id_name(self.ids)] = row_hashes([batch.column(name) for name in self.ids])
        if self.keeps_source:
            events[SOURCE] = row_hashes([batch.source_file, batch.source_row])
        if self.label is not None and self.label in batch.cells:
            by_class = np.array([*self.classes.outlier, self.no_label], np.int8)
            events[LABEL] = by_class[self.classes.codes(batch.column(self.label))]
        return events

    def _times(self, batch: Batch) -> np.ndarray:
        if self.time is None:
            return np.zeros(batch.size)
        times = np.asarray(self.time.read(batch)[0], np.float64)
        # Text and nanoseconds give the same instant in seconds that differ in their last bit.
        return np.round(times, 6) if self.time.kind == "timestamp" else times


def read_floats(column: Column, batch: Batch) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = np.asarray(column.read(batch)[0], np.float32)
    return np.where(np.isfinite(values), values, np.float32(np.nan))
