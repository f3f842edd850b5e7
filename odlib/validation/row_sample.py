"""A bounded sample of a table's rows as they were read, rejected ones included.

Each position in the table has a fixed key between 0 and 1, and the sample of a table of n rows is those whose key is
below size / n. No partitioning changes it, and n need not be known: a row that is out of the sample stays out as
later rows arrive.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.tables.batches import Batch
from odlib.tables.cells import Cells, Levels, as_text, is_string
from odlib.tables.schema import Rows, Schema

_CELLS = 300_000
_FEWEST_ROWS, _MOST_ROWS = 500, 10_000
# 2^64 over the golden ratio. Its multiples spread evenly, and fall in step with no period that a table may have.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class RowSample:
    size: int  # the rows to keep of a longer table, give or take a few
    end: int  # the position after the last row seen
    positions: np.ndarray
    # (rows, features): numbers, booleans and times as parsed. NaN is a cell with no usable value, and 0 any category's.
    numbers: np.ndarray
    texts: np.ndarray  # (rows, categories): the cells as written, or None
    stored_as_text: frozenset[str]  # the categories whose source says that they are text

    @classmethod
    def from_batch(cls, batch: Batch, parsed: Rows, schema: Schema) -> RowSample:
        """`parsed` holds all the rows of the batch. A malformed line is no row, and is left out."""
        size = int(np.clip(_CELLS // len(schema.features), _FEWEST_ROWS, _MOST_ROWS))
        end = batch.position + batch.size
        rows = _places_in_sample(np.arange(batch.position, end, dtype=np.uint64), size, end)
        if batch.broken is not None:
            rows = rows[batch.broken.take(rows).is_null().to_numpy(zero_copy_only=False)]

        categories = category_names(schema)
        numbers = np.empty((len(rows), len(schema.features)))
        texts = np.empty((len(rows), len(categories)), object)
        text_columns = iter(texts.T)
        for place, column in enumerate(schema.features):
            values = parsed.values[column.name]
            if isinstance(values, Levels):
                empty = values.codes[rows] < 0
                numbers[:, place] = np.where(empty, np.nan, 0)
                if column.kind == "category":
                    written = as_text(batch.column(column.name).take(rows)).to_numpy(zero_copy_only=False)
                    next(text_columns)[:] = np.where(empty, None, written)
            else:
                numbers[:, place] = values[rows]
        typed = (name for name in categories if name not in batch.untyped)
        stored_as_text = frozenset(name for name in typed if _is_text(batch.column(name)))
        positions = (batch.position + rows).astype(np.uint64)
        return cls(size, end, positions, numbers, texts, stored_as_text)

    @property
    def rows(self) -> int:
        return len(self.positions)

    def __add__(self, other: RowSample) -> RowSample:
        end = max(self.end, other.end)
        positions = np.concatenate([self.positions, other.positions])
        kept = _places_in_sample(positions, self.size, end)
        kept = kept[np.argsort(positions[kept])]
        return RowSample(
            size=self.size,
            end=end,
            positions=positions[kept],
            numbers=np.concatenate([self.numbers, other.numbers])[kept],
            texts=np.concatenate([self.texts, other.texts])[kept],
            stored_as_text=self.stored_as_text | other.stored_as_text,
        )

    def numbers_by_name(self, schema: Schema) -> dict[str, np.ndarray]:
        return dict(zip(schema.names, self.numbers.T, strict=True))

    def texts_by_name(self, schema: Schema) -> dict[str, np.ndarray]:
        return dict(zip(category_names(schema), self.texts.T, strict=True))


def category_names(schema: Schema) -> list[str]:
    return [column.name for column in schema.features if column.kind == "category"]


def _places_in_sample(positions: np.ndarray, size: int, table_rows: int) -> np.ndarray:
    """Which of these positions are in the sample of a table of so many rows."""
    if table_rows <= size:
        return np.arange(len(positions))
    keys = positions * _GOLDEN  # as fractions of 2^64, at which the product wraps
    return np.flatnonzero(keys < np.uint64(size * 2**64 // table_rows))


def _is_text(cells: Cells) -> bool:
    if isinstance(cells, np.ndarray):
        return False
    stored = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return is_string(stored)
