"""Scores and reasons for a Dask DataFrame, as a lazy frame with the same partitions."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from odlib.errors import OdlibError
from odlib.model.fitted import FittedModel

# Takes the model, the rows, the decimal mark and the history.
type FrameFunction = Callable[[FittedModel, pd.DataFrame, str | None, pd.DataFrame | None], pd.DataFrame]


def by_partition(function: FrameFunction, model: FittedModel, frame: Any, decimal: str | None) -> Any:
    """`function` must give a row for each row."""
    from dask import delayed

    if model.looks_back:
        raise OdlibError(
            "This model looks back on each entity's earlier rows, which the partitions of a Dask DataFrame cannot see. "
            "Pass frame.compute(), or write the frame as Parquet and run `odlib score`, which takes any size."
        )
    # This also finds a missing column now, and not on a worker.
    no_rows = function(model, frame._meta, decimal, None)
    # As a task of its own, the model is in the graph once and reaches each worker once.
    shared = delayed(model, traverse=False)
    return frame.map_partitions(_on_partition, function, shared, decimal, meta=no_rows)


def _on_partition(rows: pd.DataFrame, function: FrameFunction, model: FittedModel, decimal: str | None) -> pd.DataFrame:
    return function(model, rows, decimal, None)
