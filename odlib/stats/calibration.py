"""From scores to probabilities at the table's own class balance."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Calibration:
    """Platt's sigmoid, on asinh((score - centre) / width): density ratios have tails that would otherwise decide it."""

    centre: float
    width: float
    slope: float
    intercept: float

    @classmethod
    def fit(cls, score: np.ndarray, is_outlier: np.ndarray, weights: np.ndarray) -> "Calibration":
        low, high = (float(np.median(score[side] if side.any() else score)) for side in (~is_outlier, is_outlier))
        centre, width = (low + high) / 2, abs(high - low) or float(np.std(score)) or 1.0
        squashed = np.arcsinh((score.astype(np.float64) - centre) / width)
        (slope,), intercept = logistic_fit(squashed[:, None], is_outlier, weights, np.ones(1), 0.01)
        return cls(centre, width, float(slope), intercept)

    def __call__(self, score: np.ndarray) -> np.ndarray:
        squashed = np.arcsinh(np.clip((score - self.centre) / self.width, -1e30, 1e30).astype(np.float32))
        return 1 / (1 + np.exp(np.minimum(-self.slope * squashed - self.intercept, 80)))


def logistic_fit(
    votes: np.ndarray, is_outlier: np.ndarray, weights: np.ndarray, expected: np.ndarray, pull: float
) -> tuple[np.ndarray, float]:
    """Positive slopes and an intercept that turn (rows, voters) into log-odds.

    `pull` draws the slopes towards `expected`, which settles them when the outliers are few or perfectly separated.
    """
    from scipy.optimize import minimize

    # Platt's targets: n examples of a side can show a certainty of (n + 1) / (n + 2) at most.
    outliers, normals = weights[is_outlier].sum(), weights[~is_outlier].sum()
    target = np.where(is_outlier, (outliers + 1) / (outliers + 2), 1 / (normals + 2))
    scale, columns = min(outliers, normals) + 1, np.ascontiguousarray(votes.T, np.float64)

    def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        odds, strain = np.einsum("vr,v->r", columns, guess[:-1]) + guess[-1], guess[:-1] - expected
        softplus = np.maximum(odds, 0) + np.log1p(np.exp(-np.minimum(np.abs(odds), 60)))
        error = weights * (np.exp(odds - softplus) - target)
        value = np.sum(weights * (softplus - target * odds)) + pull / 2 * np.sum(strain**2)
        return value / scale, np.append(np.einsum("vr,r->v", columns, error) + pull * strain, error.sum()) / scale

    bounds = [*((0.01 * slope, None) for slope in expected), (None, None)]
    best = minimize(loss, np.append(expected, 0.0), jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[:-1], float(best[-1])
