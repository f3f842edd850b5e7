"""What each row would cost if it were an outlier and were missed."""

import numpy as np
import pandas as pd

from odlib.errors import OdlibError
from odlib.readers.frames import Frame, column_names
from odlib.tables.batches import batch_rows
from odlib.tables.names import require
from odlib.tables.schema import Column, Schema
from odlib.validation.screening import Screened


def amount_column(schema: Schema, name: str) -> Column:
    column = schema.column(name) or Column(name, "number")
    if column.kind != "number":
        raise OdlibError(f"The column {column.name!r} holds no numbers, so it cannot be the --amount. Name another.")
    return column


def read_amounts(screened: Screened, column: Column) -> np.ndarray:
    """Of the kept rows. A debit may be written with a minus, so the sign is dropped. NaN where there is no number."""
    if column.name in screened.rows.values:
        values = np.asarray(screened.rows.values[column.name])
    else:
        values = np.asarray(column.read(screened.batch)[0])
        values = values if screened.kept is None else values[screened.kept]
    return _sizes(values)


def expected_loss(probability: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """An empty amount counts as 0."""
    return probability * np.nan_to_num(amounts)


def amounts_of_frame(frame: pd.DataFrame, column: Column, decimal: str | None) -> np.ndarray:
    """As `read_amounts`, for every row."""
    require((column.name,), column_names(frame), "The frame")
    batches = Frame.from_pandas(frame, (column.name,), decimal).batches((column.name,), batch_rows(1))
    return _sizes(np.concatenate([np.empty(0), *(np.asarray(column.read(batch)[0]) for batch in batches)]))


def _sizes(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), np.abs(values.astype(np.float64)), np.nan)
