"""What each row would cost if it were an outlier and were missed."""

import numpy as np

from odlib.errors import OdlibError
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
    return np.where(np.isfinite(values), np.abs(values.astype(np.float64)), np.nan)
