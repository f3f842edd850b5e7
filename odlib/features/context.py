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
    free_text: bool = False  # whether a text column is one
    integer_codes: bool = False  # whether whole numbers that look like codes get a category's features too
    # The rest is for labelled tables.
    targets: np.ndarray | None = None  # 1 for an outlier, 0 for a normal row, NaN if unknown
    target_encoding: bool = False
    cross_fitting: Sequence[Split] = ()
    testable_rows: np.ndarray | None = None  # those that stand for the rows that will be scored
    as_unseen: Mapping[str, np.ndarray] = field(default_factory=dict)  # by key column, the rows that pass for new

    @property
    def learns_outliers(self) -> bool:
        """Whether features may be learned from the labels, and there are rows of both sides to learn from."""
        if not self.target_encoding or self.targets is None:
            return False
        return bool((self.targets == 1).any() and (self.targets == 0).any())

    def goes_with_labels(self, feature: np.ndarray, standard_errors: float) -> bool:
        """Whether a cross-fitted feature is higher in held-out outliers than in held-out normal rows, by so much."""
        assert self.targets is not None
        feature = feature[self.testable_rows]
        targets = self.targets[self.testable_rows]
        of_outliers = feature[targets == 1]
        of_normal = feature[targets == 0]
        if not (len(of_outliers) and len(of_normal)):
            return False
        standard_error = feature.std() * np.sqrt(1 / len(of_outliers) + 1 / len(of_normal))
        return bool(of_outliers.mean() - of_normal.mean() > standard_errors * standard_error)
