"""What a model expects of a table, and rows typed accordingly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.options import Missing
from odlib.tables.batches import Batch
from odlib.tables.cells import (
    Cells,
    Levels,
    Parsed,
    as_text,
    fill_unread,
    is_string,
    read_booleans,
    read_clock,
    read_levels,
    read_numbers,
)
from odlib.tables.names import plain
from odlib.tables.time_text import CLOCK
from odlib.tables.zones import read_in_zone, read_times_of_day

type Kind = Literal["number", "boolean", "timestamp", "category", "text"]
type Values = np.ndarray | Levels

ENTITY = "entity"  # why a key is left out


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    optional: bool = False  # whether a row may leave it empty
    date_format: str | None = None
    decimal: str | None = None  # the mark at training, for text that does not show its own
    zone: str | None = None  # of training's times. With None, times are read as `read_timestamps` does
    chosen: bool = False  # whether an option gave it its kind
    longest: int | None = None  # the characters of a free text that are read

    @property
    def is_time_of_day(self) -> bool:
        """Whether it holds times with no date, as seconds since midnight. Those put the rows in no order."""
        return self.kind == "timestamp" and self.date_format == CLOCK

    def read(self, batch: Batch) -> tuple[Values, np.ndarray | None]:
        """The column's values, and the mask of cells that do not parse, if any."""
        cells = batch.column(self.name)
        if self.kind == "category":
            return read_levels(cells), None
        if self.kind == "text":
            return _read_start(cells, self.longest), None
        try:
            return self.parse(cells, batch.decimal_mark(self.name, self.decimal))
        except OdlibError as error:
            raise OdlibError(f"In the column {self.name!r}, {error}.") from None

    def parse(self, cells: Cells, decimal: str | None) -> Parsed:
        """The cells of a number, boolean or timestamp column, as numbers."""
        if self.kind == "boolean":
            return read_booleans(cells)
        if self.is_time_of_day:
            return read_times_of_day(cells)
        if self.kind == "timestamp":
            return read_in_zone(cells, self.date_format, self.zone)
        if self.date_format == CLOCK:
            return _read_durations(cells, decimal)
        return _read_numbers_or_flags(cells, decimal)


def _read_start(cells: Cells, characters: int | None) -> Levels:
    """Free text is cut as it is read, so that no later step holds whole documents."""
    if isinstance(cells, pa.DictionaryArray) and is_string(cells.dictionary.type):
        starts = _read_start(cells.dictionary, characters)
        return Levels(np.append(starts.codes, np.int32(-1))[cells.indices.cast(pa.int32()).fill_null(-1)], starts.names)
    return read_levels(pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(as_text(cells)), 0, characters))


def _read_numbers_or_flags(cells: Cells, decimal: str | None) -> Parsed:
    """`true` and `false` as text are 1 and 0, as they are when stored as booleans."""
    numbers, bad = read_numbers(cells, decimal)
    if bad is None:
        return numbers, None
    words = pc.ascii_lower(pc.utf8_trim_whitespace(as_text(cells).filter(bad)))
    flags = np.full(len(numbers), np.nan)
    flags[bad] = pc.index_in(words, pa.array(["false", "true"])).to_numpy(zero_copy_only=False)
    return fill_unread((numbers, bad), flags)


def _read_durations(cells: Cells, decimal: str | None) -> Parsed:
    """Seconds, written like a clock or, as the alerts table has them, as numbers."""
    seconds, bad = read_clock(cells)
    if bad is None:
        return seconds, None
    return fill_unread((seconds, bad), read_numbers(cells, decimal)[0])


@dataclass(frozen=True)
class Schema:
    features: tuple[Column, ...]
    others: tuple[Column, ...]  # the training table's remaining columns, which a user's suite may name
    left_out: dict[str, str]  # why each of them is no feature
    ids: tuple[str, ...]
    label: str | None
    missing: Missing

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.features)

    @property
    def entities(self) -> tuple[str, ...]:
        return tuple(name for name, why in self.left_out.items() if why == ENTITY)

    def column(self, name: str) -> Column | None:
        """The training table's column of this name, in any case or spacing."""
        return self._by_plain_name.get(plain(name))

    @cached_property
    def _by_plain_name(self) -> dict[str, Column]:
        return {plain(column.name): column for column in (*self.features, *self.others)}

    def reading(self, missing: Missing | None, date_format: str | None) -> Schema:
        """The schema under a night's own options."""

        def adjusted(column: Column) -> Column:
            if missing in ("drop", "keep") and column.kind != "text":  # a remark may always be left out
                column = replace(column, optional=missing == "keep")
            if date_format and column.date_format != CLOCK:
                column = replace(column, date_format=date_format)
            return column

        features = tuple(map(adjusted, self.features))
        others = tuple(map(adjusted, self.others))
        return replace(self, features=features, others=others, missing=missing or self.missing)


@dataclass(frozen=True)
class Rows:
    """Typed feature columns: numbers (booleans as 0 and 1, timestamps in seconds, NaN if empty) or levels."""

    size: int
    values: Mapping[str, Values]

    def __getitem__(self, rows: slice | np.ndarray) -> Rows:
        """A slice, or the rows at these positions."""
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        return Rows(size, {name: values[rows] for name, values in self.values.items()})

    @classmethod
    def join(cls, parts: Sequence[Rows]) -> Rows:
        values = {}
        for name in parts[0].values:
            values[name] = _joined([part.values[name] for part in parts])
        return cls(sum(part.size for part in parts), values)


def _joined(parts: list) -> Values:
    if isinstance(parts[0], Levels):
        # By way of codes, in the order of first use: a long name that repeats is never written out for each row.
        names = pa.concat_arrays([part.names for part in parts]).dictionary_encode()
        starts = np.cumsum([0, *(len(part.names) for part in parts[:-1])])
        places = [pa.array(part.codes + start, mask=part.codes < 0) for part, start in zip(parts, starts, strict=True)]
        used = names.indices.take(pa.concat_arrays(places)).dictionary_encode()
        return read_levels(pa.DictionaryArray.from_arrays(used.indices, names.dictionary.take(used.dictionary)))
    return np.concatenate(parts)


def is_empty(values: Values) -> np.ndarray:
    return values.codes < 0 if isinstance(values, Levels) else np.isnan(values)
