"""A pandas DataFrame, read as a table."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from odlib.errors import OdlibError
from odlib.tables.batches import Batch
from odlib.tables.cells import Cells, one_array
from odlib.tables.names import named, positions
from odlib.tables.schema import Schema

LONGER_BATCHES = 2  # times a file's, since a frame's cells are in memory already


@dataclass(frozen=True)
class Frame:
    """The columns of a frame, without a copy wherever they are already numbers or Arrow arrays."""

    columns: dict[str, Cells]
    start: int
    rows: int
    decimal: str | None = None
    folder_names: tuple[str, ...] = ()

    @classmethod
    def from_pandas(cls, frame: pd.DataFrame, wanted: tuple[str, ...], decimal: str | None = None) -> Frame:
        """Those of the wanted columns that the frame has."""
        found = positions(wanted, column_names(frame))
        # A Series for each column would cost more than scoring a small frame does.
        columns = {name: _cells(frame._get_column_array(n)) for name, n in found.items()}
        return cls(columns, 0, len(frame), decimal)

    @property
    def parts(self) -> tuple[Frame]:
        return (self,)

    def names(self, implied: bool = False) -> tuple[str, ...]:
        return tuple(self.columns)

    def stretch(self, start: int, rows: int) -> Frame:
        """Consecutive rows, without a copy."""
        return replace(self, start=start, rows=min(rows, self.rows - start))

    def batches(self, names: tuple[str, ...], batch_rows: int) -> Iterator[Batch]:
        batch_rows *= LONGER_BATCHES
        end = self.start + self.rows
        decimals = dict.fromkeys(names, self.decimal) if self.decimal else {}
        for start in range(self.start, end, batch_rows):
            rows = slice(start, min(start + batch_rows, end))
            cells = {name: self.columns[name][rows] for name in names if name in self.columns}
            yield Batch(rows.stop - start, start, cells, decimals=decimals)


def as_frame(table: Any) -> pd.DataFrame:
    """A DataFrame from one, from a matrix, or from an Arrow or Polars table."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return pd.DataFrame(table)
    if hasattr(table, "__arrow_c_stream__") and not isinstance(table, pd.Series):
        return pa.table(table).to_pandas(types_mapper=pd.ArrowDtype)
    if is_from(table, "dask.dataframe", "DataFrame"):
        raise OdlibError(
            "Only the rows given to `score` and `explain` may be a Dask DataFrame. Pass frame.compute(), or write "
            "the frame as Parquet for the command line, which takes any size."
        )
    if is_from(table, "polars", "LazyFrame"):
        raise OdlibError("A Polars LazyFrame holds no rows yet. Pass frame.collect().")
    raise OdlibError(f"Expected a pandas DataFrame, not {type(table).__name__}.")


def is_from(table: Any, module: str, class_name: str) -> bool:
    """`isinstance`, without importing a library that the caller has not imported."""
    return isinstance(table, getattr(sys.modules.get(module), class_name, ()))


def column_names(frame: pd.DataFrame) -> tuple[str, ...]:
    return named(map(str, frame.columns.tolist()))


def check_matrix_width(frame: pd.DataFrame, schema: Schema, label: str | None = None) -> None:
    """Columns without names are matched by position, so one more or fewer may have shifted all the others.

    Only the last may be left off or added, if it is the label: training's, or the one that `label` names.
    """
    width = len(frame.columns)
    if frame.columns.dtype.kind != "i" or frame.columns.tolist() != list(range(width)):
        return
    trained = {column.name for column in (*schema.features, *schema.others)} | set(schema.ids)
    if schema.label is not None:
        trained.add(schema.label)
    trained_width = len(trained)
    if trained != {str(n) for n in range(trained_width)}:
        return
    label_left_off = width == trained_width - 1 and schema.label == str(width)
    label_added = width == trained_width + 1 and label == str(trained_width)
    if width != trained_width and not label_left_off and not label_added:
        raise OdlibError(
            f"The matrix has {width:,} columns, and the model was trained on {trained_width:,}. "
            "Give the same columns in the same order, or use frames with named columns."
        )


def _cells(values: Any) -> Cells:
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf" and values.dtype.isnative:
        return values.astype(np.float64) if values.dtype in (np.float16, np.longdouble) else values
    try:
        array = pa.array(values, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # cells of several types
        array = pa.array(pd.Series(values).astype("str"))
    return one_array(array)
