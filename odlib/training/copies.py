"""Finding rows that were exported or oversampled more than once.

A copy must be held out together with its original. Otherwise the model is judged on rows that it has learned, and its
quality, calibration and threshold all come out too sure.
"""

import numpy as np

from odlib.tables.cells import Levels
from odlib.tables.schema import Rows

_FINE = 30  # distinct values in some column: with fewer, rows repeat by chance, and so will tomorrow's
_LARGEST = 0.1  # of its class; a row that is commoner is a pattern of its own
_MANY = 1 / 3  # of a class; real tables often repeat fewer rows by nature


def copy_groups(rows: Rows, y: np.ndarray, however_few: bool = False) -> np.ndarray | None:
    """For each row, the position of the first row that it is a copy of, or its own. None if copies do not matter."""
    columns = [values.codes if isinstance(values, Levels) else values for values in rows.values.values()]
    step = rows.size // 5000 + 1
    if not any(len(np.unique(column[::step])) > _FINE for column in columns):
        return None
    hashes = y.astype(np.uint64)
    for column in columns:
        bits = column.astype(np.float64).view(np.uint64)
        hashes = (hashes ^ (hashes >> 29) ^ bits) * 0x9E3779B97F4A7C15
    _, firsts, groups, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    own = np.arange(rows.size)
    original = firsts[groups]
    classes = y + 1  # 0 for unlabelled rows
    class_sizes = np.bincount(classes)
    is_copy = (original != own) & (sizes[groups] <= _LARGEST * class_sizes[classes])
    if not however_few:
        has_many_copies = np.bincount(classes, is_copy) >= _MANY * class_sizes
        is_copy &= has_many_copies[classes]
    return np.where(is_copy, original, own) if is_copy.any() else None
