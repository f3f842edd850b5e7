"""Rows as they were read, before anything is parsed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa

from odlib.tables.cells import Cells

_BATCH_CELLS, _BATCH_ROWS = 8_000_000, 250_000


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table, under the column names that were asked for. An absent column has no entry."""

    size: int
    position: int  # of the first row, in the whole table
    cells: Mapping[str, Cells]
    broken: pa.Array | None = None  # the text of each line that is no row of the table
    decimals: Mapping[str, str | None] = field(default_factory=dict)  # given by the user, or proved by the column
    source_file: pa.DictionaryArray | None = None
    source_row: np.ndarray | None = None
    guessed_decimal: str | None = None  # the mark that the file's other columns suggest
    untyped: frozenset[str] = frozenset()  # the columns from text files and folder names, which store no types

    def column(self, name: str) -> Cells:
        return self.cells[name] if name in self.cells else pa.nulls(self.size)

    def decimal_mark(self, name: str, trained: str | None = None) -> str | None:
        """A column's decimal mark: the one that is given or proved, else training's, else a guess from the file."""
        return self.decimals.get(name) or trained or self.guessed_decimal


class Part(Protocol):
    """A share of a table that one worker reads: a partition of files, or a slice of a DataFrame."""

    @property
    def rows(self) -> int: ...

    def batches(self, names: tuple[str, ...], batch_rows: int) -> Iterator[Batch]: ...


class Table(Protocol):
    @property
    def parts(self) -> Sequence[Part]: ...

    @property
    def rows(self) -> int: ...

    @property
    def folder_names(self) -> tuple[str, ...]:
        """The columns that come from Hive folders."""

    def names(self, implied: bool = False) -> tuple[str, ...]:
        """The columns that the whole table has."""


def batch_rows(columns: int) -> int:
    """How many rows to hold at once: enough to spread the fixed cost that each column and each rule has in a batch."""
    return min(_BATCH_CELLS // max(columns, 1), _BATCH_ROWS)
