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
    def fit(cls, score: np.ndarray, is_outlier: np.ndarray, weights: np.ndarray) -> Calibration:
        """From rows of both sides."""
        of_normal = float(np.median(score[~is_outlier]))
        of_outliers = float(np.median(score[is_outlier]))
        centre = (of_normal + of_outliers) / 2
        width = abs(of_outliers - of_normal) or float(np.std(score)) or 1.0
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
    outliers = weights[is_outlier].sum()
    normals = weights[~is_outlier].sum()
    target = np.where(is_outlier, (outliers + 1) / (outliers + 2), 1 / (normals + 2))
    scale = min(outliers, normals) + 1
    columns = np.ascontiguousarray(votes.T, np.float64)

    def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        """The penalised cross-entropy and its gradient, for the slopes and then the intercept."""
        slopes = guess[:-1]
        intercept = guess[-1]
        log_odds = np.einsum("vr,v->r", columns, slopes) + intercept
        softplus = np.maximum(log_odds, 0) + np.log1p(np.exp(-np.minimum(np.abs(log_odds), 60)))
        errors = weights * (np.exp(log_odds - softplus) - target)
        strain = slopes - expected
        value = np.sum(weights * (softplus - target * log_odds)) + pull / 2 * np.sum(strain**2)
        gradient = np.append(np.einsum("vr,r->v", columns, errors) + pull * strain, errors.sum())
        return value / scale, gradient / scale

    bounds = [*((0.01 * slope, None) for slope in expected), (None, None)]
    best = minimize(loss, np.append(expected, 0.0), jac=True, method="L-BFGS-B", bounds=bounds).x
    return best[:-1], float(best[-1])
