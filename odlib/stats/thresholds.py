"""Where to cut the scores. A row is flagged when its score is above the threshold."""

from dataclasses import dataclass

import numpy as np

from odlib.kernels.checks import check_array
from odlib.stats.metrics import Curve

_STEPS = 1000


@dataclass(frozen=True)
class ScoreQuantiles:
    """What share of some rows lies above a score: exact for the highest rows, and to about 1% of the share below."""

    scores: np.ndarray  # falling
    shares: np.ndarray  # rising from 0

    @classmethod
    def fit(cls, score: np.ndarray, weights: np.ndarray) -> ScoreQuantiles:
        curve = Curve.from_scores(np.ones(len(score)), score.astype(np.float64), weights)
        kept = np.unique(np.geomspace(1, len(curve.hits), _STEPS).round().astype(int)) - 1
        return cls(curve.thresholds[kept], np.append(0, curve.recall)[kept])

    def check(self) -> None:
        check_array(self.scores, np.float64, None)
        check_array(self.shares, np.float64, len(self.scores))

    def threshold(self, share: float) -> float:
        """The lowest threshold that flags no more than this share."""
        return float(self.scores[np.searchsorted(self.shares, share * (1 + 1e-9), side="right") - 1])


def best_f_threshold(score: np.ndarray, chance: np.ndarray, weights: np.ndarray) -> float:
    """The threshold with the best F-score, halfway between the last row flagged and the first one passed.

    Each row counts as an outlier by its `chance`, and as a normal row by the rest.
    """
    sides = np.repeat([True, False], len(score))
    shares = np.concatenate([weights * chance, weights * (1 - chance)])
    curve = Curve.from_scores(sides, np.tile(score.astype(np.float64), 2), shares)
    if len(curve.hits) == 1:
        return float(curve.thresholds[0])
    f_scores = 2 * curve.hits / (curve.hits + curve.false_alarms + curve.hits[-1])
    best = int(np.argmax(f_scores[:-1]))
    return float(curve.thresholds[best : best + 2].mean())
