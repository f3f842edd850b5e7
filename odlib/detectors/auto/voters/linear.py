"""Logistic regression. Where many columns each tell a little, it needs far fewer outliers than trees do."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from odlib.detectors.auto.encoder import Encoder
from odlib.detectors.auto.voters.base import MemberData, Vote, Voter
from odlib.kernels.dense import Dense
from odlib.kernels.tiles import Tiles

_PENALTY = 10.0  # on half the squared weights, against the summed cross-entropy
_STEPS = 40


@dataclass(frozen=True)
class LinearModel(Voter):
    usual_slope: ClassVar[float] = 0.1

    encoder: Encoder  # of one layer, whose output is the log-odds
    most_odds: float = 12.0  # in logs. Far from the training rows, a straight line means little

    @classmethod
    def fit(cls, data: MemberData) -> LinearModel:
        """scikit-learn's own would use BLAS, whose sums depend on the number of threads."""
        from scipy.optimize import minimize
        from scipy.special import expit

        examples = data.tree_data.examples
        x = np.arcsinh(examples.x)
        centre = x.mean(axis=0)
        x -= centre
        target = examples.is_outlier

        def loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
            weights = guess[:-1]
            log_odds = np.einsum("rc,c->r", x, weights.astype(np.float32)) + guess[-1]
            errors = expit(log_odds) - target
            value = np.sum(np.logaddexp(0, log_odds) - target * log_odds) + _PENALTY / 2 * np.sum(weights**2)
            gradient = np.einsum("rc,r->c", x, errors.astype(np.float32)) + _PENALTY * weights
            return value, np.append(gradient, errors.sum())

        start = np.append(np.zeros(x.shape[1]), np.log((target.sum() + 0.5) / ((~target).sum() + 0.5)))
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x
        layer = Dense.from_arrays(best[None, :-1], best[-1:] - np.sum(best[:-1] * centre))
        return cls(Encoder((layer,)))

    def __call__(self, x: Tiles, code: Tiles) -> Vote:
        return Vote(self.encoder(x).ravel().clip(-self.most_odds, self.most_odds))
