"""Weighing voters by how well they did on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from odlib.features.base import Examples
from odlib.stats.calibration import logistic_fit
from odlib.stats.metrics import average_precision

_PULL = 20.0  # towards the usual slopes: it takes some dozens of outliers to move them far
_NEGLIGIBLE = 0.002  # a loss of average precision, as a share of it


@dataclass(frozen=True)
class Blend:
    """From the voters' scores to log-odds at the table's class balance."""

    slopes: dict[str, float]  # by voter
    intercept: float

    def __call__(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        if scores.keys() != self.slopes.keys():
            raise ValueError(f"the blend weighs {list(self.slopes)}, but the votes are of {list(scores)}")
        log_odds: Any = np.float32(self.intercept)
        for name, slope in self.slopes.items():
            log_odds = log_odds + slope * scores[name]
        return log_odds


@dataclass(frozen=True)
class HeldOutLabels:
    """What the held-out rows are. Unlabelled ones have no weight."""

    is_outlier: np.ndarray
    is_normal: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_examples(cls, examples: Examples, rows: np.ndarray) -> HeldOutLabels:
        is_outlier = examples.is_outlier[rows]
        is_normal = examples.is_normal[rows]
        return cls(is_outlier, is_normal, examples.held_out_weights(rows) * (is_outlier | is_normal))

    def fit_blend(self, scores: Mapping[str, np.ndarray], usual_slopes: Mapping[str, Any]) -> Blend:
        matrix = np.column_stack(list(scores.values()))
        usual = np.array([usual_slopes[name] for name in scores])
        slopes, intercept = logistic_fit(matrix, self.is_outlier, self.weights, usual, _PULL)
        return Blend(dict(zip(scores, slopes.tolist(), strict=True)), intercept)

    def ranks_as_well(self, cheap: np.ndarray, costly: np.ndarray) -> bool:
        """Whether the cheap scores rank the rows about as well. With no held-out outlier, nothing says otherwise."""
        cheap_precision = average_precision(self.is_outlier, cheap, self.weights)
        costly_precision = average_precision(self.is_outlier, costly, self.weights)
        return not cheap_precision < costly_precision * (1 - _NEGLIGIBLE)
