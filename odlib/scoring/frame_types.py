"""Giving results as the type of frame that the rows came in: pandas, Polars, Arrow or Dask."""

from typing import Any

import pandas as pd
import pyarrow as pa

from odlib.model.fitted import FittedModel
from odlib.readers.frames import as_frame, is_from
from odlib.scoring.dask_frames import FrameFunction, by_partition


def for_each_row(function: FrameFunction, model: FittedModel, table: Any, decimal: str | None, history: Any) -> Any:
    """As `for_whole_table`, for a function that gives a row for each row. So a Dask frame can stay lazy."""
    if is_from(table, "dask.dataframe", "DataFrame"):
        model.check_history(is_given=history is not None)
        return by_partition(function, model, table, decimal)
    return for_whole_table(function, model, table, decimal, history)


def for_whole_table(function: FrameFunction, model: FittedModel, table: Any, decimal: str | None, history: Any) -> Any:
    """A function of pandas frames, applied to any table in memory."""
    frame = as_frame(table)
    result = function(model, frame, decimal, None if history is None else as_frame(history))
    return result if frame is table else _in_type_of(table, result)


def _in_type_of(table: Any, result: pd.DataFrame) -> Any:
    if isinstance(table, pa.Table):
        return _as_arrow(result)
    if isinstance(table, pa.RecordBatch):
        arrow = _as_arrow(result)
        return pa.record_batch([column.combine_chunks() for column in arrow.columns], schema=arrow.schema)
    if is_from(table, "polars", "DataFrame"):
        import polars

        return polars.from_arrow(_as_arrow(result))
    return result


def _as_arrow(result: pd.DataFrame) -> pa.Table:
    """What pandas holds as NaN becomes null."""
    return pa.Table.from_pandas(result, preserve_index=False).replace_schema_metadata()
