"""What an encoder knows of the training rows, beside its own column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from odlib.options import Scaling
from odlib.stats.splitters import Split


@dataclass(frozen=True)
class EncodingContext:
    scaling: Scaling
    representative: np.ndarray  # marks a sample in which rare classes are as rare as in the table
    times: np.ndarray | None = None
    intervals: bool = False  # whether the time between two timestamps is a feature
    # The rest is for labelled tables.
    targets: np.ndarray | None = None  # 1 for an outlier, 0 for a normal row, NaN if unknown
    target_encoding: bool = False
    cross_fitting: Sequence[Split] = ()
    testable_rows: np.ndarray | None = None  # those that stand for the rows that will be scored
    as_unseen: Mapping[str, np.ndarray] = field(default_factory=dict)  # by key column, the rows that pass for new
