"""What a model expects of a table, and rows typed accordingly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError
from odlib.options import Missing
from odlib.tables.batches import Batch
from odlib.tables.cells import TIME_OF_DAY, Levels, read_booleans, read_levels, read_numbers, read_timestamps
from odlib.tables.names import plain

Kind: TypeAlias = Literal["number", "boolean", "timestamp", "category"]
Values: TypeAlias = np.ndarray | Levels


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    optional: bool = False  # whether a row may leave it empty
    date_format: str | None = None
    decimal: str | None = None  # the mark at training, for text that does not show its own

    @property
    def is_time_of_day(self) -> bool:
        """Whether it holds times with no date, as seconds since midnight. Those put the rows in no order."""
        return self.kind == "timestamp" and self.date_format == TIME_OF_DAY

    def read(self, batch: Batch) -> tuple[Values, np.ndarray | None]:
        """The column's values, and the mask of cells that do not parse, if any."""
        cells = batch.column(self.name)
        if self.kind == "number":
            try:
                return read_numbers(cells, batch.decimals.get(self.name) or self.decimal)
            except OdlibError as error:
                raise OdlibError(f"In the column {self.name!r}, {error}.") from None
        if self.kind == "category":
            return read_levels(cells), None
        return read_booleans(cells) if self.kind == "boolean" else read_timestamps(cells, self.date_format)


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

    def column(self, name: str) -> Column | None:
        """The training table's column of this name, in any case or spacing."""
        return self._by_plain_name.get(plain(name))

    @cached_property
    def _by_plain_name(self) -> dict[str, Column]:
        return {plain(column.name): column for column in (*self.features, *self.others)}

    def reading(self, missing: Missing | None, date_format: str | None) -> "Schema":
        """The schema under a night's own options."""

        def adjusted(column: Column) -> Column:
            optional = column.optional if missing in (None, "auto") else missing == "keep"
            return replace(column, optional=optional, date_format=date_format or column.date_format)

        features, others = tuple(map(adjusted, self.features)), tuple(map(adjusted, self.others))
        return replace(self, features=features, others=others, missing=missing or self.missing)


@dataclass(frozen=True)
class Rows:
    """Typed feature columns: numbers (booleans as 0 and 1, timestamps in seconds, NaN if empty) or levels."""

    size: int
    values: Mapping[str, Values]

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        """A slice, or the rows at these positions."""
        size = len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        return Rows(size, {name: values[rows] for name, values in self.values.items()})

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        values = {name: _joined([part.values[name] for part in parts]) for name in parts[0].values}
        return cls(sum(part.size for part in parts), values)


def _joined(parts: list) -> Values:
    if isinstance(parts[0], Levels):
        return read_levels(pa.concat_arrays([part.text() for part in parts]))
    return np.concatenate(parts)


def is_empty(values: Values) -> np.ndarray:
    return values.codes < 0 if isinstance(values, Levels) else np.isnan(values)
