"""Sample weights as repeated rows, since that is the one thing that every part of the default method heeds."""

import contextlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.util import hash_array

from odlib.readers.frames import Frame, column_names
from odlib.tables.cells import as_arrow, as_text, is_instant, is_numeric, read_timestamps

_MOST_CELLS = 20_000_000  # that a class grows to by repeats. Training samples no more than that
_MOST_GROWTH = 4  # of a class whose weights are not counts


@dataclass(frozen=True)
class Repeats:
    rows: np.ndarray  # positions in the frame, each as often as the row is repeated
    class_weights: np.ndarray  # what one of these rows counts for, so that each class has its total weight

    def take(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The repeated rows, without a copy if they are the frame's own."""
        return frame if np.array_equal(self.rows, np.arange(len(frame))) else frame.take(self.rows)


def repeats_by_weight(frame: pd.DataFrame, y: np.ndarray, weights: np.ndarray, seed: int) -> Repeats:
    """Whole weights are counts. Others are relative, and a class's lightest row counts once if there is room.

    Each class is scaled apart, so that heavy normal rows never crowd out the few outliers. `y` numbers the classes from
    0, and all weights are positive.
    """
    class_count = y.max() + 1
    keys = _row_hashes(frame) ^ y.astype(np.uint64)
    _, distinct, copy_of = np.unique(keys, return_index=True, return_inverse=True)
    if len(distinct) == len(y) and (weights == 1).all():
        return Repeats(np.arange(len(y)), np.ones(class_count))

    are_counts = (weights == np.round(weights)).all()
    if not are_counts:
        weights = weights / weights.mean()
    # From here on rows stand in the order of their hashes, and a row given twice is a row of twice the weight.
    merged_weights = np.bincount(copy_of, weights)
    rng = np.random.default_rng(seed)
    counts = np.zeros(len(distinct), int)
    class_weights = np.ones(class_count)
    for code in range(class_count):
        given = weights[y == code]
        wanted = given.sum() if are_counts else min(given.sum() / given.min(), _MOST_GROWTH * len(given))
        size = round(min(wanted, max(len(given), _MOST_CELLS / frame.shape[1])))
        in_class = y[distinct] == code
        counts[in_class] = _apportion(size, merged_weights[in_class], rng)
        class_weights[code] = given.sum() / size
    return Repeats(np.repeat(distinct, counts), class_weights)


def _apportion(total: int, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling: each count is its exact share of the total, rounded up or down by chance."""
    ends = np.cumsum(weights) * (total / weights.sum())
    shift = rng.uniform(1e-6, 1 - 1e-6)  # clear of 0 and 1, so that rounding errors move no whole share
    return np.diff(np.floor(ends + shift), prepend=0).astype(int)


def _row_hashes(frame: pd.DataFrame) -> np.ndarray:
    hashes = np.zeros(len(frame), np.uint64)
    for cells in Frame.from_pandas(frame, column_names(frame)).columns.values():
        hashes = (hashes ^ (hashes >> 29) ^ hash_array(_plain_values(as_arrow(cells)))) * 0x9E3779B97F4A7C15
    return hashes


def _plain_values(cells: pa.Array) -> np.ndarray:
    """The same in whichever types pandas, Polars or Arrow hold them, since the hashes decide the order of the rows."""
    if is_instant(cells.type):
        return read_timestamps(cells, None)[0]
    if is_numeric(cells.type):
        with contextlib.suppress(pa.ArrowInvalid):  # integers that floats would round
            return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return as_text(cells).to_numpy(zero_copy_only=False)
