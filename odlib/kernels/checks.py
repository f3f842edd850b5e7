"""Checks of a stored part. Kernels test no bounds, so a wrong shape or index would crash the process.

A part that has a method `check` gets it called on loading. It raises ValueError.
"""

from typing import Any

import numpy as np

MOST_CLASSES = 1000  # far above any real model's, and few enough to allocate


def check_that(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def check_array(array: Any, dtype: Any, *shape: int | None) -> None:
    """None in the shape allows any length."""
    check_that(isinstance(array, np.ndarray), f"{type(array).__name__} stands where an array should")
    check_that(array.dtype == dtype, f"an array holds {array.dtype}, not {np.dtype(dtype)}")
    fits = array.ndim == len(shape) and all(want in (None, has) for want, has in zip(shape, array.shape, strict=True))
    check_that(fits, f"an array has the shape {array.shape}, not {shape}")
    check_that(array.dtype.kind != "f" or not np.isnan(array).any(), "an array holds NaN")


def check_indices(indices: np.ndarray, stop: int) -> None:
    check_that(((indices >= 0) & (indices < stop)).all(), f"an index is not between 0 and {stop - 1}")


def check_starts(starts: np.ndarray, runs: int, total: int) -> None:
    """`starts` must cut so many items into so many runs, and end with the total."""
    check_array(starts, np.int64, runs + 1)
    check_that(starts[0] == 0 and starts[-1] == total and (np.diff(starts) >= 0).all(), "offsets are out of order")
