"""Weighing voters by how well they did on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.features.base import Examples, table_weights
from odlib.stats.calibration import logistic_fit
from odlib.stats.metrics import average_precision

_PULL = 20.0  # towards the usual slopes: it takes some dozens of outliers to move them far
_NEGLIGIBLE = 0.002  # a loss of average precision


@dataclass(frozen=True)
class Blend:
    """Votes to log-odds at the table's class balance. Votes beyond the last slope have no say."""

    slopes: tuple[float, ...]
    intercept: float

    def __call__(self, votes: Sequence[np.ndarray]) -> np.ndarray:
        odds = np.full(len(votes[0]), self.intercept, np.float32)
        for slope, vote in zip(self.slopes, votes, strict=False):
            odds += slope * vote
        return odds


@dataclass(frozen=True)
class HeldOutLabels:
    """What the held-out rows are. Unlabelled ones have no weight."""

    is_outlier: np.ndarray
    is_normal: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_examples(cls, examples: Examples, rows: np.ndarray) -> "HeldOutLabels":
        is_outlier, is_normal = examples.is_outlier[rows], examples.is_normal[rows]
        return cls(is_outlier, is_normal, table_weights(examples, rows) * (is_outlier | is_normal))

    def blend(self, votes: Sequence[np.ndarray], usual_slopes: np.ndarray) -> Blend:
        slopes, intercept = logistic_fit(np.column_stack(votes), self.is_outlier, self.weights, usual_slopes, _PULL)
        return Blend(tuple(slopes.tolist()), intercept)

    def as_good(self, cheap: np.ndarray, dear: np.ndarray) -> bool:
        """Whether the cheap scores rank the rows about as well. With no held-out outlier, nothing says otherwise."""
        ours, theirs = (average_precision(self.is_outlier, score, self.weights) for score in (cheap, dear))
        return not ours < theirs - _NEGLIGIBLE
